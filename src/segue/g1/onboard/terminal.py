"""The operator's terminal. Reading and printing have a thread each, since either can block."""

import math
import os
import threading
import time
from contextlib import suppress

import numpy as np

from segue.g1 import robot
from segue.g1.onboard.loop import Loop
from segue.g1.onboard.safety import Stage

STATUS_S = 2.0


def status(loop: Loop) -> str:
    supervisor, senses, journal, inbox = loop.supervisor, loop.senses, loop.journal, loop.inbox
    parts = [supervisor.stage.value + (", settled" if supervisor.settled else "")]
    if senses and (state := senses.state):
        away = state.q - robot.DEFAULT_POSE
        joint = int(np.abs(away).argmax())
        parts += [
            f"mode_machine {senses.variant}",
            f"tilt {math.degrees(robot.tilt(state.quat)):.0f}°",
            f"furthest from the default pose: {robot.JOINTS[joint]} {away[joint]:+.2f} rad",
        ]
    if supervisor.stage is Stage.RUNNING:
        spent = journal.timings["callback"].summary()
        parts.append(f"callback p50 {spent['p50']:.2f} ms, p99 {spent['p99']:.2f} ms")
    parts.append(f"{journal.overruns} overruns")
    if inbox.accepted or inbox.dropped:
        parts.append(f"{inbox.accepted} packets, {inbox.dropped} dropped")
    if problem := supervisor.hazard or (senses and senses.bar(time.monotonic())):
        parts.append(problem.detail)
    return " | ".join(parts)


class Terminal:
    """The line `ready` or `run` is that request. Any other line, even an empty one, is a stop."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._closing = loop, threading.Event()
        self._printer = threading.Thread(target=self._print, name="segue-status", daemon=True)
        self._printer.start()
        threading.Thread(target=self._read, name="segue-keys", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        self._printer.join(2)

    def _read(self) -> None:
        # Unbuffered, since a thread that holds sys.stdin's lock aborts the interpreter's exit.
        with suppress(OSError), os.fdopen(os.dup(0), "rb", buffering=0) as keys:
            for line in keys:
                match line.strip().lower():
                    case b"ready":
                        self._loop.requests.append("ready")
                    case b"run":
                        self._loop.requests.append("run")
                    case _:
                        self._loop.stop()

    def _print(self) -> None:
        loop, notices = self._loop, self._loop.journal.notices
        due_s, dropped, settled, closing = time.monotonic() + STATUS_S, 0, False, False
        while not closing:
            closing = self._closing.wait(0.1)
            lines = [notices.popleft() for _ in range(len(notices))]
            if settled != loop.supervisor.settled and (settled := not settled):
                lines.append("settled: Lower the robot onto its feet, then press A or type run.")
            if time.monotonic() >= due_s:
                due_s = time.monotonic() + STATUS_S
                lines.append(status(loop))
                if dropped != (dropped := loop.inbox.dropped):
                    lines.append(f"dropped: {loop.inbox.complaint}")
            with suppress(OSError):  # control goes on when the terminal has gone
                for line in lines:
                    shown = "".join(letter if letter.isprintable() else "?" for letter in line)
                    os.write(1, f"{shown}\n".encode())
