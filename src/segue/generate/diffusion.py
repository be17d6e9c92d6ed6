"""Diffusion policies, sampled by DDIM."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from segue.core.checks import check_int, check_positive
from segue.core.errors import ConfigError
from segue.core.spec import Spec
from segue.generate.conventions import IntegerTime, Model
from segue.generate.ddim import Level, cosine_schedule, ddim_step, noise_of
from segue.generate.guidance import Guidance
from segue.generate.policy import GenerativePolicy

FEWEST_STRIDES = 5
"""However few the steps, sampling starts within this share (a fifth) of pure noise."""


class DiffusionPolicy(GenerativePolicy):
    """A policy whose model undoes x = a·x₀ + b·ε. Level k of T is at τ = 1 − (k + 1) / T.

    Sampling visits evenly spaced levels. A model of the sample starts at the noisiest. A model of
    the noise says almost nothing of x₀ there, so it starts a step lower, as Diffusion Policy does.

    Args:
        schedule: T for a cosine schedule, or ᾱ = a² at each level from the cleanest on.
        predicts: What the model gives: `"noise"` (ε) or `"sample"` (x₀).
        clip: A bound on x̂ in the model's space. It is applied after guidance.
        options: Those of `GenerativePolicy`.
    """

    def __init__(
        self,
        model: Model,
        spec: Spec,
        steps: int = 10,
        *,
        schedule: int | Sequence[float] | Tensor = 100,
        predicts: str = "noise",
        clip: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, spec, steps, **options)
        if isinstance(schedule, int):
            check_int("schedule", schedule)
            schedule = cosine_schedule(schedule)
        kept = torch.as_tensor(schedule, dtype=torch.float64, device="cpu")
        if kept.ndim != 1 or not ((kept > 0) & (kept < 1)).all() or (kept.diff() >= 0).any():
            raise ConfigError("schedule must fall from below 1 to above 0, one value per level.")
        check_int("steps", steps, 1, len(kept))
        if isinstance(model, IntegerTime) and model.levels != len(kept):
            raise ConfigError(f"The model has {model.levels} levels, and schedule {len(kept)}.")
        if predicts not in ("noise", "sample"):
            raise ConfigError(f"predicts must be 'noise' or 'sample', not {predicts!r}.")
        if clip is not None:
            check_positive("clip", clip)
        self.predicts, self.clip = predicts, clip
        self.levels: list[Level] = [(each**0.5, (1 - each) ** 0.5) for each in kept.tolist()]
        total = len(kept)
        self.visited = [total * step // steps - 1 for step in range(steps, 0, -1)]
        if predicts == "noise":
            span = max(steps, FEWEST_STRIDES)
            top, gaps = total * (span - 1), max(steps - 1, 1)
            self.visited = [top * (gaps - step) // (span * gaps) for step in range(steps)]

    def denoise(
        self, x: Tensor, context: Any, guidance: Guidance | None, fresh: Tensor | None = None
    ) -> Tensor:
        """Given `fresh`, noise of `(steps − 1, *x.shape)`, take DDPM's steps (η = 1)."""
        for step, (index, after) in enumerate(zip_longest(self.visited, self.visited[1:])):
            a, b = level = self.levels[index]
            estimate = partial(self._estimate, index, context)
            if guidance is None:
                clean, noise = estimate(x)
            else:
                clean, noise, pull = guidance.pull(estimate, x, a, b)
                clean, noise = clean + b * pull, noise - a * pull
            if self.clip is not None:
                clean = clean.clamp(-self.clip, self.clip)
            if after is not None and fresh is not None:
                noise = noise_of(x, clean, level)
                x = ddim_step(clean, noise, level, self.levels[after], 1, fresh[step])
            elif after is not None:
                x = ddim_step(clean, noise, level, self.levels[after])
        return clean

    def _estimate(self, index: int, context: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        a, b = level = self.levels[index]
        output = self.network(x, 1 - (index + 1) / len(self.levels), context)
        if self.predicts == "noise":
            return (x - b * output) / a, output
        return output, noise_of(x, output, level)

    def corrupt(self, clean: Tensor, noise: Tensor, draw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        index = (draw * len(self.levels)).long()
        a, b = clean.new_tensor(self.levels)[index].T[..., None, None]
        tau = 1 - (index + 1) / len(self.levels)
        return a * clean + b * noise, tau, noise if self.predicts == "noise" else clean
