"""The size of a run. This imports no torch, so a command can list these as its options."""

from dataclasses import dataclass

from segue.core.checks import check_int

PRACTICE = {
    "catapult": 2,
    "car_launch": 3.34,
    "catcher_v3": 1.5,
    "mjc_walker": 1.5,
    "trampoline": 8.34,
}
"""The levels whose experts get more than `rollouts`, and by what factor."""


@dataclass(frozen=True)
class Sizes:
    """How much there is of everything."""

    experts: int = 4
    """For each level."""
    rollouts: int = 60
    """PPO rollouts of 8,192 decisions for each expert. Hard levels get up to 8.3 times as many."""
    ticks: int = 400_000
    """Of demonstrations, for each level."""
    width: int = 64
    """The Mixer's channels. It has four blocks."""
    steps: int = 3000
    """Optimiser steps of each flow policy. Fine-tuning for training-time RTC takes a third more."""
    batch: int = 256
    """Windows in each step."""
    episodes: int = 86
    """For each level in each cell, so 1,032 for a mean over the twelve."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_int(name, value)

    def rollouts_for(self, level: str) -> int:
        return round(self.rollouts * PRACTICE.get(level, 1))


PRESETS = {
    "default": Sizes(),
    "paper": Sizes(8, 8000, 1_000_000, 256, 62_500, 512, 2048),
}


@dataclass(frozen=True)
class Recipe:
    """What a flow policy learns from."""

    experts: int | None = None
    """The best this many, or all that are good enough."""
    spread: float = 1.0
    """1 for actions drawn from each expert's distribution, as in the paper, and 0 for its mean."""
    cut: int = 4
    """The data and the training are divided by this."""


RECIPES = {
    "full": Recipe(cut=1),
    "brief": Recipe(),
    "brief-one": Recipe(experts=1),
    "brief-mean": Recipe(spread=0.0),
    "brief-one-mean": Recipe(experts=1, spread=0.0),
}
"""The policy that is reported, and four that show what RTC's gain depends on."""
