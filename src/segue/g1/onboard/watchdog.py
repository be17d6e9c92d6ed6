"""A process of its own that damps the robot if the controller hangs or dies.

The controller sends one byte each tick, which says whether the motors may be stiff. The watchdog
sends each one back, so that the controller in turn knows that it is being watched.
"""

import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress

from segue.control.pacing import ticks
from segue.core.errors import ConfigError
from segue.g1 import robot
from segue.g1.onboard.bus import Bus, Network
from segue.g1.onboard.link import Motors
from segue.g1.onboard.safety import Fault

_STIFF, _LIMP = b"S", b"L"
START_S = 60.0
ECHO_TICKS = robot.HZ
LAST_TICKS = robot.HZ
"""How long the watchdog goes on damping once the controller is gone."""


class Watchdog:
    """The controller's end. Once it is made, no call waits except `close`."""

    def __init__(self, network: Network, hang_s: float) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    __name__,
                    network.interface,
                    f"{network.domain}",
                    f"{hang_s}",
                ],
                stdin=theirs.fileno(),
                start_new_session=True,  # out of reach of the terminal's Ctrl-C and Ctrl-Z
            )
        self._unanswered, self._patience = 0, max(ECHO_TICKS, hang_s * robot.HZ)
        self._gone = False
        if not (select.select([self._socket], [], [], START_S)[0] and self._socket.recv(1)):
            self.process.kill()
            self.close()
            raise ConfigError("The watchdog process did not start, so there can be no control.")
        self._socket.setblocking(False)

    def beat(self, stiff: bool) -> None:
        self._unanswered += 1
        with suppress(BlockingIOError, ConnectionError):  # `check` reports both
            self._socket.send(_STIFF if stiff else _LIMP)

    def check(self) -> Fault | None:
        try:
            self._gone |= not self._socket.recv(4096)
            self._unanswered = 0
        except BlockingIOError:
            pass
        except ConnectionError:
            self._gone = True
        if self._gone:
            return Fault("watchdog", "The watchdog process has ended. Start deploy again.")
        if self._unanswered > self._patience:
            return Fault("watchdog", "The watchdog process does not answer.")
        return None

    def close(self) -> None:
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):  # it ends by itself, once it has damped
            self.process.wait(5)


def watch(controller: socket.socket, motors: Motors, hang_s: float) -> None:
    """Return once the controller has gone and the motors are damped."""
    stiff, deadline_s = False, 0.0
    with suppress(ConnectionError):
        controller.send(_LIMP)
        while True:
            wait_s = max(deadline_s - time.monotonic(), 0) if stiff else 1
            if select.select([controller], [], [], wait_s)[0]:
                if not (beats := controller.recv(4096)):
                    break
                stiff, deadline_s = beats.endswith(_STIFF), time.monotonic() + hang_s
                controller.send(_LIMP)
            elif stiff:
                motors.damp()
                deadline_s = time.monotonic() + robot.DT
    for _ in ticks(robot.HZ, LAST_TICKS * stiff):
        motors.damp()


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # it must outlast whatever ends the controller
    with closing(Bus(Network(sys.argv[1], int(sys.argv[2])))) as bus:
        watch(socket.socket(fileno=0), Motors(bus), float(sys.argv[3]))
