"""The controller's end of the G1's topics: checked states in, PD commands out."""

import math
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from segue.core.errors import FormatError, ObservationError
from segue.g1 import robot
from segue.g1.onboard.bus import Bus
from segue.g1.onboard.layout import COMMAND, ODOMETRY, STATE, Layout
from segue.g1.onboard.safety import DAMPING, Fault, Limits, Request

MODE_MACHINE = 5
"""The variant that `robot` describes: 29 joints, revision 1.0, with a free waist."""
MODE_PR = 0
"""Ankles and waist are given as pitch and roll, not as the angles of their two motors."""
ODOMETRY_STALE_S = 0.5

START, SELECT, A, B = 1 << 2, 1 << 3, 1 << 8, 1 << 9
"""The remote's buttons, in bytes 2 and 3 of `wireless_remote`."""
_REQUESTS: dict[int, Request] = {START: "ready", A: "run"}

_NO_STATE = Fault("stale", f"Nothing has arrived on {STATE.name}.")
_LISTENING = Fault("rival", f"Still listening for anything else on {COMMAND.name}.")
_RIVAL = Fault(
    "rival",
    f"Something else publishes on {COMMAND.name}. The G1's built-in controller does until the "
    "robot is in debug mode (L2+R2).",
)
_BUTTON = Fault("stop", "The remote's stop button is pressed.")


class Motors:
    """The only thing that publishes commands."""

    def __init__(self, bus: Bus) -> None:
        self.writer, self._message = bus.writer(COMMAND), Layout(COMMAND)
        fields = self._message.fields
        fields["mode_pr"], fields["mode_machine"] = MODE_PR, MODE_MACHINE
        motors = fields["motor_cmd"][: robot.DOF]
        motors["mode"] = 1  # enabled
        self._q, self._kp, self._kd = motors["q"], motors["kp"], motors["kd"]

    def drive(self, target: ArrayLike, kp: ArrayLike, kd: ArrayLike) -> None:
        self._q[:], self._kp[:], self._kd[:] = target, kp, kd
        self.writer.write(self._message.pack())

    def damp(self) -> None:
        self.drive(0, 0, DAMPING)


class Senses:
    """What the robot says, and who else is talking to it. It never waits, and never publishes.

    Attributes:
        state: The newest sound state.
        torque: (29,) the motors' own estimates, from the same message.
        seen_s: When that message was collected.
        variant: Its `mode_machine`.
        request: A button that went down since the last tick.
    """

    def __init__(self, bus: Bus, limits: Limits) -> None:
        self.states, self.rivals = bus.reader(STATE), bus.reader(COMMAND)
        self.odometry = [bus.reader(topic) for topic in ODOMETRY]
        self._limits = limits
        self._message, self._pose = Layout(STATE), Layout(ODOMETRY[0])
        fields = self._message.fields
        motors, imu = fields["motor_state"][: robot.DOF], fields["imu_state"]
        self._measured = motors["q"], motors["dq"], imu["quaternion"], imu["gyroscope"]
        self._torque, self._keys = motors["tau_est"], fields["wireless_remote"][2:4].view("u2")
        self._tick, self._modes = fields["tick"], (fields["mode_machine"], fields["mode_pr"])
        self.state: robot.State | None = None
        self.torque = np.zeros(robot.DOF)
        self.request: Request | None = None
        self.variant, self._mode_pr = MODE_MACHINE, MODE_PR
        self.seen_s = self._rival_s = self._position_s = -math.inf
        self._first_s = math.inf
        self._last_tick, self._position = -1, np.zeros(2)
        self._buttons = -1  # a button that is already down at the start is no request
        self._corrupt: Fault | None = None
        self._unread: tuple[bytes, float] | None = None

    def listen(self, now_s: float) -> None:
        """Take in the side topics. Call it before `receive`."""
        if self.rivals.take():
            self._rival_s = now_s
        for reader in self.odometry:
            for payload in reader.take():
                with suppress(FormatError):  # balance needs no odometry, so bad odometry is none
                    self._pose.unpack(payload)
                    if np.isfinite(position := self._pose.fields["position"][:2]).all():
                        self._position, self._position_s = position.copy(), now_s

    def collect(self, now_s: float) -> None:
        """Keep the newest state for `receive`, with the time from which its age counts."""
        for payload in self.states.take():
            self._unread = payload, now_s

    def receive(self, now_s: float) -> Fault | None:
        """Read the newest state. Gives what is wrong with it, if anything."""
        self.collect(now_s)
        unread, self._unread, self.request = self._unread, None, None
        if unread:
            try:
                self._read(*unread)
                self._corrupt = None
            except (FormatError, ObservationError) as error:
                self._corrupt = Fault("corrupt", f"The robot's state is corrupt. {error}")
        if self._corrupt or self.state is None:
            return self._corrupt or _NO_STATE
        if (age_s := now_s - self.seen_s) > self._limits.stale_s:
            return Fault("stale", f"The robot's state is {age_s:.2f} s old.")
        if self._buttons & (SELECT | B):
            return _BUTTON
        if self._mode_pr != MODE_PR:
            return Fault("mode", f"The robot's mode_pr is {self._mode_pr}, not {MODE_PR}.")
        return None

    def bar(self, now_s: float) -> Fault | None:
        """Why nothing at all may be published, not even damping."""
        if self.variant != MODE_MACHINE:
            return Fault(
                "variant",
                f"This robot's mode_machine is {self.variant}, but the policy was trained for "
                f"{MODE_MACHINE}: the 29-joint G1, revision 1.0, with its waist unlocked.",
            )
        if now_s - self._rival_s < self._limits.quiet_s:
            return _RIVAL
        if now_s - self._first_s < self._limits.quiet_s:
            return _LISTENING if self.state else _NO_STATE
        return None

    def located(self, now_s: float) -> bool:
        return now_s - self._position_s <= ODOMETRY_STALE_S

    def _read(self, payload: bytes, now_s: float) -> None:
        self._message.unpack(payload)
        if (tick := int(self._tick)) == self._last_tick:  # a frozen sender repeats itself
            return
        torque = self._torque.astype(float)
        if not math.isfinite(torque.sum()):
            raise ObservationError("A motor's torque is not finite.")
        self.state = robot.State(*self._measured, self._position if self.located(now_s) else None)
        self.torque, self._last_tick = torque, tick
        self.seen_s, self._first_s = now_s, min(self._first_s, now_s)
        self.variant, self._mode_pr = map(int, self._modes)
        # Unitree gives meanings of its own to chords, so only a lone button asks for anything.
        buttons = int(self._keys[0])
        self.request = None if self._buttons else _REQUESTS.get(buttons)
        self._buttons = buttons
