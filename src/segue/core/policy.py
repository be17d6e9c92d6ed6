"""A policy, and the request that carries all it needs to answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from segue.core.checks import check_positive
from segue.core.errors import ConfigError, PolicyError
from segue.core.spec import Rows, Spec

Observation = Mapping[str, Any]
"""Arrays by name, and perhaps a `prompt` string."""


@dataclass(frozen=True, eq=False)
class Prefix:
    """The unexecuted plan that a new chunk should continue.

    Args:
        actions: `(P, dim)` in robot units, with row 0 for the request's tick.
        weights: `(P,)`, how strongly each row pulls.
        delay: The ticks that the answer is expected to take.
        beta: The cap on the guidance weight.
        exact: False takes the Jacobian as the identity.
    """

    actions: Rows
    weights: NDArray[Any]
    delay: int
    beta: float = 5.0
    exact: bool = True

    def padded(
        self, spec: Spec, batch: tuple[int, ...] = ()
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Check against `spec`, and give `(horizon, dim)` actions and `(horizon,)` weights.

        Rows past the plan have zero weight, so nothing pulls them.
        """
        actions, weights = np.asarray(self.actions), np.asarray(self.weights)
        rows, dim = weights.size, spec.actions.dim
        if weights.ndim != 1 or actions.shape != (*batch, rows, dim) or rows > spec.horizon:
            raise ConfigError(
                f"A prefix needs actions (P, {dim}) and weights (P,) with P at most "
                f"{spec.horizon}, not {actions.shape} and {weights.shape}."
            )
        check_positive("beta", self.beta, or_zero=True)
        full = np.zeros((*batch, spec.horizon, dim + 1), np.float32)
        full[..., :rows, :dim], full[..., :rows, dim] = actions, weights
        if not np.isfinite(full).all():
            raise ConfigError("The prefix holds a non-finite action or weight.")
        return full[..., :dim], full[..., dim]


@dataclass(frozen=True, eq=False)
class Request:
    """One question to a policy. Row `i` of the answer is for tick `tick + i`."""

    observation: Observation
    tick: int = 0
    seed: int = 0
    prefix: Prefix | None = None

    def noise(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        """The starting noise, which is the same on every back end."""
        return np.random.default_rng(self.seed).standard_normal(shape, dtype=np.float32)


@runtime_checkable
class Policy(Protocol):
    """Anything with a `spec` and a stateless `predict`.

    It may also have `predict_batch(requests)`, which gives `(len(requests), horizon, dim)`; a
    `name`; `close()`; `timing`, the milliseconds that its last call spent by phase (`encode`,
    `network`, `queue`, `inference`); a `fingerprint` (a hash of its weights); a `reflex`; and, if
    it was trained on clean prefixes, the `max_delay` up to which it ignores their weights.
    """

    @property
    def spec(self) -> Spec: ...

    def predict(self, request: Request) -> Rows:
        """Give `(horizon, dim)` actions in robot units."""


def check_policy(candidate: Any) -> Policy:
    if not (isinstance(getattr(candidate, "spec", None), Spec) and hasattr(candidate, "predict")):
        raise ConfigError(f"A policy needs a segue.Spec as .spec, and .predict; got {candidate!r}.")
    return candidate


def derive_seed(seed: int, index: int) -> int:
    """The `index`th seed of a run. It fits 32 bits, which every random library accepts."""
    return (seed * 0x9E3779B1 + (index + 1) * 0x85EBCA77) % 2**32


def name_of(policy: object) -> str:
    return str(getattr(policy, "name", type(policy).__name__))


def predict_all(policy: Policy, requests: Sequence[Request]) -> NDArray[np.float64]:
    """Answer `requests` as `(len(requests), horizon, dim)`, in one batch where the policy can."""
    if len(requests) > 1 and hasattr(policy, "predict_batch"):
        answers = policy.predict_batch(requests)
    else:
        # Copied one by one, since a policy may answer from a buffer that it reuses.
        answers = [np.array(policy.predict(request)) for request in requests]
    chunks = np.array(answers, float)
    shape = (policy.spec.horizon, policy.spec.actions.dim)
    if chunks.shape != (len(requests), *shape):
        raise PolicyError(
            f"{name_of(policy)!r} answered {len(requests)} request(s) with shape "
            f"{chunks.shape[1:] if len(requests) == 1 else chunks.shape}, but its spec promises "
            f"(horizon, dim) = {shape} for each."
        )
    return chunks
