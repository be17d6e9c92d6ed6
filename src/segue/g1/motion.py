"""The 192 numbers that describe the robot's motion in one tick: what the policy predicts.

Each tick is given in its own heading frame and holds no world position or yaw, so a predicted
horizon stays valid when it is shifted by a tick.

    0:3     height, roll, pitch
    3:9     linear and angular velocity
    9:12    linear velocity in the pelvis frame
    12:192  position and velocity of each of the 30 bodies, less the pelvis's
"""

from dataclasses import dataclass

import numpy as np

from segue.g1 import robot

SIZE = 192
HEIGHT, VX, VY, VZ, WZ = 0, 3, 4, 5, 8
KEY_BODIES = (*robot.FEET, robot.TORSO, *robot.WRISTS)


def position_columns(*bodies: int) -> tuple[int, ...]:
    return tuple(12 + 6 * body + axis for body in bodies for axis in range(3))


KEY_COLUMNS = (*range(9), *position_columns(*KEY_BODIES))
"""The 24 columns that steering and drawing need."""

MIRROR = np.r_[0:12, (12 + 6 * robot.MIRROR_BODIES[:, None] + np.arange(6)).ravel()]
MIRROR_SIGN = np.r_[1, -1, 1, 1, -1, 1, -1, 1, -1, np.tile([1, -1, 1], 61)]


@dataclass(frozen=True)
class Future:
    """The predicted motion, one row per tick from now on.

    x and y are from the pelvis now, in its heading frame, and z is above the floor.

    Args:
        root: `(ticks, 3)`, the pelvis.
        heading: `(ticks,)`, how far it has turned.
        bodies: `(ticks, 5, 3)`, the feet, the torso and the wrists.
    """

    root: np.ndarray
    heading: np.ndarray
    bodies: np.ndarray

    @classmethod
    def integrate(cls, key_motion: np.ndarray) -> "Future":
        """From `(ticks, 24)` motion, in `KEY_COLUMNS`."""
        heading = _integral(key_motion[:, WZ])
        travel = _integral(robot.to_heading_frame(key_motion[:, [VX, VY]], -heading))
        root = np.c_[travel, key_motion[:, HEIGHT]]
        bodies = key_motion[:, 9:].reshape(len(root), -1, 3)
        return cls(root, heading, root[:, None] + robot.to_heading_frame(bodies, -heading[:, None]))


def _integral(rates: np.ndarray) -> np.ndarray:
    """By the trapezium rule, from zero."""
    return robot.DT * (np.cumsum(rates, 0) - (rates + rates[0]) / 2)
