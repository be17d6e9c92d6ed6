"""How a reflex is distilled. This imports no torch, so a command can list these as its options."""

import math
from dataclasses import dataclass

from segue.core.checks import check_int, check_positive
from segue.core.errors import ConfigError
from segue.core.spec import Spec

LARGEST_BOUND = 1e38
"""A reflex's file holds float32."""


@dataclass(frozen=True)
class Distilling:
    """Where the examples come from, and the network that is fitted to them."""

    rounds: int = 2
    """Rounds of the reflex's own rollouts. They need a task."""
    episodes: int = 32
    """For each delay, in each round."""
    delays: tuple[int, ...] = ()
    """In ticks. By default 1, and a quarter, three eighths and half of the horizon."""
    strategy: str | None = None
    """What the rollouts run. By default rtc if the policy inpaints, else blend."""
    pull: float = 0.2
    """How strongly a label keeps to the plan's route, where a frozen row of RTC has 1."""
    stride: int = 1
    """Label one tick in this many, for a policy that is costly to ask."""
    width: int = 128
    """Units in each of the two hidden layers."""
    updates: int = 4000
    """Optimiser steps of the last fit. Each earlier one takes a quarter of them."""
    bound: tuple[float, ...] = ()
    """The largest correction: one number, or one per dimension. By default, what covers 99.99% of
    the policy's own changes of mind."""
    seed: int = 0
    """Seeds the episodes, the labels and the training."""

    def __post_init__(self) -> None:
        for name in ("episodes", "stride", "width", "updates"):
            check_int(name, getattr(self, name))
        check_int("rounds", self.rounds, 0)
        check_int("seed", self.seed, 0, 2**63 - 1)
        check_positive("pull", self.pull, or_zero=True)
        for name in ("delays", "bound"):
            if not isinstance(value := getattr(self, name), tuple | list):
                raise ConfigError(f"{name} must be a tuple, such as (1,), not {value!r}.")
        for delay in self.delays:
            check_int("Each delay", delay, 0)
        for bound in self.bound:
            check_positive("Each bound", bound, or_zero=True)
            if bound > LARGEST_BOUND:
                raise ConfigError(f"Each bound must be at most {LARGEST_BOUND:g}, not {bound:g}.")

    def delays_for(self, spec: Spec) -> tuple[int, ...]:
        usual = {1, *(math.ceil(eighths * spec.horizon / 8) for eighths in (2, 3, 4))}
        return self.delays or tuple(sorted(usual))
