"""A policy made slower on purpose, for experiments on the wall clock."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence

from segue.core.checks import check_positive
from segue.core.policy import Policy, Request, name_of, predict_all
from segue.core.spec import Rows


class Slowed:
    """Answers like `policy`, but later.

    Args:
        extra_s: Added to every answer.
        delay_ticks: Hold each answer back so that it is merged this many ticks after its request.
        hz: Run the control loop at this rate instead of the policy's own.
    """

    def __init__(
        self, policy: Policy, extra_s: float = 0, delay_ticks: int = 0, hz: float | None = None
    ) -> None:
        check_positive("extra_delay_s", extra_s, or_zero=True)
        self.spec = policy.spec if hz is None else dataclasses.replace(policy.spec, hz=hz)
        self.name = name_of(policy)
        self.fingerprint = getattr(policy, "fingerprint", "")
        self.reflex = getattr(policy, "reflex", None)
        self.timing: Mapping[str, float] = {}
        self._policy, self.extra_s = policy, extra_s
        # Half a tick early, so that jitter either way leaves the count of ticks alone.
        self._least_s = (delay_ticks - 0.5) / self.spec.hz

    def predict(self, request: Request) -> Rows:
        return self._late(lambda: self._policy.predict(request))

    def predict_batch(self, requests: Sequence[Request]) -> Rows:
        return self._late(lambda: predict_all(self._policy, requests))

    def _late(self, predict: Callable[[], Rows]) -> Rows:
        start_s = time.monotonic()
        answer = predict()
        spent_s = time.monotonic() - start_s
        wait_s = max(0.0, self._least_s - spent_s) + self.extra_s
        time.sleep(wait_s)
        timing = getattr(self._policy, "timing", {})
        self.timing = {"inference": spent_s * 1e3, **timing, "injected": wait_s * 1e3}
        return answer
