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
    """One file. `source` is the policy that ran, as it was typed, or whose figures these are."""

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
    for row, _ in rows:
        row.task, row.strategy = row.task.strip().strip("/"), row.strategy.strip()
    return Table(file.source or file.policy or Path(path).stem, rows)


def adds_delay(tables: Sequence[Table]) -> bool:
    """Whether the axis of delay is the time that was added. If none was, it is in ticks."""
    return any(row.extra_delay_s for table in tables for row, _ in table.rows)


def panels(
    tables: Sequence[Table], x: str, y: str, delays: Iterable[int] = (), added: bool | None = None
) -> dict[str, Panel]:
    """Each task's lines. Rows that lack `x` or `y` are left out; of two alike, the larger stays."""
    if len({row.clock for table in tables for row, _ in table.rows}) > 1:
        raise ConfigError("Wall-clock and virtual-clock results do not share an axis. Plot each.")
    wanted, added = set(delays), adds_delay(tables) if added is None else added
    rows = [
        (source, row, point)
        for source, table in zip(_short_names(tables), tables, strict=True)
        for row, raw in table.rows
        if (not wanted or row.delay in wanted) and (point := _point(row, raw, x, y, added))
    ]
    sources = {source for source, _, _ in rows}
    levels = {_level(row, added) for _, row, _ in rows}
    found: dict[str, Panel] = {}
    firsts: dict[tuple[str, Line, float], Row] = {}
    for source, row, point in rows:
        line = Line(
            _without(row.strategy, x),
            _level(row, added) if x != "delay" and len(levels) > 1 else "",
            source if len(sources) > 1 else "",
        )
        _check_alike(firsts.setdefault((row.task, line, point.x), row), row)
        points = found.setdefault(row.task, {}).setdefault(line, {})
        if point.x not in points or point.episodes > points[point.x].episodes:
            points[point.x] = point
    return found


def _short_names(tables: Sequence[Table]) -> list[str]:
    """The last part of each policy's path, unless two policies share theirs."""
    paths = [Path(table.source) for table in tables]
    distinct = len({path.name for path in paths}) == len(set(paths))
    return [path.name if distinct else str(path) for path in paths]


def _check_alike(first: Row, row: Row) -> None:
    for name, value in row.settings.items():
        if (other := first.settings.get(name, value)) != value:
            raise ConfigError(
                f"{row.strategy} has results with {name} = {other} and {value} for the same point. "
                f"Give --x {name}, or plot each by itself."
            )


def _point(row: Row, raw: dict[str, Any], x: str, y: str, added: bool) -> Point | None:
    along = row.settings.get(x)
    if x == "delay":
        extra_ms = None if row.extra_delay_s is None else row.extra_delay_s * 1e3
        along = extra_ms if added else row.delay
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


def _level(row: Row, added: bool) -> str:
    return f"+{(row.extra_delay_s or 0) * 1e3:g} ms" if added else f"d = {row.delay:g}"


def _without(strategy: str, setting: str) -> str:
    """`rtc:beta=2,mask=hard` without `beta` is `rtc:mask=hard`."""
    text = re.sub(rf"(?<=[:,])\s*{re.escape(setting)}\s*=[^,+]*,?", "", strategy)
    return re.sub(r"[:,](?=\+|$)", "", text)
