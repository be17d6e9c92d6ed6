"""The sweeps. As in the paper, a request goes out every max(1, d) ticks unless that is varied."""

from collections.abc import Sequence
from typing import NamedTuple

from segue.bench.kinetix.settings import RECIPES

DELAYS = range(5)
BASELINES = ("sync", "replace", "blend", "ensemble", "bid")
SOFT, HARD = "rtc:mask=exp", "rtc:mask=hard"


class Point(NamedTuple):
    strategy: str
    delay: int
    every: int


class Table(NamedTuple):
    """A results file: `points`, played by one kind of policy."""

    kind: str
    points: Sequence[Point]
    family: str = "kinetix"


def _grid(
    strategies: Sequence[str], delays: Sequence[int], every: Sequence[int] = ()
) -> list[Point]:
    return [
        Point(strategy, delay, ticks)
        for delay in delays
        for strategy in strategies
        for ticks in every or [max(1, delay)]
    ]


_DIAGNOSIS = _grid(["replace"], [0]) + _grid(["replace", SOFT], [4])
TABLES = {
    "delay": Table("full", _grid([*BASELINES, SOFT, HARD, f"{SOFT},exact=false"], DELAYS)),
    "reflex": Table("reflex", _grid(["rtc+reflex"], DELAYS)),
    "prefix": Table("prefix", _grid(["rtc"], DELAYS)),
    "horizon": Table("full", _grid(["replace", SOFT], [1], every=[1, 2, 4, 6])),
    "beta": Table(
        "full", _grid([f"{SOFT},beta=1", f"{SOFT},beta=2", SOFT, f"{SOFT},beta=20"], [4])
    ),
    # From d = 2 on, the soft mask is the paper's whatever its reach.
    "paper-mask": Table("full", _grid([SOFT, f"{SOFT},reach=none"], [0, 1]), "kinetix-quick"),
    **{kind: Table(kind, _DIAGNOSIS, "kinetix-quick") for kind in RECIPES if kind != "full"},
}
