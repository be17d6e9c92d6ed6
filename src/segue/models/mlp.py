"""A residual MLP over the whole chunk: the cheapest network, and enough for short chunks."""

import math

import torch
from torch import Tensor, nn

from segue.core.spec import Spec
from segue.models.conditioning import ObservationEncoder, PrefixReader, feed_forward, modulated_norm

TIME = 32
"""The width of τ's embedding. A wide one would cost more to train than all the blocks."""


class ResidualMLP(nn.Module):
    """The chunk is one token, so `width` should exceed horizon × dim.

    A gate on τ passes x straight to the output, so the blocks need not carry the noise.
    """

    frequencies: Tensor
    prefix: PrefixReader

    def __init__(self, spec: Spec, width: int, depth: int) -> None:
        super().__init__()
        features = spec.horizon * spec.actions.dim
        self.observe = ObservationEncoder(spec, width)
        self.digest = feed_forward(width, width)
        periods = torch.logspace(-1, math.log10(4), TIME // 2)
        self.register_buffer("frequencies", 2 * math.pi / periods, persistent=False)
        self.time = nn.Sequential(nn.Linear(TIME, TIME), nn.SiLU())
        self.read = nn.Linear(features, width, bias=False)
        self.blocks = nn.ModuleList(feed_forward(width, width) for _ in range(depth))
        self.modulation = nn.Linear(TIME, 2 * width * (depth + 1))
        self.gate = nn.Linear(TIME, features)
        self.write = nn.Linear(width, features)
        for parameter in (*self.modulation.parameters(), *self.gate.parameters()):
            nn.init.zeros_(parameter)

    def encode(self, observation: dict[str, Tensor]) -> Tensor:
        seen = self.observe(observation)
        return seen + self.digest(seen)

    def forward(
        self, x: Tensor, tau: Tensor, context: Tensor, clean: Tensor | None = None
    ) -> Tensor:
        angles = tau[:, None] * self.frequencies
        time = self.time(torch.cat([angles.sin(), angles.cos()], -1))
        *each, last = self.modulation(time).chunk(len(self.blocks) + 1, -1)
        flat = x.flatten(1)
        h = self.read(flat) + context
        if clean is not None:
            h = h + self.prefix(x, clean)[:, 0]
        for block, modulation in zip(self.blocks, each, strict=True):
            h = h + block(modulated_norm(h, *modulation.chunk(2, -1)))
        output = self.write(modulated_norm(h, *last.chunk(2, -1))) + self.gate(time) * flat
        return output.reshape(x.shape)
