"""The two vectors that the policy knows: what a G1 measures, and the motion that it predicts.

The heading frame has its origin under the pelvis, x where the pelvis faces, and z up. Each tick's
motion is given in that tick's own heading frame, so a predicted horizon can be shifted by one tick
without being re-expressed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

OBSERVATION_SIZE = 93
"""Joint positions 29, joint velocities 29, gravity 3, gyro 3, the last executed target 29."""
EXECUTED = slice(64, 93)

MOTION_SIZE = 102
"""Height, roll, pitch; linear 3 and angular 3 velocity; linear velocity in the pelvis frame 3;
then 30 body positions from the pelvis."""
HEIGHT, VX, VY, VZ, WZ = 0, 3, 4, 5, 8
BASE_VELOCITY = slice(9, 12)
ROOT_SIZE = 12

LEFT_WRIST, RIGHT_WRIST = 22, 29
KEY_BODIES = (6, 12, 15, LEFT_WRIST, RIGHT_WRIST)
"""The feet, the torso and the wrists."""


def body_columns(*bodies: int) -> tuple[int, ...]:
    """Where the positions of `bodies` lie in a motion vector."""
    return tuple(ROOT_SIZE + 3 * body + axis for body in bodies for axis in range(3))


def gravity(quat: Array) -> Array:
    """Rᵀ·(0, 0, −1) for unit `(..., 4)` wxyz quaternions."""
    w, x, y, z = quat.T
    return np.array([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1]).T


def heading(quat: Array) -> Array:
    """The yaw of R = Rz(yaw)·Ry(pitch)·Rx(roll), for unit `(..., 4)` wxyz quaternions."""
    w, x, y, z = quat.T
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)).T


def observe(q: Array, dq: Array, quat: Array, gyro: Array, executed: Array) -> Array:
    """The `(..., 93)` observation."""
    return np.concatenate([q, dq, gravity(quat), gyro, executed], -1, dtype=np.float32)


def motion(qpos: Array, qvel: Array, xpos: Array) -> Array:
    """The `(N, 102)` motion, from MuJoCo's `(N, 36)`, `(N, 35)` and `(N, 30, 3)` arrays."""
    quat = qpos[:, 3:7]
    down = gravity(quat)
    roll, pitch = np.arctan2(-down[:, 1], -down[:, 2]), np.arcsin(down[:, 0].clip(-1, 1))
    facing = _turn(2, heading(quat))
    lean = _turn(1, pitch) @ _turn(0, roll)
    linear = qvel[:, None, :3] @ facing
    parts = [
        np.stack([qpos[:, 2], roll, pitch], -1),
        linear,
        lean @ qvel[:, 3:6, None],
        linear @ lean,
        (xpos - xpos[:, :1]) @ facing,
    ]
    return np.concatenate([part.reshape(len(qpos), -1) for part in parts], -1, dtype=np.float32)


def _turn(axis: int, angles: Array) -> Array:
    """`(N, 3, 3)` rotations about one axis."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrices = np.zeros((len(angles), 3, 3))
    matrices[:, axis, axis] = 1
    matrices[:, first, first] = matrices[:, second, second] = np.cos(angles)
    matrices[:, second, first] = np.sin(angles)
    matrices[:, first, second] = -matrices[:, second, first]
    return matrices
