"""A transformer over the rows of the chunk, conditioned as in DiT."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from segue.core.spec import Spec
from segue.models.conditioning import Stack, feed_forward


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.head_size = math.gcd(width, 64 if width >= 512 else 32)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, h: Tensor) -> Tensor:
        q, k, v = self.qkv(h).unflatten(-1, (3, -1, self.head_size)).permute(2, 0, 3, 1, 4)
        return self.out(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class Transformer(Stack):
    """One token per row, with a learned position."""

    def __init__(self, spec: Spec, width: int, depth: int) -> None:
        branches: list[nn.Module] = []
        for _ in range(depth):
            branches += [SelfAttention(width), feed_forward(width, 4 * width)]
        super().__init__(spec, width, spec.actions.dim, branches)
        self.position = nn.Parameter(0.5 * torch.randn(spec.horizon, width))

    def forward(
        self, x: Tensor, tau: Tensor, context: Tensor, clean: Tensor | None = None
    ) -> Tensor:
        return self.through(x, tau, context[:, None] + self.position, clean)
