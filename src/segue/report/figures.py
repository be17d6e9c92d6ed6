"""Each run's key figures, as text for a table."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from segue.report.motion import Floats
from segue.report.runs import Run
from segue.report.style import clock_text

MOST_TEXTS = 3


def figures(run: Run, acceleration: Floats) -> dict[str, str]:
    """By name. A figure that the trace cannot give is empty."""
    trace, header, steps = run.trace, run.trace.header, len(run.time_s)
    fates: Counter[str] = Counter(run.replies["fate"])
    outcomes = Counter(run.outcomes.values())
    latency_ms, delays = run.timed_replies["latency_ms"], run.timed_replies["delay"]
    gaps_s = np.diff(run.time_s)
    paused_s, intervals_s = (gaps_s[run.pauses[:-1]] - run.period_s).sum(), gaps_s[~run.starts[1:]]
    held, wall = int(run.holds.sum()), header.clock == "wall" and len(intervals_s) > 0
    settings = ", ".join(f"{name}={value}" for name, value in header.settings.items())
    return {
        "Outcome": _counted(outcomes),
        "Duration": clock_text(run.end_s) + ("" if trace.complete else ", cut short"),
        "Steps": f"{steps:,}",
        "Hold steps": f"{held:,} ({held / steps:.1%})" if steps else "",
        "Time with no command": clock_text(paused_s) if wall else "",
        "Chunks merged": f"{fates['merged']:,}" if trace.requests else "",
        "Expired / rejected / lost": "{expired:,} / {rejected:,} / {lost:,}".format_map(fates)
        if trace.requests
        else "",
        "Delay in ticks, P50 / P99": _percentiles(delays, (50, 99), "{:.0f}"),
        "Latency in ms, P50 / P99": _percentiles(latency_ms, (50, 99), "{:.1f}"),
        "Tick interval in ms, P50 / P99": _percentiles(intervals_s * 1e3, (50, 99), "{:.1f}")
        if wall
        else "",
        "Acceleration, RMS / peak": " / ".join(
            np.format_float_positional(value, 3, fractional=False, trim="-")
            for value in (np.linalg.norm(acceleration) / np.sqrt(steps), acceleration.max())
        )
        if steps
        else "",
        "Events": _counted(
            Counter(e.kind for _, e in run.events if e.kind not in ("hold", "outcome"))
        ),
        "Last failure": next(
            (event.detail for _, event in reversed(run.events) if event.kind == "failure"), ""
        ),
        "Policy": f"{header.policy}, {header.spec.hz:g} Hz, horizon {header.spec.horizon}",
        "Strategy": f"{header.strategy}({settings})" if settings else header.strategy,
        **{
            f"Observed {key}": _first_few([text for _, text in texts])
            for key, texts in trace.texts.items()
        },
    }


def table(columns: Sequence[dict[str, str]]) -> dict[str, list[str]]:
    """One row for each figure that some run has."""
    rows = {name: [each.get(name, "") for each in columns] for one in columns for name in one}
    return {name: cells for name, cells in rows.items() if any(cells)}


def _percentiles(values: Floats, which: Sequence[int], form: str) -> str:
    return " / ".join(map(form.format, np.percentile(values, which))) if len(values) else ""


def _counted(counts: Counter[str]) -> str:
    return ", ".join(name if n == 1 else f"{name} × {n:,}" for name, n in counts.most_common(8))


def _first_few(texts: Sequence[str]) -> str:
    different = dict.fromkeys(texts)
    more = len(different) - MOST_TEXTS
    shown = ", ".join(f"“{text}”" for text in islice(different, MOST_TEXTS))
    return f"{shown} and {more:,} more" if more > 0 else shown
