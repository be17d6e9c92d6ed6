"""What a reflex sees. Training and the robot both build its input here."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import ConfigError
from segue.core.observation import leaves
from segue.core.policy import Observation
from segue.core.spec import Rows, Spec

Floats = NDArray[np.float32]

AHEAD = (0, 1, 2, 4, 8, 16)


def prompt_code(observation: Observation) -> int:
    """The prompt, or its absence, in 24 bits: a float32 holds that, and the words stay out."""
    return zlib.crc32(str(observation.get("prompt", "")).encode(errors="replace")) >> 8


@dataclass(frozen=True)
class View:
    """The newest low-dimensional observations, some rows of the plan, and the plan's age.

    Args:
        sizes: The count of numbers in each observation that is read.
        history: The ticks of them.
        rows: The rows of the plan, with 0 for this tick. Past its end, the last one is repeated.
    """

    sizes: dict[str, int]
    history: int
    rows: tuple[int, ...]

    @classmethod
    def of(cls, spec: Spec) -> "View":
        features = sorted((spec.observations or {}).items())
        sizes = {key: math.prod(each.shape) for key, each in features if not each.image}
        if not sizes:
            raise ConfigError(
                "A reflex reads the observations that are not images, and this policy declares "
                "none. List them in Spec(observations=...)."
            )
        return cls(sizes, spec.history, tuple(row for row in AHEAD if row < spec.horizon))

    @property
    def memory(self) -> int:
        """How many ticks `inputs` is given."""
        return self.history

    def width(self, dim: int) -> int:
        return self.history * sum(self.sizes.values()) + len(self.rows) * dim + 1

    def sense(self, observation: Observation, batch: tuple[int, ...]) -> Floats:
        """A flat copy of one tick's numbers."""
        if not self.sizes.keys() <= observation.keys():
            observation = dict(leaves(observation))
        parts = [np.asarray(observation[key]).reshape(*batch, n) for key, n in self.sizes.items()]
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def inputs(self, sensed: Sequence[Floats], plan: Rows, age: int) -> Floats:
        """`sensed` is the last `memory` ticks, oldest first. Row 0 of `plan` is for this tick."""
        batch = plan.shape[:-2]
        ahead = plan.take(self.rows, axis=-2, mode="clip").reshape(*batch, -1)
        ages = np.empty((*batch, 1))
        ages.fill(age)
        return np.concatenate([*sensed, ahead, ages], axis=-1, dtype=np.float32)

    def correction(self, output: Rows, planned: Rows) -> Rows:
        """What the network's `output` adds to the `planned` action."""
        return output
