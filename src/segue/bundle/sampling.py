"""Requests as the arrays that a sampler takes. Eager and exported policies share all of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import ObservationError
from segue.core.observation import conform, leaves
from segue.core.policy import Prefix, Request
from segue.core.spec import Rows, Spec
from segue.core.stacked import Stacked

MODES = ("unguided", "exact", "identity", "pinned")
"""The last is training-time RTC: the model is handed the rows that will run during inference."""
OBSERVATION = "observation/"
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Batch:
    """Requests of one mode.

    Args:
        mode: One of `MODES`.
        observation: `(B, ...)` arrays, with floats as float32. Nested keys are joined by `/`.
        text: The strings of the observations, as one list for each key.
        controls: `noise` and, with a prefix, `plan` `(B, horizon, dim)` in robot units,
            `weights` `(B, horizon, 1)` and `beta` `(B, 1, 1)`. Pinned rows weigh 1, others 0.
    """

    mode: str
    observation: Arrays
    text: dict[str, list[str]]
    controls: Arrays

    def arrays(self) -> Arrays:
        """The controls and the observation, under the names that a graph's inputs have."""
        return self.controls | {OBSERVATION + key: each for key, each in self.observation.items()}

    def padded(self, size: int) -> "Batch":
        """With its last request repeated, up to `size`."""
        if (count := len(self.controls["noise"])) == size:
            return self
        rows = np.minimum(np.arange(size), count - 1)
        observation, controls = (
            {key: each[rows] for key, each in arrays.items()}
            for arrays in (self.observation, self.controls)
        )
        text = {key: [each[row] for row in rows] for key, each in self.text.items()}
        return Batch(self.mode, observation, text, controls)


class SampledPolicy(ABC):
    """A policy that turns seeded noise of `noise_shape` into a chunk."""

    spec: Spec
    noise_shape: tuple[int, ...]
    max_delay: int = 0
    """The most clean rows that the model was trained to continue."""

    @property
    def modes(self) -> tuple[str, ...]:
        return MODES if self.max_delay else MODES[:-1]

    def mode_of(self, request: Request | Stacked) -> str:
        """A delay that training never showed is met with guidance, which needs no training."""
        if (prefix := request.prefix) is None:
            return "unguided"
        if self.max_delay and prefix.delay <= self.max_delay:
            return "pinned"
        return "exact" if prefix.exact else "identity"

    @abstractmethod
    def run(self, batch: Batch) -> Rows:
        """Give `(B, horizon, dim)` actions in robot units."""

    def predict(self, request: Request) -> Rows:
        return self.run(self.pack([request]))[0]

    def predict_batch(self, requests: Sequence[Request]) -> Rows:
        """Give `(len(requests), horizon, dim)`. Each answer is the one that `predict` gives."""
        if isinstance(requests, Stacked):
            return self.run(self._pack_stacked(requests))
        chunks = np.empty((len(requests), self.spec.horizon, self.spec.actions.dim), np.float32)
        modes = [self.mode_of(request) for request in requests]
        for mode in dict.fromkeys(modes):
            members = [index for index, each in enumerate(modes) if each == mode]
            chunks[members] = self.run(self.pack([requests[index] for index in members]))
        return chunks

    def pack(self, requests: Sequence[Request]) -> Batch:
        """Check and stack requests that share a mode."""
        mode = self.mode_of(requests[0])
        controls = {"noise": np.array([request.noise(self.noise_shape) for request in requests])}
        if prefixes := [request.prefix for request in requests if request.prefix is not None]:
            plans, weights = zip(*(prefix.padded(self.spec) for prefix in prefixes), strict=True)
            controls |= _guidance(mode, prefixes, np.array(plans), np.array(weights))
        each = [dict(leaves(conform(request.observation, self.spec))) for request in requests]
        observation, text = {}, {}
        for key, first in each[0].items():
            if isinstance(first, str):
                text[key] = [one.get(key, "") for one in each]
            else:
                observation[key] = _stack(key, each)
        return Batch(mode, observation, text, controls)

    def _pack_stacked(self, requests: Stacked) -> Batch:
        mode, count = self.mode_of(requests), len(requests)
        controls = {"noise": requests.noise(self.noise_shape)}
        if prefix := requests.prefix:
            plans, weights = map(np.ascontiguousarray, prefix.padded(self.spec, (count,)))
            controls |= _guidance(mode, [prefix], plans, weights)
        observation, text = {}, {}
        for key, value in leaves(conform(requests.observation, self.spec, (count,))):
            if isinstance(value, str):
                text[key] = [value] * count
            else:
                observation[key] = _numbers(key, value)
        return Batch(mode, observation, text, controls)


def _guidance(
    mode: str, prefixes: Sequence[Prefix], plans: NDArray[Any], weights: NDArray[Any]
) -> Arrays:
    """`prefixes` are one for each plan, or one for all."""
    beta = np.empty((len(plans), 1, 1), np.float32)
    beta[:, 0, 0] = [prefix.beta for prefix in prefixes]
    if mode == "pinned":
        rows = [[min(prefix.delay, len(prefix.weights))] for prefix in prefixes]
        weights[...] = np.arange(weights.shape[1]) < rows
    return {"plan": plans, "weights": weights[..., None], "beta": beta}


def _stack(key: str, observations: Sequence[dict[str, Any]]) -> NDArray[Any]:
    try:
        array = np.array([observation[key] for observation in observations])
    except (KeyError, ValueError) as error:
        raise ObservationError(
            f"Observation {key!r} must be an array of the same shape in every request."
        ) from error
    return _numbers(key, array)


def _numbers(key: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind not in "biuf":
        raise ObservationError(f"Observation {key!r} must hold numbers, not {array.dtype}.")
    if array.dtype.kind == "f":
        array = array.astype(np.float32, copy=False)
        if not np.isfinite(array).all():
            raise ObservationError(f"Observation {key!r} is not finite: it holds NaN or infinity.")
    return array
