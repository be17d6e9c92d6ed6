"""The inpainting guidance of Real-Time Chunking, for any process x = a·x₀ + b·ε.

    g = (∂x̂/∂x)ᵀ · [W ⊙ (Y − x̂)]        w = min(β, (a² + b²) / (a·b))

A flow has a = τ and b = 1 − τ, and adds w·g to its velocity. DDIM has a² + b² = 1, and takes
a·w·g from its noise. In both, x̂ moves by b·w·g.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from segue.core.errors import ConfigError

Denoiser = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From x to x̂, and one more tensor that the sampler needs from the same pass."""


class Guidance(NamedTuple):
    """A plan to continue, in the model's space.

    Args:
        target: Y, `(B, horizon, width)`.
        weights: W, which broadcasts to Y.
        beta: β, `(B, 1, 1)`.
        exact: False takes the Jacobian as the identity, and needs no backward pass.
    """

    target: Tensor
    weights: Tensor
    beta: Tensor
    exact: bool = True

    def pull(self, denoise: Denoiser, x: Tensor, a: float, b: float) -> tuple[Tensor, ...]:
        """Give the two results of `denoise(x)`, and w·g."""
        with torch.set_grad_enabled(self.exact):
            x = x.detach().requires_grad_(self.exact)
            clean, other = denoise(x)
            pull = self.weights * (self.target - clean.detach())
            if self.exact:
                pull = _gradient((clean * pull).sum(), x)
        gain = self.beta.clamp(max=(a * a + b * b) / (a * b) if a * b else math.inf)
        return clean.detach(), other.detach(), gain * pull


def _gradient(scalar: Tensor, x: Tensor) -> Tensor:
    """Giving autograd a vector instead would import SymPy, for a second, in mid-run."""
    gradient = (
        torch.autograd.grad(scalar, x, allow_unused=True)[0] if scalar.requires_grad else None
    )
    if gradient is None:
        raise ConfigError(
            "Exact guidance needs the gradient of the model's output with respect to x, and there "
            "is none. Remove torch.no_grad() or detach() from the model, or use RTC(exact=False)."
        )
    return gradient
