"""The map between robot units and the space in which a model works."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from segue.core.checks import check_int
from segue.core.errors import ConfigError, ObservationError
from segue.core.spec import Spec


@dataclass(frozen=True)
class Scale:
    """model = (robot − mean) / std, along the last axis. One number stands for all."""

    mean: Sequence[float]
    std: Sequence[float]

    def __post_init__(self) -> None:
        mean, std = (np.array(each, float).ravel() for each in (self.mean, self.std))
        if not (np.isfinite(mean).all() and np.isfinite(std).all() and (std > 0).all()):
            raise ConfigError(f"A scale needs a finite mean and a std above zero, not {self}.")
        object.__setattr__(self, "mean", tuple(mean.tolist()))
        object.__setattr__(self, "std", tuple(std.tolist()))

    @classmethod
    def fit(cls, samples: ArrayLike) -> "Scale":
        """The moments of `(N, ..., size)` samples. A constant dimension is only centred."""
        array = np.asarray(samples, float)
        rows = array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
        std = rows.std(0)
        return cls(rows.mean(0).tolist(), np.where(std > 1e-6, std, 1).tolist())


@dataclass(frozen=True)
class Normalization:
    """The scales of a policy. Where actions are relative, `actions` scales the differences."""

    actions: Scale | None = None
    observations: Mapping[str, Scale] = field(default_factory=dict)


class Units:
    """Relative actions, normalisation and padding, in that order on the way into the model."""

    def __init__(
        self,
        spec: Spec,
        normalization: Normalization,
        relative_to: str | None,
        width: int,
        device: torch.device,
    ) -> None:
        def tensors(scale: Scale) -> list[Tensor]:
            return [torch.tensor(each, device=device) for each in (scale.mean, scale.std)]

        self.dim, self.width, self.relative_to = spec.actions.dim, width, relative_to
        check_int("pad_to", width, self.dim)
        if relative_to is not None and not spec.actions.is_position.any():
            raise ConfigError("relative_to needs actions of kind 'position', and there are none.")
        self.history = spec.history
        self.anchored = torch.tensor(spec.actions.is_position, dtype=torch.float32, device=device)
        self.actions = tensors(normalization.actions) if normalization.actions else None
        if self.actions and any(len(each) not in (1, self.dim) for each in self.actions):
            raise ConfigError(f"The actions' scale must have 1 or {self.dim} entries.")
        self.scales = {key: tensors(scale) for key, scale in normalization.observations.items()}

    def observe(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """The observation as the model sees it."""
        seen = dict(observation)
        for key, (mean, std) in self.scales.items():
            value, size = _need(observation, key), max(len(mean), len(std))
            if size > 1 and value.shape[1:][-1:] != (size,):
                raise ObservationError(
                    f"Observation {key!r} has shape {tuple(value.shape[1:])}, "
                    f"but its scale has {size} entries."
                )
            seen[key] = (value - mean) / std
        return seen

    def anchor(self, observation: Mapping[str, Any]) -> Tensor:
        """`(B, 1, dim)`: the newest state for position dimensions, and zero for the others."""
        state = _need(observation, str(self.relative_to))
        if state.ndim != 2 + (self.history > 1) or state.shape[-1] < self.dim:
            raise ObservationError(
                f"Actions are relative to {self.relative_to!r}, so each tick of it must start "
                f"with {self.dim} positions, but it has shape {tuple(state.shape[1:])}."
            )
        newest = state[:, -1:] if self.history > 1 else state[:, None]
        return newest[..., : self.dim] * self.anchored

    def to_model(self, actions: Tensor, observation: Mapping[str, Any]) -> Tensor:
        if self.relative_to is not None:
            actions = actions - self.anchor(observation)
        if self.actions:
            actions = (actions - self.actions[0]) / self.actions[1]
        return self._padded(actions)

    def to_robot(self, x: Tensor, observation: Mapping[str, Any]) -> Tensor:
        actions = x[..., : self.dim]
        if self.actions:
            actions = actions * self.actions[1] + self.actions[0]
        return actions if self.relative_to is None else actions + self.anchor(observation)

    def spread(self, weights: Tensor) -> Tensor:
        """Row weights `(B, horizon, 1)` over the model's dimensions. Padding gets none."""
        return self._padded(weights.expand(-1, -1, self.dim))

    def _padded(self, rows: Tensor) -> Tensor:
        return functional.pad(rows, (0, self.width - self.dim)) if self.width > self.dim else rows


def _need(observation: Mapping[str, Any], key: str) -> Tensor:
    if key not in observation:
        raise ObservationError(
            f"The policy needs the observation {key!r}, but got only {list(observation)}."
        )
    return observation[key]
