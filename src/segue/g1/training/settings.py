"""The size of each training stage. The defaults made the shipped policy. This imports no torch."""

from dataclasses import dataclass, field

from segue.core.checks import check_int, check_positive
from segue.g1.data.settings import Collection
from segue.learn.settings import Training


@dataclass(frozen=True)
class Fitting:
    """One run of the optimiser."""

    steps: int = 11_000
    """Optimiser steps."""
    batch: int = 384
    """Windows per step."""
    lr: float = 3e-3
    """The peak learning rate."""
    seed: int = 0
    """Seeds the weights, the batches and the noise."""
    device: str = "cpu"
    """A torch device. On cuda, the datasets are copied to the GPU; on cpu, they stay on disk."""

    def __post_init__(self) -> None:
        check_int("batch", self.batch)
        self.training()

    def training(self) -> Training:
        warmup = min(100, self.steps // 10)
        return Training(self.steps, self.lr, warmup=warmup, seed=self.seed, device=self.device)


@dataclass(frozen=True)
class Rounds:
    """DAgger: in each round the student drives, the teachers correct it, and it trains on."""

    rounds: int = 2
    """How many times."""
    ticks: int = 256_000
    """Ticks that the student drives in each round."""
    shoot_every: int = 25
    """The teachers branch off from every so-manyth state."""
    steps: int = 4000
    """Optimiser steps in each round."""
    lr: float = 1.5e-3
    """Their peak learning rate."""
    robots: int = 64
    """Robots per shard."""
    episode: int = 500
    """Ticks per robot and shard."""

    def __post_init__(self) -> None:
        for name in ("rounds", "shoot_every", "steps"):
            check_int(name, getattr(self, name))
        check_positive("lr", self.lr)
        self.collection(0)

    @staticmethod
    def seed(seed: int, number: int) -> int:
        """That of round `number`, in a run with `seed`."""
        return 1000 * (seed + 1) + number

    def collection(self, seed: int) -> Collection:
        """The student's own errors take the place of most of the action noise."""
        return Collection(
            self.ticks,
            seed,
            hard_pushes=0.45,
            noise=0.3,
            shoot_every=self.shoot_every,
            history=3,
            horizon=18,
            robots=self.robots,
            episode=self.episode,
        )


@dataclass(frozen=True)
class Ablation:
    """The size of each of the ablations' short runs."""

    steps: int = 800
    """Optimiser steps of cloning. Half as many follow, with or without DAgger's data."""
    batch: int = 192
    """Windows per step."""
    ticks: int = 32_000
    """Ticks that the student drives for DAgger."""
    share: float = 0.2
    """A factor on the number of trials in each protocol."""
    device: str = "cpu"
    """The torch device that trains."""

    def __post_init__(self) -> None:
        check_int("steps", self.steps, 2)
        check_positive("share", self.share)
        self.fitting(0)
        self.rounds()

    def fitting(self, seed: int) -> Fitting:
        return Fitting(self.steps, self.batch, seed=seed, device=self.device)

    def rounds(self) -> Rounds:
        return Rounds(1, self.ticks, steps=self.steps // 2)


@dataclass(frozen=True)
class Recipe:
    """Every stage after the teacher's."""

    ticks: int = 1_600_000
    """Ticks of the teachers to record."""
    fitting: Fitting = field(default_factory=Fitting)
    dagger: Rounds = field(default_factory=Rounds)
