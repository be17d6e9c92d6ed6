"""Making the vision-language prefix cheaper, without changing its result."""

import torch
from torch import Tensor, nn
from torch.nn import functional

Prefix = tuple[Tensor, Tensor, Tensor]
"""Embeddings, which of them are real, and where each block of attention starts."""


def present(images: list[Tensor], masks: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Leave out the blank images that stand for absent cameras. Nothing attends to them."""
    kept = [index for index, mask in enumerate(masks) if mask.any()]
    return [images[index] for index in kept], [masks[index] for index in kept]


def without_padding(prefix: Prefix) -> Prefix:
    """Leave out the tokens that are padding in every request. They take no position either.

    A GPU keeps them: each new length would need a new CUDA graph, in mid-run.
    """
    embeddings, real, blocks = prefix
    if embeddings.is_cuda:
        return prefix
    kept = torch.where(real.any(0))[0]
    return embeddings[:, kept], real[:, kept], blocks[:, kept]


def use_onednn(prefix: nn.Module) -> None:
    """Take float32 products on an x86 CPU from MKL, which runs at half speed on AMD's."""
    if torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
        for layer in prefix.modules():
            if type(layer) is nn.Linear and layer.weight.type() == "torch.FloatTensor":
                layer.__class__ = _OneDnnLinear


class _OneDnnLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return super().forward(x)
        return functional.linear(x.to_mkldnn(), self.weight, self.bias).to_dense()
