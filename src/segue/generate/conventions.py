"""Wrappers for models that take their time in another form than τ."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Model = Callable[..., Tensor]
"""`model(x, tau, observation)`. If it has `encode`, it gets `encode(observation)` instead."""


class Adapter(nn.Module):
    """A model under another convention. Its encoder is kept."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def encode(self, observation: Any) -> Any:
        return self.model.encode(observation) if hasattr(self.model, "encode") else observation


class ReversedTime(Adapter):
    """A flow model whose time runs from 1 (noise) to 0 (data), as in openpi and LeRobot."""

    def forward(self, x: Tensor, tau: Tensor, *context: Any) -> Tensor:
        return -self.model(x, 1 - tau, *context)


class IntegerTime(Adapter):
    """A diffusion model that takes its integer level, from `levels` − 1 (noise) down to 0."""

    def __init__(self, model: Model, levels: int = 100) -> None:
        super().__init__(model)
        self.levels = levels

    def forward(self, x: Tensor, tau: Tensor, *context: Any) -> Tensor:
        return self.model(x, ((1 - tau) * self.levels - 1).round().long(), *context)


class RowTime(Adapter):
    """A model for training-time RTC that takes a τ for each row: 1 where the row is clean."""

    def forward(self, x: Tensor, tau: Tensor, context: Any, clean: Tensor) -> Tensor:
        return self.model(x, torch.maximum(tau[:, None], clean[..., 0]), context)
