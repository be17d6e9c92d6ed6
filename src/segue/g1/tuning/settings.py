"""How long the teacher is tuned, and on what. This imports no torch."""

from dataclasses import dataclass

from segue.core.checks import check_int, check_positive


@dataclass(frozen=True)
class Tuning:
    """The size of a run."""

    ticks: int = 5_000_000
    """Simulated control ticks under reward, over all robots."""
    imitation_ticks: int = 400_000
    """Ticks spent copying FALCON before that."""
    robots: int = 384
    """How many robots run at once, over all workers."""
    minutes: float | None = None
    """Shorten the schedule, if need be, to end after this long."""
    seed: int = 0
    """Seeds the networks and the robots."""
    device: str = "cpu"
    """The torch device that learns, such as cuda. The robots always run on the CPU."""

    def __post_init__(self) -> None:
        check_int("ticks", self.ticks)
        check_int("imitation_ticks", self.imitation_ticks)
        check_int("robots", self.robots, 1, 65_536)
        check_int("seed", self.seed, 0, 2**63 - 1)
        if self.minutes is not None:
            check_positive("minutes", self.minutes)
