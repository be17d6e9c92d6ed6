from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segue.core.checks import check_int
from segue.core.policy import Policy, Prefix, Request, predict_all
from segue.core.spec import Rows
from segue.core.stacked import redrawn
from segue.strategies.base import Strategy
from segue.strategies.rtc import mask_weights


@dataclass(frozen=True)
class BID(Strategy):
    """Bidirectional decoding's backward half: of several samples, keep the nearest to the plan.

    The distance is Σ Wᵢ·‖aᵢ − Yᵢ‖ under RTC's exponential mask. The policy never sees the plan, so
    it need not inpaint.
    """

    samples: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("samples", self.samples)

    def prefix(self, plan: Rows, delay: int) -> Prefix:
        return Prefix(plan, mask_weights(plan.shape[-2], delay), delay)

    def predict(self, policy: Policy, requests: Sequence[Request]) -> Rows:
        prefixes = [request.prefix for request in requests if request.prefix]
        if not prefixes:
            return predict_all(policy, requests)
        chunks = predict_all(policy, redrawn(requests, self.samples))
        chunks = chunks.reshape(len(requests), self.samples, *chunks.shape[1:])
        plans, weights = np.stack([prefix.actions for prefix in prefixes]), prefixes[0].weights
        with np.errstate(invalid="ignore", over="ignore"):
            distance = (
                np.linalg.norm(chunks[:, :, : len(weights)] - plans[:, None], axis=-1) @ weights
            )
        distance[~np.isfinite(chunks).all(axis=(2, 3))] = np.inf
        return chunks[np.arange(len(requests)), distance.argmin(axis=1)]
