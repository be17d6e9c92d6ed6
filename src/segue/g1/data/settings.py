"""How much is recorded, and under which disturbances. This imports no simulator."""

from dataclasses import dataclass

from segue.core.checks import check_int, check_positive
from segue.core.errors import ConfigError


@dataclass(frozen=True)
class Collection:
    """One dataset."""

    ticks: int = 2_000_000
    """Control ticks to simulate, rounded up to whole shards. Raise it later to add more."""
    seed: int = 0
    """Seeds the commands and every disturbance."""
    hard_pushes: float = 0.35
    """The share of episodes with pushes of up to 520 N. Half of the rest have light ones."""
    noise: float = 1.0
    """A factor on the noise that is added to actions."""
    shoot_every: int = 0
    """With a student: also branch the teacher off from every so-manyth state. 0 is never."""
    history: int = 5
    """The student's rows that precede each branch."""
    horizon: int = 20
    """The teacher's rows in each branch."""
    robots: int = 64
    """Robots per shard."""
    episode: int = 500
    """Ticks per robot and shard."""

    def __post_init__(self) -> None:
        for name in ("ticks", "horizon"):
            check_int(name, getattr(self, name))
        for name in ("seed", "shoot_every", "history"):
            check_int(name, getattr(self, name), 0)
        check_int("robots", self.robots, 1, 1024)
        check_int("episode", self.episode, 1, 5000)
        check_positive("noise", self.noise, or_zero=True)
        if not 0 <= self.hard_pushes <= 1:
            raise ConfigError(f"hard_pushes must be from 0 to 1, not {self.hard_pushes}.")
