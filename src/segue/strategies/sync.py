from dataclasses import dataclass, replace
from typing import ClassVar

from segue.core.spec import ActionSpace, Rows, Spec
from segue.strategies.base import Strategy


@dataclass(frozen=True)
class Sync(Strategy):
    """Run `every` rows (by default, all), then ask and wait. A chunk always starts at row 0.

    Args:
        block: Wait inside `step`, so that a stepped simulator stands still. False emits holds
            instead, as a real robot needs.
    """

    block: bool = True

    overlaps: ClassVar[bool] = False

    @property
    def blocks(self) -> bool:
        return self.block

    def interval(self, spec: Spec) -> int:
        return self.every or spec.horizon

    def merge(self, old: Rows, new: Rows, space: ActionSpace) -> Rows:
        return new[..., : self.every, :]


def never_blocking(strategy: Strategy) -> Strategy:
    """For a world that moves on while the policy thinks: a real robot, or the virtual clock."""
    return replace(strategy, block=False) if isinstance(strategy, Sync) else strategy
