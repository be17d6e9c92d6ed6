from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from segue.core.checks import check_int, check_positive
from segue.core.delay import DelayEstimate
from segue.core.errors import ConfigError
from segue.core.policy import Policy, Prefix, name_of
from segue.core.spec import Rows, Spec
from segue.strategies.base import Strategy

Mask = Literal["exp", "linear", "hard"]


def mask_weights(
    rows: int, delay: int, mask: Mask = "exp", reach: int | None = None
) -> NDArray[np.float64]:
    """How strongly each of the plan's `rows` pulls the new chunk.

    The first d rows weigh 1. With P = min(rows, d + reach) and c = (P − i) / (P − d + 1), row i up
    to P weighs c·(eᶜ − 1)/(e − 1) (exp), c (linear) or 0 (hard). Later rows are free.
    """
    delay = min(delay, rows)
    end = rows if reach is None else min(rows, delay + reach)
    c = np.clip((end - np.arange(rows)) / (end - delay + 1), 0, 1)
    weights = {"exp": c * np.expm1(c) / (np.e - 1), "linear": c, "hard": 0 * c}[mask]
    weights[:delay] = 1
    return weights


@dataclass(frozen=True)
class RTC(Strategy):
    """Real-Time Chunking: the policy inpaints each chunk so that it continues the plan.

    Args:
        mask: How the pull falls off past the rows that will run during inference.
        reach: The most rows that it falls off over. `mask="exp", reach=None` is the paper's, but a
            long pull makes a policy slow to react.
        beta: The cap on the guidance weight.
        exact: False takes the Jacobian as the identity, which saves the backward pass.
        window: The delay estimate is the largest of this many recent delays.
        initial_delay: The estimate until a delay has been seen. By default, `every`.
    """

    mask: Mask = "exp"
    reach: int | None = 4
    beta: float = 5.0
    exact: bool = True
    window: int = 10
    initial_delay: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mask not in get_args(Mask):
            raise ConfigError(f"mask must be one of {get_args(Mask)}, not {self.mask!r}.")
        check_positive("beta", self.beta)
        check_int("window", self.window)
        for name in ("reach", "initial_delay"):
            if (value := getattr(self, name)) is not None:
                check_int(name, value, least=0)

    def check(self, policy: Policy) -> None:
        super().check(policy)
        if not policy.spec.inpaints:
            raise ConfigError(
                f"RTC needs a policy that can inpaint, and {name_of(policy)!r} cannot. "
                "Use Blend or Ensemble."
            )

    def delay_estimate(self, spec: Spec) -> DelayEstimate:
        initial = self.interval(spec) if self.initial_delay is None else self.initial_delay
        return DelayEstimate(initial, self.window)

    def prefix(self, plan: Rows, delay: int) -> Prefix:
        weights = mask_weights(plan.shape[-2], delay, self.mask, self.reach)
        return Prefix(plan, weights, delay, self.beta, self.exact)
