"""Flow matching: x = τ·x₁ + (1 − τ)·ε, integrated in Euler steps."""

from functools import partial
from typing import Any

from torch import Tensor

from segue.generate.guidance import Guidance
from segue.generate.policy import GenerativePolicy


class FlowPolicy(GenerativePolicy):
    """A policy whose model gives the velocity v = x₁ − ε.

    x̂ = x + (1 − τ)·v,        x ← x + (v + w·g) / steps
    """

    def denoise(self, x: Tensor, context: Any, guidance: Guidance | None) -> Tensor:
        def estimate(tau: float, x: Tensor) -> tuple[Tensor, Tensor]:
            velocity = self.network(x, tau, context)
            return x + (1 - tau) * velocity, velocity

        for step in range(self.steps):
            tau = step / self.steps
            if guidance is None:
                velocity = self.network(x, tau, context)
            else:
                _, velocity, pull = guidance.pull(partial(estimate, tau), x, tau, 1 - tau)
                velocity = velocity + pull
            x = x + velocity / self.steps
        return x

    def corrupt(self, clean: Tensor, noise: Tensor, draw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return noise.lerp(clean, draw[:, None, None]), draw, clean - noise
