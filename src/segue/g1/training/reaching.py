"""Fresh arm goals for recorded windows.

In recordings the arms are nearly always where they were sent, so a student learns to hold them
still and to ignore wrist guidance. The gait teacher's legs do not read the arms' goal, and its arms
simply head for it. Any window can therefore be given another goal, and the action to match.
"""

import numpy as np

from segue.g1 import goals, robot
from segue.g1.plant import START, Plant

POSES, CANDIDATES = 8192, 64
REACH, REACH_PER_TICK = 0.22, 0.07
"""How far the teacher's target leads a joint, and how fast the joint then moves, in rad."""


class Reaching:
    """A table of arm poses, with where each puts its wrist on an upright robot."""

    def __init__(self) -> None:
        drawn, plant, wrists = goals.draw_arms(np.random.default_rng(0), POSES), Plant(64), []
        for poses in drawn.reshape(-1, plant.count, 14):
            plant.reset(qpos=np.c_[np.tile(START[:-14], (plant.count, 1)), poses])
            wrists.append(plant.bodies(robot.WRISTS)[..., :3])
        self.poses, self.wrists = drawn.reshape(POSES, 2, 7), np.concatenate(wrists)

    def draw(
        self, rng: np.random.Generator, arms: np.ndarray, ahead: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`(n, 6)` wrist goals, near or far from `(n, 14)` angles, and `(n, slots, 14)` targets."""
        count, side = len(arms), np.arange(2)
        offered = rng.integers(POSES, size=(count, CANDIDATES))
        gap = abs(self.poses[offered] - arms.reshape(count, 1, 2, 7)).sum(-1)
        considered = CANDIDATES ** rng.random((count, 1, 2))
        gap[np.arange(CANDIDATES)[:, None] > considered - 1] = np.inf
        chosen = np.take_along_axis(offered, gap.argmin(1), 1)
        reach = REACH + REACH_PER_TICK * ahead.clip(0)[:, None]
        now, pose = arms[:, None], self.poses[chosen, side].reshape(count, 1, 14)
        return self.wrists[chosen, side].reshape(count, 6), pose.clip(now - reach, now + reach)
