"""Which parts of a long run a page shows in full, and the overview of all the rest."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.report.motion import Floats
from segue.report.runs import ROUTINE, Run, Window

WHOLE_TICKS = 1500
"""A run up to this long is shown whole. It is also the most that one moment holds."""
MOMENT_TICKS = 500
BINS = 600


def moments(
    runs: Sequence[Run], accelerations: Sequence[Floats], chosen: Window | None
) -> dict[Window, str]:
    """Windows and their titles: the whole of a short run, or the worst of a long one."""
    end_s, period_s = max(run.end_s for run in runs), min(run.period_s for run in runs)
    found: dict[Window, str] = {}
    if chosen is not None:
        most_s = chosen.start_s + WHOLE_TICKS * period_s
        found[Window(chosen.start_s, min(chosen.end_s, most_s))] = "As asked"
    if max(len(run.time_s) for run in runs) <= WHOLE_TICKS:
        return found | {Window(0.0, end_s): "Whole run"}
    worst: dict[str, tuple[float, float]] = {"Start": (0, 0.0)}
    for run, acceleration in zip(runs, accelerations, strict=True):
        for title, size, time_s in _troubles(run, acceleration):
            worst[title] = max(worst.get(title, (size, time_s)), (size, time_s))
    length_s = MOMENT_TICKS * period_s
    for title, (_, time_s) in {**worst, "End": (0, end_s)}.items():
        start_s = max(0.0, min(time_s - length_s / 2, end_s - length_s))
        window = next(
            (each for each in found if each.start_s <= time_s <= each.end_s),
            Window(start_s, start_s + length_s),
        )
        found[window] = f"{found[window]}, {title.lower()}" if window in found else title
    return found


def _troubles(run: Run, acceleration: Floats) -> Iterator[tuple[str, float, float]]:
    """Each kind of trouble that a run had: its title, how bad it was, and when."""
    if acceleration.any():
        yield "Sharpest change", acceleration.max(), float(run.time_s[acceleration.argmax()])
    if run.holds.any():
        edges = np.flatnonzero(np.diff(run.holds, prepend=False, append=False)).reshape(-1, 2)
        first, end = edges[np.diff(edges).argmax()]
        yield "Longest hold", (end - first) * run.period_s, float(run.time_s[first])
    if run.pauses.any():
        gaps_s = np.diff(run.time_s)
        yield "Longest pause", gaps_s.max(), float(run.time_s[gaps_s.argmax()])
    if len(replies := run.timed_replies):
        slowest = replies[replies["latency_ms"].argmax()]
        yield "Slowest request", float(slowest["latency_ms"]), float(slowest["time_s"])
    for time_s, event in run.events:
        if event.kind not in ROUTINE:
            yield "First fallback", -time_s, time_s
            break


def overview(run: Run, acceleration: Floats, end_s: float) -> dict[str, Any]:
    """The whole run in `BINS` bins. Each keeps its worst value, so that no spike is lost."""

    def edges(time_s: Floats) -> NDArray[np.intp]:
        inner = np.searchsorted(time_s, np.arange(1, BINS) * (end_s / BINS))
        return np.r_[0, inner, len(time_s)]

    def worst(time_s: Floats, values: Floats) -> Floats:
        spans = pairwise(edges(time_s))
        return np.round([values[a:b].max() if a < b else np.nan for a, b in spans], 3)

    replies = run.timed_replies
    return {
        "time": ((np.arange(BINS) + 0.5) * end_s / BINS).round(3),
        "series": {
            "Slowest request (ms)": worst(replies["time_s"], replies["latency_ms"]),
            "Longest tick (ms)": worst(run.time_s[1:], np.diff(run.time_s) * 1e3),
            "Steps held": np.diff(edges(run.time_s[run.holds])),
            "Peak acceleration": worst(run.time_s, acceleration),
        },
    }
