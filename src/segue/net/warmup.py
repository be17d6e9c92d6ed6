"""Running a policy before any robot waits on it."""

import hashlib
import logging
import time
from dataclasses import replace
from typing import Any

import numpy as np

from segue.core.errors import PolicyError
from segue.core.policy import Observation, Policy, Prefix, Request, name_of, predict_all
from segue.net.protocol import Hello
from segue.reflex import reflex_of

log = logging.getLogger(__name__)
_BATCHES_S = 10.0  # a model that is slower than this to warm up would spend minutes on batches


def example_observation(policy: Policy) -> Observation | None:
    """The policy's own `example_observation`, or else one made from what its spec declares.

    Its images are mild noise, which compresses about as well as a real camera's.
    """
    spec = policy.spec
    if (example := getattr(policy, "example_observation", None)) or spec.observations is None:
        return example
    lead, rng = (spec.history,) * (spec.history > 1), np.random.default_rng(0)
    observation: dict[str, Any] = {"prompt": "wait"}
    for key, feature in spec.observations.items():
        shape = (*lead, *feature.shape)
        observation[key] = (
            rng.integers(124, 132, shape, np.uint8) if feature.image else np.zeros(shape, "f4")
        )
    return observation


def warm_up(policy: Policy, source: str, max_batch: int) -> Hello:
    """Take each path that a request can take, and give the metadata that names this policy."""
    example, name, probe = example_observation(policy), name_of(policy), None
    try:
        probe = _exercise(policy, Request(example or {}), max_batch)
    except (Exception, SystemExit) as error:  # the policy is the user's code
        if example is not None:
            raise PolicyError(f"{name!r} failed while warming up: {error!r}") from error
        log.warning(
            "%r is not warmed up, so its first answer may be slow: on an empty observation it "
            "raised %r. Declare Spec.observations, or give it an example_observation.",
            *(name, error),
        )
    fingerprint = str(getattr(policy, "fingerprint", (name, source)))  # hashed: it may hold a path
    digest = hashlib.sha256(fingerprint.encode()).hexdigest()
    weights = str(getattr(policy, "fingerprint", ""))
    reflex = reflex_of(policy).encode() if getattr(policy, "reflex", None) else b""
    pins = int(getattr(policy, "max_delay", None) or 0)
    return Hello(name, policy.spec, digest, probe, weights=weights, reflex=reflex, max_delay=pins)


def _exercise(policy: Policy, plain: Request, max_batch: int) -> list[float] | None:
    until = time.monotonic() + _BATCHES_S
    first, again = (predict_all(policy, [plain])[0] for _ in range(2))
    requests = [plain]
    if policy.spec.inpaints:
        prefix = Prefix(np.nan_to_num(first[:1]), np.ones(1), delay=1)
        requests.append(replace(plain, prefix=prefix))
        predict_all(policy, requests[1:])
    for size in (2, 4, 8, 16, 32):
        if size > max_batch or time.monotonic() > until:
            break
        for request in requests:
            predict_all(policy, [request] * size)
    # Any two policies of position targets start alike, from where the robot is.
    ends = first[[0, -1]].ravel()
    return ends.tolist() if np.isfinite(first).all() and (first == again).all() else None
