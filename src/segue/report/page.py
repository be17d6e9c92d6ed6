"""The report: one HTML file that needs nothing else."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from types import MappingProxyType
from typing import Any

import msgspec
import numpy as np

from segue.control.trace import Trace
from segue.core.errors import needs_extra
from segue.core.files import staged_file
from segue.report import figures, pipeline, style
from segue.report.moments import WHOLE_TICKS, moments, overview
from segue.report.motion import acceleration_norm, curves, dimensions
from segue.report.reel import reel
from segue.report.results import headline, percent, sweeps_of
from segue.report.runs import Run, Window, runs_of, strategies_of, window_of

NONE: Mapping[str, Trace] = MappingProxyType({})


@dataclass(frozen=True)
class Group:
    """Runs that share a clock. The template reads this, and the page's scripts read `data`."""

    name: str
    runs: Sequence[Run]
    """Those with at least one step."""
    moments: Mapping[Window, str]
    names: Sequence[style.Look]
    table: Mapping[str, Sequence[str]]
    data: Mapping[str, Any]

    @property
    def filmed(self) -> list[Run]:
        return [run for run in self.runs if run.filmed]

    @property
    def clocks(self) -> list[str]:
        return sorted({run.trace.header.clock for run in self.runs})


def write_page(
    path: str | os.PathLike[str],
    *,
    traces: Mapping[str, Trace] = NONE,
    results: Sequence[Mapping[str, Any]] = (),
    wall_clock: Mapping[str, Trace] = NONE,
    title: str = "Segue report",
    note: str = "",
    start_s: float | None = None,
    seconds: float | None = None,
) -> None:
    """Write the page. Each section appears when its data exists.

    Args:
        path: The HTML file, which replaces an earlier one only once it is whole.
        traces: Runs to show side by side, by label. A label such as `rtc` matches its results.
        results: The rows of `results.json`.
        wall_clock: More runs, made in real time, for a section of their own.
        title: The page's name.
        note: A caveat, shown under the headline.
        start_s: Also show `traces` in full from here, whatever else a long run has to show.
        seconds: For how long.
    """
    with needs_extra("report"):
        import jinja2
        from plotly.offline import get_plotlyjs

    strategies = {text: text for text in (str(row.get("strategy")) for row in results)}
    strategies |= strategies_of(traces) | strategies_of(wall_clock)
    looks = style.looks(strategies)
    runs, wall_runs = runs_of(traces, looks), runs_of(wall_clock, looks)
    delay = _fixed_delay(runs)
    sweeps = sweeps_of(results, delay)
    asked = None if start_s is seconds is None else window_of(runs, start_s or 0.0, seconds)
    groups = [_group("traces", runs, asked, with_motion=True)] if runs else []
    if wall_runs:
        groups.append(_group("wall", wall_runs, None, with_motion=not runs))
    data = {
        "colours": style.COLOURS,
        "dark": sorted(style.DARK),
        "lanes": pipeline.LANES,
        "groups": [group.data for group in groups],
        "sweeps": [sweep.results for sweep in sweeps],
        "looks": {label: look._asdict() for label, look in looks.items()},
    }
    web = files("segue.report") / "web"
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (web / name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "clock": style.clock_text}
    page = environment.get_template("page.html").render(
        title=title,
        note=note,
        headline=headline(sweeps, looks) if sweeps else (_summary([*runs, *wall_runs]), ""),
        groups={group.name: group for group in groups},
        sweeps=sweeps,
        delay=delay,
        looks=looks,
        explained=dict.fromkeys(filter(None, map(style.built_in, strategies.values()))),
        colours=style.COLOURS,
        legend=pipeline.LEGEND,
        source=lambda name: (web / name).read_text("utf-8"),
        plotly=get_plotlyjs(),
        data=_json(data),
    )
    with staged_file(os.fspath(path)) as staged:
        staged.write_text(page, "utf-8", errors="replace")


def _group(name: str, everyone: Sequence[Run], asked: Window | None, with_motion: bool) -> Group:
    norms = [acceleration_norm(run) for run in everyone]
    table = figures.table([figures.figures(*pair) for pair in zip(everyone, norms, strict=True)])
    runs, norms = [run for run in everyone if run.end_s], [norm for norm in norms if len(norm)]
    shown = moments(runs, norms, asked) if runs else {}
    long = any(len(run.time_s) > WHOLE_TICKS for run in runs)
    data = {
        "name": name,
        "moments": list(shown),
        "runs": [
            {
                **run.look._asdict(),
                "period": run.period_s,
                "dimensions": dimensions(run),
                "reels": [reel(run, window) for window in shown] if run.filmed else None,
                "boxes": [[_short(box) for box in pipeline.boxes(run, each)] for each in shown],
                "curves": [curves(run, window) for window in shown] if with_motion else None,
                "overview": overview(run, norm, max(r.end_s for r in runs)) if long else None,
            }
            for run, norm in zip(runs, norms, strict=True)
        ],
    }
    return Group(name, runs, shown, [run.look for run in everyone], table, data)


def _short(box: pipeline.Box) -> tuple[Any, ...]:
    start_s, end_s, top, bottom, fill, label, note, _ = box
    return round(start_s, 5), round(end_s, 5), round(top, 1), round(bottom, 1), fill, label, note


def _fixed_delay(runs: Sequence[Run]) -> int | None:
    """The delay in ticks, if every run is on the virtual clock and every request took it."""
    if any(run.trace.header.clock != "virtual" for run in runs):
        return None
    delays = {int(delay) for run in runs for delay in np.unique(run.timed_replies["delay"])}
    return delays.pop() if len(delays) == 1 else None


def _summary(runs: Sequence[Run]) -> str:
    """The headline of a page with no sweep."""
    runs = [run for run in runs if run.end_s]
    if not runs:
        return "No step was recorded."
    stopped = [run for run in runs if run.holds.any() or run.pauses.any()]
    if len(runs) > 1:
        return f"{len(runs)} runs on one clock. {len(stopped) or 'None'} of them held or paused."
    run = runs[0]
    counts = {"hold step": int(run.holds.sum()), "pause": int(run.pauses.sum())}
    stops = " and ".join(f"{n:,} {what}{'s' * (n > 1)}" for what, n in counts.items() if n)
    steps, duration = len(run.time_s), style.clock_text(run.end_s)
    return f"{steps:,} step{'s' * (steps > 1)} in {duration}, with {stops or 'no hold or pause'}."


def _json(data: object) -> str:
    """Safe inside a script element, whatever text it holds."""

    def plain(value: np.ndarray | np.generic) -> object:
        return value.tolist()

    return msgspec.json.encode(data, enc_hook=plain).decode().replace("<", "\\u003c")
