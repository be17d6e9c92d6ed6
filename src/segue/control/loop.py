"""The control loop, with a controlled stop on every way out."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from segue.control.executor import Executor
from segue.control.pacing import ticks
from segue.control.robot import JointOrder, Robot
from segue.core.checks import check_flag, check_positive
from segue.core.errors import ConfigError
from segue.core.spec import Rows

SUSPEND = getattr(signal, "SIGTSTP", None)
CAUGHT = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", None), SUSPEND)


def drive(
    executor: Executor,
    robot: Robot,
    duration_s: float | None = None,
    *,
    prompt: str | None = None,
    dry_run: bool = False,
) -> None:
    """Run `robot` at the policy's rate until `duration_s` has passed or `robot.done` is true.

    Whatever ends the run, the robot is braked to rest first. Ctrl-C, SIGTERM and a closed terminal
    then raise `KeyboardInterrupt`. Ctrl-Z brakes, suspends, and later resumes with a fresh plan.
    `prompt` joins every observation, and a `dry_run` sends nothing.
    """
    if executor.strategy.blocks and not getattr(robot, "simulated", False):
        raise ConfigError(
            "A real robot does not stand still while step waits. Use Sync(block=False)."
        )
    check_flag("dry_run", dry_run)
    if duration_s is not None:
        check_positive("The duration", duration_s)
    hz, joints = executor.spec.hz, JointOrder(robot, executor.spec)
    clock, end_s = ticks(hz), None

    def send(command: Rows) -> None:
        if not dry_run:
            robot.send(joints.for_robot(command))

    def brake() -> None:
        for command in executor.stop():
            next(clock)
            send(command)

    # While the first chunk is awaited nothing moves, and the wait may be long.
    with deferred_signals(unless=lambda: executor.waiting) as received:
        try:
            while not getattr(robot, "done", False):
                next(clock)
                if received == [SUSPEND]:
                    brake()
                    os.kill(os.getpid(), signal.SIGSTOP)
                    received.pop(0)
                if set(received) - {SUSPEND} or (end_s is not None and time.monotonic() >= end_s):
                    break
                observation = joints.for_policy(robot.observe())
                if prompt is not None:
                    observation = {**observation, "prompt": prompt}
                send(executor.step(observation, getattr(robot, "timestamp", None)))
                if end_s is None and duration_s is not None:
                    end_s = time.monotonic() + duration_s - 0.5 / hz
        finally:
            brake()


@contextmanager
def deferred_signals(unless: Callable[[], bool] = lambda: False) -> Iterator[list[int]]:
    """Note signals, so that none can cut a command short, and raise `KeyboardInterrupt` at the end.

    While `unless()` is true it is raised at once. Ctrl-Z is only noted.
    """
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        if number != SUSPEND and unless():
            raise KeyboardInterrupt
        if number not in received:
            received.append(number)

    on_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, note) for number in CAUGHT if number and on_main}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if set(received) - {SUSPEND}:
        raise KeyboardInterrupt
