"""Putting a deployment together, running it, and damping on every way out."""

import dataclasses
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segue.control.pacing import SHORTEST_GAP, ticks
from segue.control.realtime import Realtime
from segue.core.checks import check_positive
from segue.core.errors import ConfigError
from segue.core.files import check_writable, write_json
from segue.g1 import robot
from segue.g1.onboard.bus import Bus, Network
from segue.g1.onboard.inbox import Udp
from segue.g1.onboard.journal import Journal
from segue.g1.onboard.link import MODE_MACHINE, Motors, Senses
from segue.g1.onboard.loop import Control, Loop, Mode
from segue.g1.onboard.safety import Fault, Limits
from segue.g1.onboard.terminal import Terminal
from segue.g1.onboard.watchdog import Watchdog

if TYPE_CHECKING:
    from segue.g1.controller import Controller

CONNECT_S = 15.0
SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP")
_GREETING = {
    "offline": "The policy runs on a robot at rest. There is no DDS.",
    "listen": "The robot's state is read. Nothing is published.",
    "compute": "The policy runs on the robot's state. Nothing is published.",
    "control": "To arm, press START or type ready. To stop, press SELECT, B or Enter.",
}


@dataclasses.dataclass(frozen=True)
class Deployment:
    """The settings of `segue g1 deploy`, whose help describes each."""

    mode: Mode = "offline"
    network: Network | None = None
    udp: Udp = dataclasses.field(default_factory=Udp)
    limits: Limits = dataclasses.field(default_factory=Limits)
    realtime: Realtime = dataclasses.field(default_factory=Realtime)
    link_delay_s: float = 0.0
    free_text: bool = False
    duration_s: float | None = None
    record: Path | None = None
    json: Path | None = None

    def __post_init__(self) -> None:
        if self.mode == "offline" and self.network:
            raise ConfigError(
                "The offline mode uses no network. To read a robot, add --mode listen."
            )
        if self.mode != "offline" and not self.network:
            raise ConfigError(
                f"The {self.mode} mode needs --interface: the one that leads to the robot, such as "
                "eth0, or lo for `segue g1 sim`."
            )
        if self.duration_s is not None:
            check_positive("The duration", self.duration_s)
        if self.json:
            check_writable(self.json)


def deploy(controller: "Controller", settings: Deployment, name: str = "g1") -> dict[str, Any]:
    """Run until a signal or the end of the duration, and give the figures. Main thread only."""
    if settings.free_text:
        controller.load_encoder()
    reason = Fault("exception", "The controller raised an exception.")
    with ExitStack() as stack:
        senses, control = _connect(stack, settings)
        facts = {"mode": settings.mode, **vars(settings.limits)}
        journal = stack.enter_context(closing(Journal(settings.record, name, facts)))
        loop = Loop(
            controller,
            senses,
            control,
            journal,
            settings.limits,
            settings.udp,
            shadow=settings.mode in ("offline", "compute"),
            link_delay_s=settings.link_delay_s,
            free_text=settings.free_text,
        )
        if path := settings.json:
            stack.callback(lambda: write_json(path, _figures(loop)))
        stack.enter_context(closing(Terminal(loop)))
        received = stack.enter_context(noted_signals())
        stack.callback(lambda: loop.close(reason))
        journal.notices.append("commands: UDP {}:{}".format(*loop.inbox.address))
        journal.notices.append(f"{settings.mode}: {_GREETING[settings.mode]}")
        dataclasses.replace(settings.realtime, freeze_gc=True).apply()
        end_s = time.monotonic() + (settings.duration_s or float("inf"))
        for _ in ticks(robot.HZ):
            if received:
                break
            began_s = time.monotonic()
            loop.tick()
            if began_s >= end_s:
                break
            loop.idle(began_s + SHORTEST_GAP * robot.DT)  # the next tick is never due sooner
        reason = Fault("signal", received[0]) if received else Fault("end", "The time is up.")
    return _figures(loop)


def _figures(loop: Loop) -> dict[str, Any]:
    packets = {"packets": loop.inbox.accepted, "dropped_packets": loop.inbox.dropped}
    return loop.journal.stats() | packets


def _connect(stack: ExitStack, settings: Deployment) -> tuple[Senses | None, Control | None]:
    if (network := settings.network) is None:
        return None, None
    bus = stack.enter_context(closing(Bus(network)))
    senses = Senses(bus, settings.limits)
    if not senses.states.wait(CONNECT_S):
        raise ConfigError(
            f"No G1 was heard on {network.interface!r} in DDS domain {network.domain} within "
            f"{CONNECT_S:g} s. Check the cable and the interface, or start `segue g1 sim`."
        )
    if settings.mode != "control":
        return senses, None
    senses.receive(now_s := time.monotonic())
    if senses.variant != MODE_MACHINE and (barred := senses.bar(now_s)):
        raise ConfigError(barred.detail)
    watchdog = stack.enter_context(closing(Watchdog(network, settings.limits.hang_s)))
    return senses, Control(Motors(bus), watchdog)


@contextmanager
def noted_signals() -> Iterator[list[str]]:
    """Gives the names of the signals that came, so that a loop can end between two ticks."""
    received: list[str] = []
    earlier = {
        name: signal.signal(signal.Signals[name], lambda *_, name=name: received.append(name))
        for name in SIGNALS
    }
    # In the background, reading the terminal would otherwise suspend the whole process.
    earlier["SIGTTIN"] = signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    try:
        yield received
    finally:
        for name, handler in earlier.items():
            signal.signal(signal.Signals[name], handler)
