"""Passive, Ready and Running, and the checks that lead back to Passive.

Nothing here has a clock, a socket or a policy: time is the count of calls, one for each tick.
"""

import math
from collections import deque
from dataclasses import dataclass
from enum import Enum
from typing import Literal, NamedTuple, get_args

import numpy as np

from segue.core.checks import check_int, check_positive
from segue.core.errors import ConfigError
from segue.g1 import robot

DAMPING = 3.0
"""Every joint's kd while Passive, when kp is zero."""
SETTLE_TICKS = 10
"""The default pose is held this long after the ramp, before the policy may take over."""

TORQUE_LIMIT = np.minimum(
    robot.per_joint([140, 100, 100, 140, 80, 50], [50] * 3, [40, 40, 30, 40, 29, 29, 29]),
    0.9 * robot.EFFORT,
)
"""PredActor's limits, lowered wherever the motor could never reach them."""

Request = Literal["ready", "run", "stop"]
Lateness = Literal["overruns", "delay"]
_LATE = {
    "overruns": "were late.",
    "delay": "had more delay than the policy can make up for. Check the rate of the robot's "
    "states, and --link-delay-s.",
}


class Stage(Enum):
    PASSIVE = "Passive"
    READY = "Ready"
    RUNNING = "Running"


class Fault(NamedTuple):
    """A reason to be Passive: one word for programs, and a sentence for the operator."""

    kind: str
    detail: str


STOPPED = Fault("stop", "The operator asked for a stop.")
ASKED_FOR = ("stop", "signal", "end")
"""The kinds of fault that are no failure."""


@dataclass(frozen=True)
class Limits:
    """When the robot goes to damping.

    Args:
        tilt_deg: The pelvis's lean that counts as a fall.
        torque_s: How long a motor may stay past its torque limit.
        joint_s: How long a joint may stay past its range.
        joint_margin: How far past its range a joint may rest, in rad.
        stale_s: The greatest age of the robot's state.
        tick_s: A command that leaves later than this after its tick was due is an overrun.
        overruns: This many overruns among 50 ticks are a fault.
        hang_s: After this long without a command, the watchdog takes over.
        quiet_s: How long nobody else must have published a command.
        ramp_s: The time that Ready takes to reach the default pose.
        start_tilt_deg: The policy does not start while the pelvis leans by more.
        start_offset: Nor while a joint is further than this from the default pose, in rad.
    """

    tilt_deg: float = 60.0
    torque_s: float = 1.0
    joint_s: float = 0.5
    joint_margin: float = 0.05
    stale_s: float = 0.1
    tick_s: float = robot.DT
    overruns: int = 5
    hang_s: float = 0.1
    quiet_s: float = 1.0
    ramp_s: float = 2.0
    start_tilt_deg: float = 15.0
    start_offset: float = 0.5

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_positive(name, value)
        check_int("overruns", self.overruns, most=robot.HZ)
        if self.tilt_deg > 90:
            raise ConfigError(f"tilt_deg must be at most 90, not {self.tilt_deg:g}.")
        if self.hang_s <= 2 * robot.DT:
            raise ConfigError(f"hang_s must be over two ticks, 0.04, not {self.hang_s:g}.")


class Strain:
    """Torque and joint position past their limits, for too long.

    Each motor and joint has a count that rises by one in a tick past the limit and falls by one in
    a tick within it. So a shove is ridden out, while a jam is caught even if it chatters.
    """

    def __init__(self, limits: Limits) -> None:
        self._low = np.r_[-TORQUE_LIMIT, robot.JOINT_LOW - limits.joint_margin]
        self._high = np.r_[TORQUE_LIMIT, robot.JOINT_HIGH + limits.joint_margin]
        self._allowed = np.rint(np.repeat([limits.torque_s, limits.joint_s], robot.DOF) * robot.HZ)
        self.ticks = np.zeros(2 * robot.DOF)
        """The counts: 29 for torque, then 29 for position."""
        self._counting = False

    def reset(self) -> None:
        self.ticks[:] = 0

    def check(self, q: np.ndarray, torque: np.ndarray) -> Fault | None:
        values = np.concatenate((torque, q))
        past = (values < self._low) | (values > self._high)
        if not (self._counting or np.count_nonzero(past)):
            return None
        self.ticks = np.maximum(self.ticks + 2 * past - 1, 0)
        self._counting = bool(np.count_nonzero(self.ticks))
        worst = int((self.ticks - self._allowed).argmax())
        if self.ticks[worst] <= self._allowed[worst]:
            return None
        kind, unit = ("torque", "N·m") if worst < robot.DOF else ("joint", "rad")
        return Fault(
            kind,
            f"{robot.JOINTS[worst % robot.DOF]} stayed at {values[worst]:.3g} {unit}, outside "
            f"{self._low[worst]:.3g} to {self._high[worst]:.3g}.",
        )


class Supervisor:
    """The state machine. Only a request leads out of Passive, and any hazard leads back at once.

    Attributes:
        stage: The state for this tick's command.
        fault: What last led to Passive, until the robot is armed again.
        hazard: What is wrong in this tick, whatever the stage.
        refusal: Why this tick's request was turned down. A request is never kept for later.
        ticks: The ticks since the stage was entered.
    """

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.strain = Strain(limits)
        self.stage, self.ticks = Stage.PASSIVE, 0
        self.fault: Fault | None = None
        self.hazard: Fault | None = None
        self.refusal: str | None = None
        self._ramp_ticks = math.ceil(limits.ramp_s * robot.HZ)
        self._upright = math.cos(math.radians(limits.tilt_deg))
        self._late: deque[Lateness | None] = deque(maxlen=robot.HZ)

    @property
    def ramp(self) -> float:
        """In Ready, the share of the way to the default pose. It starts and ends at rest."""
        share = min(self.ticks / self._ramp_ticks, 1.0)
        return share * share * (3 - 2 * share)

    @property
    def settled(self) -> bool:
        """The ramp is over. Whether the robot has followed it is checked when `run` is asked."""
        return self.stage is Stage.READY and self.ticks >= self._ramp_ticks + SETTLE_TICKS

    def advance(
        self, sensed: tuple[robot.State, np.ndarray] | Fault, request: Request | None = None
    ) -> None:
        """Begin a tick, with the state and the measured torques, or with why they are no use."""
        self.ticks += 1
        self.refusal = None
        self.hazard = sensed if isinstance(sensed, Fault) else self._inspect(*sensed)
        if isinstance(sensed, Fault) or self.hazard or request == "stop":
            self.trip(self.hazard or STOPPED)
            if self.hazard and request in ("ready", "run"):
                self.refusal = self.hazard.detail
        elif request == "ready" and self.stage is Stage.PASSIVE:
            self.refusal = self._out_of_range(sensed[0])
            if not self.refusal:
                self._enter(Stage.READY)
        elif request == "run" and self.settled:
            self.refusal = self._out_of_pose(sensed[0])
            if not self.refusal:
                self._enter(Stage.RUNNING)
        elif request:
            self.refusal = f"Cannot go to {request} now. The order is ready, settled, run, stop."

    def timed(self, late: Lateness | None) -> None:
        """End a tick, with why it was an overrun, if it was."""
        self._late.append(late)

    def trip(self, fault: Fault) -> None:
        """Go to Passive. The first fault is the one that is kept."""
        if self.stage is not Stage.PASSIVE:
            self._enter(Stage.PASSIVE)
            self.fault = fault

    def skip_to_running(self) -> None:
        """For a policy whose commands reach no real motor."""
        self._enter(Stage.RUNNING)

    def _enter(self, stage: Stage) -> None:
        self.stage, self.ticks, self.fault = stage, 0, None
        self.strain.reset()

    def _out_of_range(self, state: robot.State) -> str | None:
        past = np.maximum(robot.JOINT_LOW - state.q, state.q - robot.JOINT_HIGH)
        if past[joint := int(past.argmax())] <= self.limits.joint_margin:
            return None
        return (
            f"{robot.JOINTS[joint]} reads {state.q[joint]:.2f} rad, outside its range of "
            f"{robot.JOINT_LOW[joint]:.2f} to {robot.JOINT_HIGH[joint]:.2f}. Check its calibration."
        )

    def _out_of_pose(self, state: robot.State) -> str | None:
        limits, away = self.limits, np.abs(state.q - robot.DEFAULT_POSE)
        if (tilt_deg := math.degrees(robot.tilt(state.quat))) > limits.start_tilt_deg:
            return (
                f"The pelvis leans by {tilt_deg:.0f}°, and the policy starts within "
                f"{limits.start_tilt_deg:g}°. Stand the robot upright."
            )
        if away[joint := int(away.argmax())] > limits.start_offset:
            return (
                f"{robot.JOINTS[joint]} is {away[joint]:.2f} rad from the default pose, and the "
                f"policy starts within {limits.start_offset:g}. See what holds it."
            )
        return self._out_of_range(state)

    def _inspect(self, state: robot.State, torque: np.ndarray) -> Fault | None:
        _, x, y, _ = state.quat.tolist()
        if 1 - 2 * (x * x + y * y) < self._upright:
            return Fault(
                "fall", f"The pelvis leans by {math.degrees(robot.tilt(state.quat)):.0f}°."
            )
        if len(self._late) - self._late.count(None) >= self.limits.overruns:
            kind = max(get_args(Lateness), key=self._late.count)
            count = self._late.count(kind)
            return Fault(kind, f"{count} of the last {len(self._late)} ticks {_LATE[kind]}")
        return None if self.stage is Stage.PASSIVE else self.strain.check(state.q, torque)
