"""The sweeps. As in the paper, a request goes out every max(1, d) ticks unless that is varied."""

from collections.abc import Sequence
from typing import NamedTuple

from segue.bench.kinetix.settings import RECIPES

DELAYS = range(5)
BASELINES = ("sync:every=4", "replace", "blend", "ensemble", "bid")


class Point(NamedTuple):
    strategy: str
    delay: int
    every: int


class Table(NamedTuple):
    """A results file: `points`, played by one kind of policy."""

    kind: str
    points: Sequence[Point]


def _grid(
    strategies: Sequence[str], delays: Sequence[int], every: Sequence[int] = ()
) -> list[Point]:
    return [
        Point(strategy, delay, ticks)
        for delay in delays
        for strategy in strategies
        for ticks in every or [max(1, delay)]
    ]


TABLES = {
    "delay": Table("full", _grid([*BASELINES, "rtc", "rtc:mask=hard", "rtc:exact=false"], DELAYS)),
    "reflex": Table("reflex", _grid(["rtc+reflex"], DELAYS)),
    "prefix": Table("prefix", _grid(["rtc"], DELAYS)),
    "horizon": Table("full", _grid(["replace", "rtc"], [1], every=[1, 2, 4, 6])),
    "beta": Table("full", _grid(["rtc:beta=1", "rtc:beta=2", "rtc", "rtc:beta=20"], [4])),
    # From d = 2 on, `delay` already has Segue's defaults, and they equal the paper's mask.
    "defaults": Table(
        "full", _grid(["replace", "rtc"], [0, 1], every=[2]) + _grid(["rtc:reach=none"], [0, 1])
    ),
    **{kind: Table(kind, _grid(["replace", "rtc"], [4])) for kind in RECIPES if kind != "full"},
}
