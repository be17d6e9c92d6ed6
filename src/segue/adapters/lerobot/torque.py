"""Whether a LeRobot arm has its torque. LeRobot cuts it on disconnecting, and on connecting too."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from segue.control.loop import deferred_signals
from segue.core.errors import ConfigError

RELEASES = "disable_torque_on_disconnect"
LET_GO = "To free it, support it and run the same command with --let-go."


class Torque:
    """Keeps the torque of a robot's `parts` on, through `connect` and `disconnect`, until `cut`.

    Args:
        args: The user's settings, which show whether a switch was set or is LeRobot's default.
    """

    def __init__(self, parts: Sequence[Any], args: Sequence[str]) -> None:
        switched = [part for part in parts if hasattr(getattr(part, "config", None), RELEASES)]
        self._configs = [part.config for part in switched]
        buses = [part for part in parts if hasattr(part, "bus")]
        readable = [part for part in buses if hasattr(part.bus, "set_operating_mode")]  # not CAN
        asked = len({word.partition("=")[0] for word in args if RELEASES in word}) >= len(switched)
        self.can_stay = bool(switched)
        # An arm whose torque cannot be read would be dropped by the next run, if it were left up.
        self.wants_rest = (asked or len(readable) < len(buses)) and all(
            getattr(config, RELEASES) for config in self._configs
        )
        self._notes = [_note(part) for part in buses if part not in readable]
        self.found_holding = False
        self.cut(False)  # from now on, so that LeRobot's own __del__ drops nothing either
        for part in readable:
            self._guard(part)

    def cut(self, on_disconnect: bool = True) -> None:
        for config in self._configs:
            setattr(config, RELEASES, on_disconnect)

    def refuse_if_left_holding(self) -> None:
        """Where the torque cannot be read, a file stands for it from `note_on` to `note_off`."""
        if note := next(filter(Path.exists, self._notes), None):
            raise ConfigError(
                f"The last run left the arm holding a pose ({note}), and connecting would drop "
                f"it. {LET_GO}"
            )

    def note_on(self) -> None:
        for note in self._notes:
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()

    def note_off(self) -> None:
        for note in self._notes:
            note.unlink(missing_ok=True)

    def _guard(self, part: Any) -> None:
        """`connect` opens the bus and then calls these two, which both switch the motors off."""
        calibrate, configure = part.calibrate, part.configure

        def limp() -> list[str]:
            flags = part.bus.sync_read("Torque_Enable", normalize=False, num_retry=3)
            return [motor for motor, flag in flags.items() if not flag]

        def calibrate_if_limp() -> None:
            if len(limp()) < len(part.bus.motors):
                raise ConfigError(
                    "The arm is holding a pose, and its motors do not match the calibration of "
                    f"--robot.id={part.id}. Calibrating would drop it. Check the id. {LET_GO}"
                )
            calibrate()

        def configure_if_limp() -> None:
            with deferred_signals():  # so that an arm with its torque on is always fully set up
                if len(off := limp()) == len(part.bus.motors):
                    configure()
                    return
                self.found_holding = True  # and set up, by the run that left it so
                if off:
                    part.bus.enable_torque(off)

        part.calibrate, part.configure = calibrate_if_limp, configure_if_limp


def _note(part: Any) -> Path:
    """Beside the arm's calibration, and named for its port, which a mistyped id cannot change."""
    port = re.sub(r"\W", "_", str(getattr(part.config, "port", part.id)))
    return Path(part.calibration_dir, f"{port}.holding")


def await_support() -> bool:
    """Ask whoever is at the terminal to take the arm's weight. Say whether anyone was there."""
    if not sys.stdin.isatty():
        return False
    print("The arm is about to go limp. Support it, then press Enter.", file=sys.stderr)
    return bool(sys.stdin.readline())
