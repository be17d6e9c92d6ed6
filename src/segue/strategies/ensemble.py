from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segue.core.checks import check_positive
from segue.core.spec import ActionSpace, Rows
from segue.strategies.base import Strategy


@dataclass(frozen=True)
class Ensemble(Strategy):
    """ACT's temporal ensembling: average every chunk that covers a tick.

    The weights are exp(−decay·i), with i = 0 for the oldest of them. Discrete dimensions follow the
    newest chunk.
    """

    decay: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("decay", self.decay, or_zero=True)

    def combine(self, old: Rows, chunks: Sequence[Rows], space: ActionSpace) -> Rows:
        newest = chunks[-1]
        total, weights = np.zeros_like(newest), np.zeros((newest.shape[-2], 1))
        next_weight = np.ones_like(weights)
        for chunk in chunks:
            rows = min(chunk.shape[-2], len(weights))
            total[..., :rows, :] += next_weight[:rows] * chunk[..., :rows, :]
            weights[:rows] += next_weight[:rows]
            next_weight[:rows] *= np.exp(-self.decay)
        return np.where(space.is_discrete, newest, total / weights)
