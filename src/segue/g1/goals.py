"""What a walking teacher is asked for. A student never sees a goal.

A goal is 18 numbers: vx, vy and wz in the heading frame, the pelvis's height, and the 14 arm
angles. The robot steps unless the velocity is exactly zero.
"""

from collections.abc import Sequence

import numpy as np

from segue.g1 import robot

VELOCITY, HEIGHT, ARMS = slice(0, 3), 3, slice(4, 18)
SIZE = 18

# The ranges that the teacher is trained and recorded on.
VELOCITY_LOW, VELOCITY_HIGH = np.array([-0.9, -0.6, -1.4]), np.array([1.7, 0.6, 1.4])
HEIGHT_LOW, HEIGHT_HIGH = 0.52, 0.77
NORMAL_HEIGHT = 0.75
LOWEST_WALK = 0.62
WALK_SPEED = 0.6

# Poses of the left arm.
AT_REST = tuple(robot.DEFAULT_POSE[15:22].tolist())
OVERHEAD = (-2.6, 0.3, 0, 1.2, 0, 0, 0)
SIDEWAYS = (0, 1.5, 0, 1.4, 0, 0, 0)
_RIGHT = robot.MIRROR_SIGN[15:22]


def goal(
    vx: float = 0,
    vy: float = 0,
    wz: float = 0,
    height: float = NORMAL_HEIGHT,
    left: Sequence[float] = AT_REST,
    right: Sequence[float] = AT_REST,
) -> tuple[float, ...]:
    """Both arms' poses are given as for the left arm."""
    return (vx, vy, wz, height, *left, *(_RIGHT * right).tolist())


def stepping(goals: np.ndarray) -> np.ndarray:
    return np.any(goals[..., VELOCITY] != 0, axis=-1)


def draw_velocity(rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, 3), never exactly zero. Single axes and slow speeds are common, as on a joystick."""
    velocity = rng.uniform(VELOCITY_LOW, VELOCITY_HIGH, (count, 3))
    velocity *= np.where(rng.random((count, 3)) < [0.15, 0.3, 0.25], 0.01, 1)
    velocity *= np.where(rng.random((count, 1)) < 0.15, 0.3, 1)
    return velocity


def draw_height(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.uniform(HEIGHT_LOW, HEIGHT_HIGH, count)


def draw_arms(rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, 14): each arm at rest, in a named pose, or anywhere clear of the body."""
    poses = np.zeros((count, 2, 7))
    poses[..., :4] = rng.uniform([-2.7, 0.18, -0.4, 0], [0.6, 1.5, 0.4, 1.4], (count, 2, 4))
    kind = rng.choice(4, (count, 2), p=[0.2, 0.15, 0.05, 0.6])
    for index, pose in enumerate((AT_REST, OVERHEAD, SIDEWAYS)):
        poses[kind == index] = pose
    return np.c_[poses[:, 0], poses[:, 1] * _RIGHT]


def feasible(goals: np.ndarray) -> np.ndarray:
    """The nearest goals that legs can meet: a walk is no deep squat, and a crouch is no jog."""
    goals = goals.copy()
    goals[:, HEIGHT] = np.maximum(goals[:, HEIGHT], LOWEST_WALK * stepping(goals))
    fastest = np.interp(goals[:, HEIGHT], [LOWEST_WALK, 0.72], [0.8, VELOCITY_HIGH[0]])
    goals[:, 0] = np.minimum(goals[:, 0], fastest)
    return goals
