"""From a command to goals on the predicted motion. The network never sees a goal."""

import math
from dataclasses import dataclass

import numpy as np

from segue.g1 import motion, robot
from segue.g1.command import RANGES, Command
from segue.g1.goals import VELOCITY_HIGH, VELOCITY_LOW


@dataclass(frozen=True)
class Axis:
    """One steered column of the predicted motion.

    Args:
        column: Its place in `motion`.
        span: The range that an edit may take it to.
        gain: The edit per unit of error that just meets the goal, as training rehearses it.
        bound: The largest edit. Training rehearses edits up to this size.
        is_rate: Whether the goal is for the whole horizon's mean, rather than for its end.
    """

    column: int
    span: tuple[float, float]
    gain: float
    bound: float
    is_rate: bool


_VELOCITY_SPANS = list(zip(VELOCITY_LOW.tolist(), VELOCITY_HIGH.tolist(), strict=True))
AXES = (
    Axis(motion.VX, _VELOCITY_SPANS[0], 2.0, 2.5, True),
    Axis(motion.VY, _VELOCITY_SPANS[1], 2.0, 1.5, True),
    Axis(motion.WZ, _VELOCITY_SPANS[2], 2.0, 3.5, True),
    Axis(motion.VZ, RANGES["vertical_velocity"], 2.0, 0.6, True),
    Axis(motion.HEIGHT, RANGES["height"], 1.0, 0.2, False),
    *(
        Axis(column, RANGES[f"wrist {name}"], 1.0, 0.4, False)
        for column, name in zip(motion.position_columns(*robot.WRISTS), "xyzxyz", strict=True)
    ),
)
VELOCITY, RISE, HEIGHT, WRISTS = slice(0, 3), 3, 4, slice(5, 11)
FLAG_OF = np.array([0, 0, 0, 1, 1, 2, 2, 2, 2, 2, 2])
"""Which of the three steering flags each axis raises."""
EXACT_GAINS = np.array([axis.gain for axis in AXES], np.float32)
GAINS = EXACT_GAINS * np.array([2, 2, 2, 1, 1.5, *[2] * 6], np.float32)
"""The controller overshoots the goal, which feeds back on the teacher's own tracking error."""

RESTING_WRISTS = ((0.0, 0.21, -0.06), (0.0, -0.21, -0.06))


def goals(command: Command, velocity: tuple[float, ...] | None) -> tuple[np.ndarray, np.ndarray]:
    """`(1, 11)` goals, and gains that are zero on the axes left alone."""
    goal = np.full(len(AXES), np.nan, np.float32)
    wrists = None
    if command.left_wrist or command.right_wrist:
        left, right = RESTING_WRISTS
        wrists = (*(command.left_wrist or left), *(command.right_wrist or right))
    given = (velocity, command.vertical_velocity, command.height, wrists)
    places: tuple[slice | int, ...] = (VELOCITY, RISE, HEIGHT, WRISTS)
    for axes, value in zip(places, given, strict=True):
        if value is not None:
            goal[axes] = value
    on = ~np.isnan(goal)
    return np.where(on, goal, np.float32(0))[None], (GAINS * on)[None]


def steered(gain: np.ndarray) -> np.ndarray:
    """`(n, 3)`: whether velocity, height and the arms are being steered."""
    return np.logical_or.reduceat(gain, [VELOCITY.start, RISE, WRISTS.start], axis=1)


ARRIVE_M, REARM_M, FACE_M = 0.05, 0.2, 0.4
CRUISE = {"jog": 1.4}
WALK_SPEED = 0.8


def approach(ahead: float, left: float, cruise: float) -> tuple[float, float, float]:
    """The (vx, vy, wz) that leads to a point in the heading frame.

    From afar the robot turns and walks at it. Within `FACE_M` it steps there without turning.
    """
    distance, bearing = math.hypot(ahead, left), math.atan2(left, ahead)
    facing = _clip(distance / FACE_M - 1, 0, 1)
    vx = _clip(1.5 * ahead, -0.3, cruise) * (1 - facing * (1 - max(math.cos(bearing), 0)))
    side = 0.35 - 0.2 * facing
    return vx, _clip(1.5 * left, -side, side), facing * _clip(2 * bearing, -1.1, 1.1)


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
