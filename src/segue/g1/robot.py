"""Facts about the 29-joint Unitree G1, in the joint order of Unitree's SDK.

Units are m, rad, s and N. Axes are x forward, y left and z up, and quaternions are wxyz. Every
function takes leading batch axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from segue.core.errors import ObservationError

NAME = "unitree_g1_29dof"
HZ = 50
DT = 1 / HZ
DOF = 29

_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_ARM = (
    *("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow"),
    *("wrist_roll", "wrist_pitch", "wrist_yaw"),
)
JOINTS = (
    *(f"{side}_{joint}" for side in ("left", "right") for joint in _LEG),
    *("waist_yaw", "waist_roll", "waist_pitch"),
    *(f"{side}_{joint}" for side in ("left", "right") for joint in _ARM),
)
LOWER_BODY, ARMS = slice(0, 15), slice(15, 29)

# Body 0 is the pelvis, and joint j moves body j + 1.
BODIES = ("pelvis", *("torso" if joint == "waist_pitch" else joint for joint in JOINTS))
FEET, TORSO, WRISTS = (6, 12), 15, (22, 29)

# The mirror image of joint j is MIRROR_SIGN[j] times joint MIRROR_JOINTS[j].
MIRROR_JOINTS = np.r_[6:12, 0:6, 12:15, 22:29, 15:22]
MIRROR_SIGN = np.array([-1.0 if joint.endswith(("roll", "yaw")) else 1.0 for joint in JOINTS])
MIRROR_BODIES = np.r_[0, MIRROR_JOINTS + 1]


def per_joint(leg: Sequence[float], waist: Sequence[float], arm: Sequence[float]) -> np.ndarray:
    """(29,) from values that both sides share."""
    return np.array([*leg, *leg, *waist, *arm, *arm], dtype=float)


def symmetric_pose(leg: Sequence[float], arm: Sequence[float]) -> np.ndarray:
    """(29,) angles from those of the left leg and arm, with a straight waist."""
    right = np.array([joint.startswith("right") for joint in JOINTS])
    return per_joint(leg, [0, 0, 0], arm) * np.where(right, MIRROR_SIGN, 1)


def mirror(joints: np.ndarray) -> np.ndarray:
    """The left-right mirror image of (..., 29) angles, speeds or targets."""
    return joints[..., MIRROR_JOINTS] * MIRROR_SIGN


DEFAULT_POSE = symmetric_pose([-0.1, 0, 0, 0.3, -0.2, 0], [0.35, 0.18, 0, 0.87, 0, 0, 0])
START_HEIGHT = 0.785  # of the pelvis, in the default pose
FALL_HEIGHT = 0.3

KP = per_joint([40.18, 99.1, 40.18, 99.1, 28.5, 28.5], [100] * 3, [40] * 4 + [14.25, 16.78, 16.78])
KD = per_joint([2.558, 6.309, 2.558, 6.309, 1.814, 1.814], [4] * 3, [2] * 4 + [0.907, 1.068, 1.068])
EFFORT = per_joint([88, 139, 88, 139, 50, 50], [88, 50, 50], [25] * 5 + [5, 5])
MAX_SPEED = per_joint([32, 20, 32, 20, 37, 37], [32, 37, 37], [37] * 5 + [22, 22])
ARMATURE = 1e-3 * per_joint(
    [10.178, 25.102, 10.178, 25.102, 7.219, 7.219], [10.178, 7.219, 7.219], [3.61] * 5 + [4.25] * 2
)

_LEFT_LOW = per_joint(
    [-2.5307, -0.5236, -2.7576, -0.087267, -0.87267, -0.2618],
    [-2.618, -0.52, -0.52],
    [-3.0892, -1.5882, -2.618, -1.0472, -1.97222, -1.61443, -1.61443],
)
_LEFT_HIGH = per_joint(
    [2.8798, 2.9671, 2.7576, 2.8798, 0.5236, 0.2618],
    [2.618, 0.52, 0.52],
    [2.6704, 2.2515, 2.618, 2.0944, 1.97222, 1.61443, 1.61443],
)
_FLIPPED = symmetric_pose([1] * 6, [1] * 7) < 0
JOINT_LOW = np.where(_FLIPPED, -_LEFT_HIGH, _LEFT_LOW)
JOINT_HIGH = np.where(_FLIPPED, -_LEFT_LOW, _LEFT_HIGH)

# A PD target often lies outside the joint's range, since that is how it asks for torque. Beyond
# these bounds it would ask for more than the motor has, wherever the joint is.
TARGET_LOW = JOINT_LOW - EFFORT / KP
TARGET_HIGH = JOINT_HIGH + EFFORT / KP


@dataclass(frozen=True)
class State:
    """What the robot measures in one tick.

    Args:
        q: (29,) joint angles.
        dq: (29,) joint speeds.
        quat: (4,) orientation of the pelvis, wxyz.
        gyro: (3,) angular velocity in the pelvis frame.
        position: (2,) world odometry, needed only to reach a destination.
        velocity: (3,) linear velocity in the pelvis frame, needed only by a policy trained with it.
    """

    q: np.ndarray
    dq: np.ndarray
    quat: np.ndarray
    gyro: np.ndarray
    position: np.ndarray | None = None
    velocity: np.ndarray | None = None

    def __post_init__(self) -> None:
        sizes = {"q": DOF, "dq": DOF, "quat": 4, "gyro": 3, "position": 2, "velocity": 3}
        for name, size in sizes.items():
            value = getattr(self, name)
            if value is not None or name not in ("position", "velocity"):
                object.__setattr__(self, name, _vector(name, value, size))
        length = float(self.quat @ self.quat) ** 0.5
        if abs(length - 1) > 0.1:
            raise ObservationError(
                f"State.quat must be a unit quaternion (w, x, y, z); its length is {length:.3g}."
            )
        np.divide(self.quat, length, out=self.quat)


def _vector(name: str, value: ArrayLike, size: int) -> np.ndarray:
    try:
        vector = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise ObservationError(f"State.{name} must be {size} numbers, not {value!r}.") from None
    if vector.shape != (size,):
        raise ObservationError(f"State.{name} must have shape ({size},), not {vector.shape}.")
    if not np.isfinite(vector).all():
        where = np.flatnonzero(~np.isfinite(vector))[0]
        raise ObservationError(f"State.{name} must be finite, but [{where}] is {vector[where]}.")
    return vector


# The columns of an observation. `sent` is the last PD target that went to the motors.
OBS_Q, OBS_DQ, OBS_GRAVITY = slice(0, 29), slice(29, 58), slice(58, 61)
OBS_GYRO, OBS_SENT = slice(61, 64), slice(64, 93)
OBS_DIM = 93
OBS_MIRROR = np.r_[MIRROR_JOINTS, 29 + MIRROR_JOINTS, 58:64, 64 + MIRROR_JOINTS]
OBS_MIRROR_SIGN = np.r_[MIRROR_SIGN, MIRROR_SIGN, [1, -1, 1], [-1, 1, -1], MIRROR_SIGN]


def observation(
    q: np.ndarray, dq: np.ndarray, quat: np.ndarray, gyro: np.ndarray, sent: np.ndarray
) -> np.ndarray:
    """(..., 93): all that a policy sees of one tick."""
    return np.concatenate([q, dq, gravity(quat), gyro, sent], axis=-1, dtype=np.float32)


def gravity(quat: np.ndarray) -> np.ndarray:
    """(..., 3): the direction of gravity in the pelvis frame, Rᵀ·(0, 0, −1)."""
    w, x, y, z = quat.T
    return np.array([2 * (w * y - x * z), -2 * (y * z + w * x), 2 * (x * x + y * y) - 1]).T


def tilt(quat: np.ndarray) -> np.ndarray:
    """The angle between the pelvis's z axis and the vertical."""
    return np.arccos(np.clip(-gravity(quat)[..., 2], -1, 1))


def heading(quat: np.ndarray) -> np.ndarray:
    """The yaw of R = Rz(yaw)·Ry(pitch)·Rx(roll)."""
    w, x, y, z = quat.T
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)).T


def roll_pitch(down: np.ndarray) -> np.ndarray:
    """(..., 2): the roll and pitch of that same R, from `gravity`."""
    x, y, z = down.T
    return np.array([np.arctan2(-y, -z), np.arcsin(np.clip(x, -1, 1))]).T


def to_heading_frame(vector: np.ndarray, yaw: ArrayLike) -> np.ndarray:
    """World (..., 2) or (..., 3) vectors as seen by a robot that faces `yaw`."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    turned = np.array(vector, dtype=float)
    turned[..., 0] = cos * vector[..., 0] + sin * vector[..., 1]
    turned[..., 1] = cos * vector[..., 1] - sin * vector[..., 0]
    return turned


def rotate(quat: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """R·v: pelvis frame to world. Pass `conjugate(quat)` for the other way."""
    twice = 2 * _cross(quat[..., 1:], vector)
    return vector + quat[..., :1] * twice + _cross(quat[..., 1:], twice)


def conjugate(quat: np.ndarray) -> np.ndarray:
    return quat * [1, -1, -1, -1]


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The quaternion of R(a)·R(b)."""
    scalar = a[..., :1] * b[..., :1] - np.sum(a[..., 1:] * b[..., 1:], axis=-1, keepdims=True)
    vector = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + _cross(a[..., 1:], b[..., 1:])
    return np.concatenate([scalar, vector], axis=-1)


_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`np.cross`, which takes several times as long on a few vectors."""
    return a.take(_NEXT, -1) * b.take(_LAST, -1) - a.take(_LAST, -1) * b.take(_NEXT, -1)
