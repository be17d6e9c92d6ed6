"""Asking the operating system to keep the control thread on time. It may refuse."""

import ctypes
import gc
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass

from segue.core.checks import check_flags, check_int

MCL_CURRENT = 1

log = logging.getLogger("segue")


@dataclass(frozen=True)
class Realtime:
    """Settings for the thread that calls `apply`.

    Args:
        priority: Run the control thread under SCHED_FIFO at this priority, 1 to 99.
        cpus: Pin the control thread to these CPUs.
        lock_memory: Keep all memory that is mapped so far out of swap.
        freeze_gc: Exempt all objects made so far from garbage collection, which keeps it short.
    """

    priority: int | None = None
    cpus: tuple[int, ...] = ()
    lock_memory: bool = False
    freeze_gc: bool = False

    def __post_init__(self) -> None:
        check_flags(self)
        if self.priority is not None:
            check_int("priority", self.priority, most=99)
        for cpu in self.cpus:
            check_int("A CPU's number", cpu, least=0, most=4095)

    def apply(self) -> dict[str, str]:
        """Give "granted" or the reason for a refusal, for each setting. Refusals are logged too.

        Call it after making the executor, so that its threads do not inherit the settings.
        """
        steps: dict[str, tuple[Callable[[], object], str]] = {
            "priority": (self._prioritise, "It needs Linux, and CAP_SYS_NICE or `ulimit -r`."),
            "cpus": (lambda: os.sched_setaffinity(0, self.cpus), "It needs Linux, and those CPUs."),
            "lock_memory": (_lock_memory, "It needs CAP_IPC_LOCK or `ulimit -l unlimited`."),
            "freeze_gc": (_freeze_gc, ""),
        }
        answers = {}
        for name, (ask, hint) in steps.items():
            if getattr(self, name):
                try:
                    ask()
                    answers[name] = "granted"
                except (OSError, AttributeError) as error:
                    answers[name] = f"refused: {error}. {hint}"
                    log.warning("%s was %s", name, answers[name])
        return answers

    def _prioritise(self) -> None:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(self.priority or 1))


def _lock_memory() -> None:
    if ctypes.CDLL(None, use_errno=True).mlockall(MCL_CURRENT):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _freeze_gc() -> None:
    gc.collect()
    gc.freeze()
