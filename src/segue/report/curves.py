"""A sweep's curves as one image."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from segue.core.errors import ConfigError, needs_extra
from segue.core.files import staged_file
from segue.report.series import Line, Panel, Table, adds_delay, panels
from segue.report.style import COLOURS, built_in, looks

with needs_extra("plot"):
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import PercentFormatter

FORMATS = {".svg": {"Date": None}, ".png": {}, ".pdf": {"CreationDate": None}}
"""With the metadata that makes the same results give the same file."""
MOST_PANELS = 144
TITLES = {
    "success_rate": "Success",
    "mean_progress": "Progress",
    "throughput": "Progress per minute",
    "arm_action_changes": "Change between commands",
    "hold_steps": "Hold steps per episode",
    "rollout_wall_time_s": "Wall time (s)",
    "every": "Ticks between requests",
    "beta": "Guidance cap β",
}
DASHES = ("-", "--", ":", "-.")
MARKERS = "osD^vP"
STYLE: Any = {
    "svg.hashsalt": "segue",
    "text.parse_math": False,
    "font.size": 10,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": COLOURS["rule"],
    "grid.color": COLOURS["rule"],
    "text.color": COLOURS["ink"],
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), COLOURS["muted"]),
}


@dataclass(frozen=True)
class Curves:
    """What to draw.

    Args:
        x: `delay`, or a setting of the strategies.
        y: Columns of the results, each with its own panels.
        delays: Only the rows at these delays.
        names: Only these strategies, as they read without `x`, each under its name if it has one.
        members: Whether each task of a family gets a panel beside the mean.
    """

    x: str = "delay"
    y: Sequence[str] = ("success_rate",)
    delays: Sequence[int] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    members: bool = True
    title: str = ""


def write_curves(
    path: str | os.PathLike[str],
    tables: Sequence[Table],
    curves: Curves,
    reference: Table | None = None,
) -> None:
    """Bands are 95% intervals. The rows of `reference` are hollow marks."""
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise ConfigError(f"An image's name ends in {', '.join(FORMATS)}, and {path} does not.")
    drawing = _Drawing(tables, curves, reference)
    with matplotlib.rc_context(STYLE), staged_file(path) as scratch:
        drawing.figure().savefig(scratch, dpi=130, metadata=FORMATS[suffix])


class _Drawing:
    def __init__(self, tables: Sequence[Table], curves: Curves, reference: Table | None) -> None:
        self._curves, self._reference = curves, reference
        self._panels = {y: _chosen(tables, curves, y) for y in curves.y}
        rows = [row for table in tables for row, _ in table.rows]
        self._families = {row.task: row.tasks for row in rows if row.tasks}
        self._wall = adds_delay(tables)
        every = [line for each in self._panels.values() for one in each.values() for line in one]
        self._lines = list(dict.fromkeys(every))
        if order := list(curves.names):
            self._lines.sort(key=lambda line: order.index(line.strategy))
        self._looks = looks({line.strategy: line.strategy for line in self._lines})
        self._variants = list(dict.fromkeys(line[1:] for line in self._lines))
        self._published = {
            y: panels([reference] if reference else [], curves.x, y, curves.delays, self._wall)
            for y in curves.y
        }
        self._referred = False

    def figure(self) -> Figure:
        tasks = list(dict.fromkeys(task for each in self._panels.values() for task in each))
        large = [task for task in tasks if task in self._families]
        small = [task for task in tasks if task not in large] if self._curves.members else []
        if not large:
            large, small = (tasks, []) if len(tasks) <= 3 else ([], tasks)
        if len(tasks) * len(self._panels) > MOST_PANELS and small:
            raise ConfigError(f"{len(tasks)} tasks are too many to draw. Give --no-members.")
        columns = math.ceil(math.sqrt(len(small)))
        rows = math.ceil(len(small) / columns) if small else 0
        widths = [4.8] * len(large) + [1.85 * columns] * bool(small)
        # One figure for each column of the results: stacked if they are wide, else side by side.
        count = len(self._panels)
        down, across = (1, count) if widths == [4.8] and count <= 3 else (count, 1)
        size = (max(6.4, across * sum(widths)), down * max(3.8, 1.45 * rows) + 0.8)
        figure = Figure(size, layout="constrained")
        for part, y in zip(figure.subfigures(down, across, False).flat, self._panels, strict=True):
            places = part.subfigures(1, len(widths), False, width_ratios=widths)[0]
            for place, task in zip(places, large, strict=False):
                self._draw(place.subplots(), task, y, large=True)
            if small:
                grid = places[-1].subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
                for axes, task in zip(grid.flat, small, strict=False):
                    self._draw(axes, task, y, large=False)
                for axes in grid.flat[len(small) :]:
                    axes.set_visible(False)
                if not large:
                    places[-1].supxlabel(self._x_title(), size=10)
                    places[-1].supylabel(TITLES.get(y, y), size=10)
        if self._reference and not self._referred:
            raise ConfigError(
                f"No row of the reference has a place in this figure. A row needs a task that is "
                f"drawn, such as {(large or small)[0]!r}, and {self._curves.y[0]!r} against "
                f"{'extra_delay_s' if self._wall else self._curves.x!r}."
            )
        handles = self._legend()
        room = int(size[0] / (0.6 + 0.085 * max(len(each.get_label()) for each in handles)))
        labels = [each.get_label() for each in handles]
        figure.legend(handles, labels, loc="outside lower center", ncols=room or 1, frameon=False)
        if self._curves.title:
            figure.suptitle(self._curves.title, size=13, weight="bold")
        return figure

    def _draw(self, axes: Any, task: str, y: str, large: bool) -> None:
        panel, curves = self._panels[y].get(task, {}), self._curves
        for line, points in panel.items():
            along, value, low, high, _ = zip(*sorted(points.values()), strict=True)
            style = self._style(line)
            axes.plot(along, value, **style, lw=2 if large else 1.2, ms=4.5 if large else 2)
            axes.fill_between(along, low, high, color=style["color"], alpha=0.13, lw=0)
            if len(points) == 1:
                axes.vlines(along, low, high, style["color"])
        others = [each for name, each in self._published[y].items() if name.lower() == task.lower()]
        for line, points in (item for each in others for item in each.items()):
            look = self._looks.get(line.strategy) or built_in(line.strategy)
            along, value, *_ = zip(*points.values(), strict=True)
            colour = look.colour if look else COLOURS["ink"]
            axes.plot(along, value, "D", mfc="none", mec=colour, mew=1.5, ms=8 if large else 4)
            self._referred = True
        ticks = sorted({x for points in panel.values() for x in points})
        if curves.x != "delay" and ticks and 0 < 20 * ticks[0] <= ticks[-1]:
            axes.set_xscale("log")
            axes.minorticks_off()
        if len(ticks) <= 11:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        if y.endswith("_rate") or y == "mean_progress":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            if not large:
                axes.set_ylim(-0.03, 1.03)
        if not large:
            axes.set_title(task.partition("/")[2] or task, size=9)
            axes.tick_params(labelsize=8, length=0)
            return
        counts = {each.episodes for points in panel.values() for each in points.values()} - {0}
        mean = f", mean of {self._families[task]} tasks" if task in self._families else ""
        least = "at least " * (len(counts) > 1)
        evidence = f"\n{least}{min(counts):,} episodes a point, 95% intervals" if counts else ""
        axes.set_title(f"{task}{mean}{evidence}", size=10)
        axes.set(xlabel=self._x_title(), ylabel=TITLES.get(y, y))
        axes.tick_params(length=0)

    def _x_title(self) -> str:
        delay = "Extra delay (ms)" if self._wall else "Delay (ticks)"
        return (TITLES | {"delay": delay}).get(self._curves.x, self._curves.x)

    def _style(self, line: Line) -> dict[str, Any]:
        variant = self._variants.index(line[1:])
        return {
            "color": self._looks[line.strategy].colour,
            "ls": DASHES[variant % len(DASHES)],
            "marker": MARKERS[variant % len(MARKERS)],
        }

    def _legend(self) -> list[Any]:
        handles = []
        for line in self._lines:
            name = self._curves.names.get(line.strategy) or self._looks[line.strategy].name
            label = ", ".join(filter(None, (name, *line[1:])))
            handles.append(Line2D([], [], **self._style(line), ms=4, lw=2, label=label))
        if self._reference:
            hollow: Any = {"ls": "", "marker": "D", "mfc": "none", "mec": COLOURS["muted"]}
            handles.append(Line2D([], [], **hollow, label=self._reference.source))
        return handles


def _chosen(tables: Sequence[Table], curves: Curves, y: str) -> dict[str, Panel]:
    found = panels(tables, curves.x, y, curves.delays)
    if not found:
        rows = [each for table in tables for each in table.rows]
        settings = {"delay", *(name for row, _ in rows for name in row.settings)}
        columns = {name for _, raw in rows for name in raw if isinstance(raw[name], float)}
        raise ConfigError(
            f"No row has both {curves.x!r} and {y!r}{' at those delays' * bool(curves.delays)}. "
            f"--x takes {', '.join(sorted(settings))}; --y takes {', '.join(sorted(columns))}."
        )
    known = dict.fromkeys(line.strategy for panel in found.values() for line in panel)
    if unknown := [name for name in curves.names if name not in known]:
        raise ConfigError(f"No strategy {unknown[0]!r}. The results have {' '.join(known)}.")
    wanted = curves.names or known
    return {
        task: {line: points for line, points in panel.items() if line.strategy in wanted}
        for task, panel in found.items()
    }
