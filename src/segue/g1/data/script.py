"""What each robot is told to do, and for how long."""

from collections.abc import Sequence

import numpy as np

from segue.g1 import goals
from segue.g1.behaviours import Behaviour

STAND, WALK = 0, 1  # labels
VELOCITY, HEIGHT, ARMS = range(3)  # columns of `steered`

# How often a segment is of each kind, among the episodes without and with hard pushes.
KINDS = {
    "held": (0.27, 0.13),
    "clip": (0.06, 0.0),
    "walk": (0.02, 0.52),
    "stand": (0.02, 0.13),
    "steered": (0.63, 0.22),
}


def emphasis(falls: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """The adaptive sampler: a factor from 1 to 4 on each behaviour, by how often it fell."""
    rate = falls / (ticks + 1000)
    return 1 + 3 * rate / (rate + 1e-3)


class Script:
    """Attributes are per robot.

    Attributes:
        label: The behaviour.
        goal: See `goals`.
        steered: Whether the goal's velocity, height and arms were drawn at random.
        tick: Ticks since the behaviour began.
        since: Ticks since the label or the goal changed.
        rough: Whether this is an episode of hard pushes.
    """

    def __init__(
        self,
        count: int,
        rng: np.random.Generator,
        behaviours: Sequence[Behaviour],
        weights: np.ndarray,
    ) -> None:
        self.rng, self.behaviours, self.weights = rng, behaviours, weights
        self.is_clip = np.array([not behaviour.steerable for behaviour in behaviours])
        self.is_plain = np.array([behaviour.plain for behaviour in behaviours])
        self.label, self.tick, self.since, self.left = np.zeros((4, count), int)
        self.goal = np.zeros((count, goals.SIZE))
        self.steered, self.rough = np.zeros((count, 3), bool), np.zeros(count, bool)

    def reset(self, robots: np.ndarray, rough: np.ndarray) -> None:
        self.rough[robots], self.label[robots], self.steered[robots] = rough, STAND, False
        self.tick[robots] = 0
        for index in robots:
            self._next(index)

    def advance(self) -> None:
        self.tick += 1
        self.since += 1
        self.left -= 1
        for index in np.flatnonzero(self.left <= 0).tolist():
            self._next(index)

    def _next(self, index: int) -> None:
        rng, was, rough = self.rng, self.label[index], int(self.rough[index])
        kind = rng.choice(list(KINDS), p=[shares[rough] for shares in KINDS.values()])
        steered = np.zeros(3, bool)
        if self.is_clip[was] and self.tick[index] >= self.behaviours[was].ticks:
            label, ticks = STAND, int(rng.integers(30, 90))
        elif kind == "clip":
            label = self._pick(self.is_clip)
            whole = self.behaviours[label].ticks
            ticks = whole if rng.random() < 0.8 else int(rng.integers(1, whole + 1))
        elif kind == "steered":
            again = self.steered[index].any() and rng.random() < 0.6
            label, steered = (was, self.steered[index].copy()) if again else self._pick_steering()
            ticks = int(rng.integers(25, 85))
        else:
            label = {"walk": WALK, "stand": STAND}.get(kind, self._pick(~self.is_clip))
            ticks = int(rng.integers(50, 160))
        self.goal[index] = self._goal(index, label, steered)
        if label != was or self.is_clip[label]:
            self.tick[index] = 0
        self.label[index], self.steered[index] = label, steered
        self.since[index], self.left[index] = 0, ticks * (1 + rough)

    def _pick(self, among: np.ndarray) -> int:
        chances = among * self.weights
        return int(self.rng.choice(len(chances), p=chances / chances.sum()))

    def _pick_steering(self) -> tuple[int, np.ndarray]:
        draw = self.rng.random()
        if draw < 0.66:
            label = WALK if draw < 0.55 else self._pick(self.is_plain)
            return label, np.array([True, False, False])
        if draw < 0.76:
            return self._pick(~self.is_plain & ~self.is_clip), np.array([True, False, False])
        posture = [[True, False], [False, True], [True, True]][
            self.rng.choice(3, p=[0.45, 0.4, 0.15])
        ]
        moving = self.rng.random() < 0.35
        still = STAND if self.rng.random() < 0.7 else self._pick(~self.is_clip)
        return WALK if moving else still, np.array([moving, *posture])

    def _goal(self, index: int, label: int, steered: np.ndarray) -> np.ndarray:
        rng, goal = self.rng, np.array([self.behaviours[label].goal or goals.goal()])
        if steered[VELOCITY]:
            goal[:, goals.VELOCITY] = goals.draw_velocity(rng, 1)
            if self.steered[index, VELOCITY] and rng.random() < 0.3:  # a small correction
                goal[:, goals.VELOCITY] += 0.75 * (self.goal[index] - goal)[:, goals.VELOCITY]
        if steered[HEIGHT]:
            goal[:, goals.HEIGHT] = goals.draw_height(rng, 1)
        if steered[ARMS]:
            goal[:, goals.ARMS] = goals.draw_arms(rng, 1)
        return goals.feasible(goal)[0]
