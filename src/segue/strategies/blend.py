from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segue.core.checks import check_int
from segue.core.spec import ActionSpace, Rows
from segue.strategies.base import Strategy


@dataclass(frozen=True)
class Blend(Strategy):
    """Cross-fade from the old plan to the new one.

    Over the first O rows that both cover, at most `steps`, row i is (1 − α)·old + α·new with
    α = (i + 1) / O. Discrete dimensions switch at α ≥ ½.
    """

    steps: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("steps", self.steps, least=0)

    def fade(self, overlap: int) -> NDArray[np.float64]:
        rows = min(overlap, self.steps)
        return np.arange(1, rows + 1) / rows

    def merge(self, old: Rows, new: Rows, space: ActionSpace) -> Rows:
        alpha = self.fade(min(old.shape[-2], new.shape[-2]))[:, None]
        alpha = np.where(space.is_discrete, alpha >= 0.5, alpha)
        rows = len(alpha)
        mixed = (1 - alpha) * old[..., :rows, :] + alpha * new[..., :rows, :]
        return np.concatenate([mixed, new[..., rows:, :]], axis=-2)
