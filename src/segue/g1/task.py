"""Walking under shoves, as a `Task`: `segue bench --task segue.g1.task:Walk --policy g1`."""

from collections.abc import Sequence

import numpy as np

from segue.core.policy import Observation
from segue.core.spec import Rows
from segue.core.task import Outcome, Scene, Shape
from segue.g1 import robot
from segue.g1.offboard import ACTIONS
from segue.g1.plant import START, Plant

PUSH_TICKS, MOST_FORCE = 25, 150.0
LEAST_PATH = 1.5
"""The metres that a robot must cover, so that standing still is no success."""


class Walk:
    """Six seconds under the text "walk", with one push of up to 150 N for half a second.

    `progress` is the survival: the share of the episode before a fall.
    """

    name = "g1-walk"
    hz: float = robot.HZ
    actions = ACTIONS
    max_steps = 300

    def reset(self, seeds: Sequence[int]) -> Observation:
        draws = np.array([np.random.default_rng(seed).random(3 + robot.DOF) for seed in seeds])
        strength, angle = MOST_FORCE * draws[:, 0], 2 * np.pi * draws[:, 1]
        self._force = strength[:, None] * np.c_[np.cos(angle), np.sin(angle), 0 * angle]
        self._push_tick = (90 + 40 * draws[:, 2]).astype(int)
        start = np.tile(START, (len(seeds), 1))
        start[:, 7:] += 0.04 * (draws[:, 3:] - 0.5)
        self._plant, self._tick = Plant(len(seeds)), 0
        self._plant.reset(qpos=start)
        self.outcome = np.full(len(seeds), Outcome.RUNNING, np.int8)
        self.progress = np.zeros(len(seeds))
        return self._observe()

    def step(self, actions: Rows) -> Observation:
        running, since = self.outcome == Outcome.RUNNING, self._tick - self._push_tick
        pushed = (since >= 0) & (since < PUSH_TICKS)
        self._plant.step(actions, self._force * pushed[:, None], running)
        self._tick += 1
        self.outcome[running & self._plant.fallen] = Outcome.COLLISION
        running = self.outcome == Outcome.RUNNING
        self.progress[running] = self._tick / self.max_steps
        if self._tick >= self.max_steps:
            far = np.linalg.norm(self._plant.qpos[:, :2], axis=1) >= LEAST_PATH
            self.outcome[running] = np.where(far, Outcome.SUCCESS, Outcome.TIMEOUT)[running]
        return self._observe()

    def scene(self, episode: int = 0) -> Scene:
        """From above."""
        x, y = self._plant.qpos[episode, :2]
        return Scene((-1.0, -2.0, 5.0, 2.0), [Shape("robot", [(float(x), float(y))], 0.2)])

    def _observe(self) -> Observation:
        count = self._plant.count
        measured = dict(zip(("q", "dq", "quat", "gyro"), self._plant.measure(), strict=True))
        return {name: array.copy() for name, array in measured.items()} | {
            "sent": self._plant.sent.copy(),
            "velocity": np.zeros((count, 3)),
            "clock": np.full((count, 1), self._tick * robot.DT),
            "prompt": "walk",
        }
