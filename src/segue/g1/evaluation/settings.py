"""Which protocols run, and at what size. This imports no simulator."""

from dataclasses import dataclass
from typing import Literal, get_args

from segue.core.checks import check_int
from segue.core.errors import ConfigError

Name = Literal[
    "pushes",
    "standing-pushes",
    "destinations",
    "text",
    "transitions",
    "velocity",
    "height",
    "robustness",
]
NAMES: tuple[Name, ...] = get_args(Name)


@dataclass(frozen=True)
class Protocols:
    """The trials. A protocol's trials are the same whichever others run beside it."""

    only: tuple[Name, ...] = NAMES
    """The protocols to run."""
    share: float = 1.0
    """A factor on the number of trials, such as 0.2 for a quick look."""
    seed: int = 0
    """Seeds the trials. No seed gives an episode that training saw."""

    def __post_init__(self) -> None:
        check_int("seed", self.seed, 0)
        if not 0 < self.share <= 100:
            raise ConfigError(f"share must be above 0 and at most 100, not {self.share}.")
        if not self.only or not set(self.only) <= set(NAMES):
            raise ConfigError(f"only must name some of {', '.join(NAMES)}, not {self.only}.")
