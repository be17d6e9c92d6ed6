"""A 1-D U-Net along the horizon with FiLM conditioning, as in Diffusion Policy."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from segue.core.spec import Spec
from segue.models.conditioning import Conditioned


def convolution(before: int, after: int) -> nn.Module:
    return nn.Sequential(nn.Conv1d(before, after, 5, padding=2), nn.GroupNorm(4, after), nn.Mish())


class FiLMBlock(nn.Module):
    """Two convolutions around a scale and shift from the condition, plus a shortcut."""

    def __init__(self, before: int, after: int, condition: int) -> None:
        super().__init__()
        self.first, self.second = convolution(before, after), convolution(after, after)
        self.film = nn.Linear(condition, 2 * after)
        self.shortcut = nn.Conv1d(before, after, 1) if before != after else nn.Identity()

    def forward(self, h: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.film(condition)[..., None].chunk(2, 1)
        return self.second(self.first(h) * (1 + scale) + shift) + self.shortcut(h)


class UNet(Conditioned):
    """`depth` levels, each with half the rows and twice the channels of the one above."""

    def __init__(self, spec: Spec, width: int, depth: int) -> None:
        super().__init__(spec, width)
        sizes = [width << level for level in range(depth)]
        rising = sizes[-2::-1]
        self.down = nn.ModuleList(
            FiLMBlock(*pair, 2 * width) for pair in pairwise([spec.actions.dim, *sizes])
        )
        self.halve = nn.ModuleList(nn.Conv1d(size, size, 3, 2, 1) for size in sizes[:-1])
        self.stretch = nn.ModuleList(nn.ConvTranspose1d(2 * size, size, 4, 2, 1) for size in rising)
        self.up = nn.ModuleList(FiLMBlock(2 * size, size, 2 * width) for size in rising)
        self.write = nn.Conv1d(width, spec.actions.dim, 1)

    def forward(
        self, x: Tensor, tau: Tensor, context: Tensor, clean: Tensor | None = None
    ) -> Tensor:
        condition = torch.cat([self.embed(tau), functional.silu(context)], 1)
        h, skips = self.down[0](x.mT, condition), []
        if clean is not None:
            h = h + self.prefix(x, clean).mT
        for halve, block in zip(self.halve, list(self.down)[1:], strict=True):
            skips.append(h)
            h = block(halve(h), condition)
        for stretch, block, skip in zip(self.stretch, self.up, reversed(skips), strict=True):
            h = block(torch.cat([stretch(h)[..., : skip.shape[-1]], skip], 1), condition)
        return self.write(h).mT
