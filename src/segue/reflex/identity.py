"""Telling the policy that a reflex was made for from any other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from segue.core.policy import Policy, Request, name_of, predict_all
from segue.core.spec import Rows

TOLERANCE = 0.01
"""Of the chunk's size. It allows for the rounding of another processor."""


@dataclass(frozen=True)
class Identity:
    """The fingerprint of its weights, else its answer to a fixed request, else only its name."""

    name: str
    fingerprint: str = ""
    probe: tuple[float, ...] = ()

    @classmethod
    def of(cls, policy: Policy) -> "Identity":
        if fingerprint := getattr(policy, "fingerprint", ""):
            return cls(name_of(policy), str(fingerprint))
        first, again = _probe(policy), _probe(policy)
        repeats = np.isfinite(first).all() and (first == again).all()
        return cls(name_of(policy), probe=tuple(first.tolist()) if repeats else ())

    def matches(self, policy: Policy) -> bool:
        if self.fingerprint:
            return self.fingerprint == str(getattr(policy, "fingerprint", ""))
        if not self.probe:
            return self.name == name_of(policy)
        answer, slack = _probe(policy), TOLERANCE * np.abs(self.probe).max()
        return len(answer) == len(self.probe) and np.allclose(answer, self.probe, 0, slack)


def _probe(policy: Policy) -> Rows:
    spec = policy.spec
    observation: dict[str, Any] = {"prompt": "wait"}
    for key, feature in (spec.observations or {}).items():
        shape = (spec.history,) * (spec.history > 1) + tuple(feature.shape)
        observation[key] = np.ones(shape, np.uint8 if feature.image else np.float32)
    return predict_all(policy, [Request(observation)]).ravel()
