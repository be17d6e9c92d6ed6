"""The requests of episodes in lockstep, kept as whole arrays."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.observation import episode, snapshot
from segue.core.policy import Observation, Prefix, Request, derive_seed

MOST_REMEMBERED = 128
"""The most numbers in a noise that is worth keeping: a larger model dwarfs the cost of drawing."""


@dataclass(frozen=True, eq=False)
class Stacked(Sequence[Request]):
    """It reads as a list of requests, but a sampler takes its arrays as they are.

    `observation` and `prefix.actions` have a leading axis, with an entry for each of `seeds`.
    """

    observation: Observation
    tick: int
    seeds: Sequence[int]
    prefix: Prefix | None = None

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, index: Any) -> Any:
        return self._requests[index]

    def __iter__(self) -> Iterator[Request]:
        return iter(self._requests)

    def noise(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        """Each request's own. Every cell of a sweep has the same seeds, so it is drawn once."""
        draw = _remembered if math.prod(shape) <= MOST_REMEMBERED else _drawn
        joined = bytearray().join([draw(seed, shape) for seed in self.seeds])
        return np.frombuffer(joined, np.float32).reshape(len(self), *shape)

    @cached_property
    def _requests(self) -> list[Request]:
        prefix = self.prefix
        return [
            Request(
                episode(self.observation, index),
                self.tick,
                seed,
                prefix and dataclasses.replace(prefix, actions=prefix.actions[index]),
            )
            for index, seed in enumerate(self.seeds)
        ]


def redrawn(requests: Sequence[Request], samples: int) -> Sequence[Request]:
    """Each request `samples` times over, with new seeds and no prefix."""
    if isinstance(requests, Stacked):
        seeds = [derive_seed(seed, sample) for seed in requests.seeds for sample in range(samples)]
        repeated = episode(requests.observation, np.arange(len(requests)).repeat(samples))
        return Stacked(repeated, requests.tick, seeds)
    return [
        Request(snapshot(request.observation), request.tick, derive_seed(request.seed, sample))
        for request in requests
        for sample in range(samples)
    ]


def _drawn(seed: int, shape: tuple[int, ...]) -> bytes:
    return Request({}, seed=seed).noise(shape).tobytes()


_remembered = lru_cache(maxsize=2**15)(_drawn)
