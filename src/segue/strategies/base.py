"""What a strategy decides: when to ask, what to ask, and how to use the answer."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from segue.core.checks import check_flags, check_int
from segue.core.delay import DelayEstimate
from segue.core.errors import ConfigError
from segue.core.policy import Policy, Prefix, Request, name_of, predict_all
from segue.core.spec import ActionSpace, Rows, Spec


@dataclass(frozen=True)
class Strategy:
    """The base of all strategies. As it stands, each new chunk replaces the plan.

    A strategy keeps no state, and its arrays may have leading batch axes. Most override `merge`
    alone.

    Args:
        every: The least number of ticks between requests. By default, a third of the horizon.
        reflex: Let the policy's reflex correct the planned action on every tick.
    """

    every: int | None = None
    reflex: bool = field(default=False, kw_only=True)

    overlaps: ClassVar[bool] = True
    """Whether it asks while a plan runs, and skips the rows whose ticks have passed."""

    def __post_init__(self) -> None:
        if self.every is not None:
            check_int("every", self.every)
        if not isinstance(self.reflex, bool):
            raise ConfigError(
                f"reflex must be True or False, not a {type(self.reflex).__name__}. To give a "
                "policy a reflex from a file, use segue.load(source, reflex=path)."
            )
        check_flags(self)

    @property
    def blocks(self) -> bool:
        """Whether `step` waits for a chunk when the plan is empty."""
        return False

    def interval(self, spec: Spec) -> int:
        """`every`, or its default for this policy."""
        return self.every or max(1, spec.horizon // 3)

    def settings(self, spec: Spec) -> dict[str, Any]:
        settings = {**dataclasses.asdict(self), "every": self.interval(spec)}
        return {key: value for key, value in settings.items() if key != "reflex" or value}

    def check(self, policy: Policy) -> None:
        """Raise `ConfigError` if this strategy cannot run `policy`."""
        if self.interval(policy.spec) > policy.spec.horizon:
            raise ConfigError(
                f"every={self.every} is more than the horizon of {policy.spec.horizon}, so the "
                "plan would run out first. Lower it."
            )
        if self.reflex and getattr(policy, "reflex", None) is None:
            raise ConfigError(
                f"{name_of(policy)!r} has no reflex. Make one with segue distil, or leave out "
                "+reflex."
            )

    def delay_estimate(self, spec: Spec) -> DelayEstimate:
        return DelayEstimate(self.interval(spec))

    def prefix(self, plan: Rows, delay: int) -> Prefix | None:
        """What the next request should say about the unexecuted `plan`, which is not empty."""
        return None

    def predict(self, policy: Policy, requests: Sequence[Request]) -> Rows:
        """Get one chunk per request. This alone runs off the control thread."""
        return predict_all(policy, requests)

    def combine(self, old: Rows, chunks: Sequence[Rows], space: ActionSpace) -> Rows:
        """Make the new plan from the old one and all chunks that cover this tick, oldest first."""
        return self.merge(old, chunks[-1], space)

    def merge(self, old: Rows, new: Rows, space: ActionSpace) -> Rows:
        """Make the new plan. Row 0 of both is for this tick, and `old` may be empty."""
        return new

    def fade(self, overlap: int) -> NDArray[np.float64]:
        """The new chunk's share of each row that `merge` mixes. Traces record it."""
        return np.empty(0)
