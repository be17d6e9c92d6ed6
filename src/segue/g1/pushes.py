"""Random shoves for training."""

import numpy as np


class Pushes:
    """Each robot in turn waits, is pushed horizontally for up to half a second, and waits again.

    Args:
        force: The weakest and the strongest push, in newtons. The middle is the likeliest.
        wait: The fewest and the most ticks before each push.
    """

    LONGEST = 25

    def __init__(
        self,
        count: int,
        rng: np.random.Generator,
        force: tuple[float, float],
        wait: tuple[int, int],
    ) -> None:
        self.rng, self.force, self.wait = rng, force, wait
        self.scale = np.ones(count)  # a factor on each robot's pushes
        self.vector = np.zeros((count, 3))  # of the present or the next push
        self.starts_in, self.length, self.ended = np.zeros((3, count), int)

    def reset(self, robots: np.ndarray) -> None:
        self._plan(robots)
        self.ended[robots] = 1000

    def step(self) -> np.ndarray:
        """(count, 3): this tick's forces."""
        acting = (self.starts_in <= 0) & (self.scale > 0)
        force = self.vector * acting[:, None]
        self.starts_in -= 1
        self.ended = np.where(acting, 0, self.ended + 1)
        if (over := np.flatnonzero(self.starts_in <= -self.length)).size:
            self._plan(over)
        return force

    def _plan(self, robots: np.ndarray) -> None:
        count, rng = len(robots), self.rng
        size = np.interp(rng.beta(2, 1.6, count), [0, 1], self.force) * self.scale[robots]
        angle = rng.uniform(0, 2 * np.pi, count)
        self.vector[robots, :2] = size[:, None] * np.c_[np.cos(angle), np.sin(angle)]
        self.starts_in[robots] = rng.integers(*self.wait, count)
        short = rng.integers(3, self.LONGEST, count)
        self.length[robots] = np.where(rng.random(count) < 0.8, self.LONGEST, short)
