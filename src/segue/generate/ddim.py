"""The DDIM step for x = a·x₀ + b·ε, with a² + b² = 1.

Each a and b is a float, or a tensor that broadcasts to x, so every position may have its own level.
"""

import math
from typing import Any

import torch
from torch import Tensor

Level = tuple[Any, Any]
"""(a, b). A clean sample is at (1, 0)."""


def cosine_schedule(levels: int) -> Tensor:
    """ᾱ = a² at each level, from the cleanest to the noisiest (Nichol and Dhariwal, 2021)."""
    time = torch.linspace(0, 1, levels + 1, dtype=torch.float64)
    curve = torch.cos((time + 0.008) / 1.008 * math.pi / 2) ** 2
    return (curve[1:] / curve[:-1]).clamp(min=0.001).cumprod(0)


def noise_of(x: Tensor, clean: Tensor, level: Level) -> Tensor:
    """ε = (x − a·x̂) / b, for b above zero."""
    return (x - level[0] * clean) / level[1]


def ddim_step(
    clean: Tensor,
    noise: Tensor,
    level: Level,
    to: Level,
    eta: float = 0.0,
    fresh: Tensor | None = None,
) -> Tensor:
    """Move from `level` to the cleaner level `to`, given the estimates x̂ and ε.

        x′ = a′·x̂ + √(b′² − σ²)·ε + σ·z,        σ = η·(b′/b)·√(1 − a²/a′²)

    `fresh` is the standard normal z, which is needed when η is above zero.
    """
    (a, b), (a_next, b_next) = level, to
    if not eta:
        return a_next * clean + b_next * noise
    if fresh is None:
        raise ValueError(f"A DDIM step with eta={eta} needs fresh noise.")
    a, b = torch.as_tensor(a), torch.as_tensor(b)
    sigma = eta * b_next / b.clamp(min=1e-12) * (1 - (a / a_next) ** 2).clamp(min=0).sqrt()
    return a_next * clean + (b_next**2 - sigma**2).clamp(min=0).sqrt() * noise + sigma * fresh
