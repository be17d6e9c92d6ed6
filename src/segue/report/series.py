"""From the rows of results files to the points of curves."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from segue.core.errors import ConfigError, FormatError
from segue.report.results import Finite

INTERVALS = {"success_rate": "ci95", "mean_progress": "progress_ci95"}
"""Any other column's is `<column>_ci95`."""


class Row(msgspec.Struct):
    """A published figure needs only these first three, and its column."""

    task: str
    strategy: str
    delay: Finite
    settings: dict[str, Any] = {}
    episodes: int = 0
    tasks: int | None = None
    clock: str = "virtual"
    extra_delay_s: Finite | None = None


@dataclass(frozen=True)
class Table:
    """One file. `source` is the policy that ran, or whose figures these are."""

    source: str
    rows: Sequence[tuple[Row, dict[str, Any]]]


class Point(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    episodes: int


class Line(NamedTuple):
    """`delay` and `source` are empty where all lines share them."""

    strategy: str
    delay: str
    source: str


Panel = dict[Line, dict[float, Point]]


class _File(msgspec.Struct):
    results: list[dict[str, Any]]
    means: list[dict[str, Any]] = []
    source: str = ""
    policy: str = ""


def read_table(path: str | os.PathLike[str]) -> Table:
    try:
        file = msgspec.convert(json.loads(Path(path).read_bytes()), _File)
        rows = [(msgspec.convert(each, Row), each) for each in (*file.means, *file.results)]
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not a results file from `segue bench`: {error}") from error
    if not any(row.extra_delay_s for row, _ in rows):  # then the measured delay is what varies
        rows = [(msgspec.structs.replace(row, extra_delay_s=None), raw) for row, raw in rows]
    return Table(file.source or Path(file.policy).name or Path(path).stem, rows)


def panels(tables: Sequence[Table], x: str, y: str, delays: Iterable[int] = ()) -> dict[str, Panel]:
    """Each task's lines. Rows that lack `x` or `y` are left out; of two alike, the larger stays."""
    wanted = set(delays)
    rows = [
        (table.source, row, point)
        for table in tables
        for row, raw in table.rows
        if (not wanted or row.delay in wanted) and (point := _point(row, raw, x, y))
    ]
    if len({row.clock for _, row, _ in rows}) > 1:
        raise ConfigError("Wall-clock and virtual-clock results do not share an axis. Plot each.")
    sources = {source for source, _, _ in rows}
    levels = {_level(row) for _, row, _ in rows}
    found: dict[str, Panel] = {}
    for source, row, point in rows:
        line = Line(
            _without(row.strategy, x),
            _level(row) if x != "delay" and len(levels) > 1 else "",
            source if len(sources) > 1 else "",
        )
        points = found.setdefault(row.task, {}).setdefault(line, {})
        if point.x not in points or point.episodes > points[point.x].episodes:
            points[point.x] = point
    return found


def _point(row: Row, raw: dict[str, Any], x: str, y: str) -> Point | None:
    along = row.settings.get(x)
    if x == "delay":
        along = row.delay if row.extra_delay_s is None else row.extra_delay_s * 1e3
    column, _, inner = y.partition(".")
    value = raw.get(column)
    if inner:
        value = value.get(inner) if isinstance(value, dict) else None
    if along is None or value is None:
        return None
    ends = raw.get(INTERVALS.get(y, f"{y}_ci95")) or (value, value)
    try:
        along, value, (low, high) = msgspec.convert(
            (along, value, ends), tuple[Finite, Finite, tuple[Finite, Finite]]
        )
    except msgspec.ValidationError as error:
        raise ConfigError(
            f"{x} is {along!r} and {y} is {value!r}, but both must be numbers."
        ) from error
    return Point(along, value, low, high, row.episodes)


def _level(row: Row) -> str:
    return f"d = {row.delay:g}" if row.extra_delay_s is None else f"+{row.extra_delay_s * 1e3:g} ms"


def _without(strategy: str, setting: str) -> str:
    """`rtc:beta=2,mask=hard` without `beta` is `rtc:mask=hard`."""
    text = re.sub(rf"(?<=[:,])\s*{re.escape(setting)}\s*=[^,+]*,?", "", strategy)
    return re.sub(r"[:,](?=\+|$)", "", text)
