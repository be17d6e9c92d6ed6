"""A sweep's results, and what they do and do not show."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from segue.core.errors import FormatError
from segue.report.style import Look

Share = Annotated[float, Meta(ge=0, le=1)]
Finite = Annotated[float, Meta(gt=-1e300, lt=1e300)]


class Result(Struct):
    """One row of `results.json`. Only the fields that the file's contract names are needed."""

    task: str
    strategy: str
    delay: Annotated[int, Meta(ge=0)]
    episodes: Annotated[int, Meta(ge=1)]
    success_rate: Share
    ci95: tuple[Finite, Finite]
    settings: dict[str, Any] = {}
    clock: str = "virtual"
    delay_ms: Finite | None = None
    collision_rate: Share | None = None
    timeout_rate: Share | None = None
    mean_progress: Finite | None = None
    throughput: Finite | None = None
    throughput_ci95: tuple[Finite, Finite] | None = None
    pause_free_steps: Finite | None = None
    hold_steps: Finite | None = None
    extra_delay_s: Finite | None = None
    tasks: int | None = None

    @property
    def level(self) -> float:
        """The delay that was set. On the wall clock `delay` is measured, and varies by strategy."""
        return self.delay if self.extra_delay_s is None else self.extra_delay_s

    @property
    def delay_text(self) -> str:
        if self.extra_delay_s is not None:
            return f"+{self.extra_delay_s * 1e3:.0f} ms"
        return f"{self.delay} ticks" if self.delay_ms is None else f"{self.delay_ms:.0f} ms"


def read_results(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The rows of a file that `segue bench --json` wrote, however an editor has saved it since."""
    try:
        content = json.loads(Path(path).read_bytes())  # this knows UTF-16 and the BOM
        file = msgspec.convert(content, _File)
        return [*file.means, *file.results]
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not a results file from `segue bench`: {error}") from error


class _File(Struct):
    results: list[dict[str, Any]]
    means: list[dict[str, Any]] = []


def percent(share: float) -> str:
    """Whole percents, except where they would round to none or all."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


@dataclass(frozen=True)
class Sweep:
    """One task's results. `focus` is the delay that its verdict is about."""

    task: str
    clock: str
    results: Sequence[Result]
    focus: float

    @property
    def delays(self) -> list[float]:
        return sorted({result.level for result in self.results})

    def ranked(self, delay: float) -> list[Result]:
        at_delay = [result for result in self.results if result.level == delay]
        return sorted(at_delay, key=lambda result: -result.success_rate)

    @property
    def winner(self) -> Result | None:
        """The best, if its interval is clear of every other's."""
        best, *rest = self.ranked(self.focus)
        return best if rest and all(best.ci95[0] > other.ci95[1] for other in rest) else None

    def verdict(self, looks: Mapping[str, Look]) -> str:
        best, *rest = self.ranked(self.focus)
        name, rate = looks[best.strategy].name, percent(best.success_rate)
        when = f"At {best.delay_text} of delay" if best.level or best.delay else "With no delay"
        if not rest:
            return f"{when}, {name} succeeds in {rate} of episodes."
        if not best.success_rate:
            return f"{when}, no strategy succeeds."
        other, its_rate = looks[rest[0].strategy].name, percent(rest[0].success_rate)
        if self.winner is None:
            return f"{when}, {name} ({rate}) and {other} ({its_rate}) are too close to call."
        return (
            f"{when}, {name} succeeds in {rate} of episodes. "
            f"The next best, {other}, manages {its_rate}."
        )

    def evidence(self, looks: Mapping[str, Look]) -> str:
        top = self.ranked(self.focus)[:2]
        counts = " and ".join(f"{n:,}" for n in dict.fromkeys(each.episodes for each in top))
        intervals = "; ".join(
            f"{looks[each.strategy].name} {percent(each.ci95[0])} to {percent(each.ci95[1])}"
            for each in top
        )
        what = f"mean over {tasks} tasks of" if (tasks := top[0].tasks) else "task"
        return (
            f"The {what} “{self.task}” on the {self.clock} clock, {counts} episodes each. "
            f"95% intervals: {intervals}."
        )


def sweeps_of(rows: Sequence[Mapping[str, Any]], shown_delay: int | None) -> list[Sweep]:
    """Group rows by task. The focus never depends on who wins.

    It is the delay of the episode on show, if the sweep has it, or else the longest of the delays
    at which the most strategies ran.
    """
    try:
        results = msgspec.convert(list(rows), list[Result], strict=False)
    except msgspec.ValidationError as error:
        raise FormatError(f"These are not results from `segue bench`: {error}") from error
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.task, result.clock), []).append(result)
    sweeps = []
    for (task, clock), group in groups.items():
        tried = Counter(result.level for result in group)
        focus = max(tried, key=lambda delay: (delay == shown_delay, tried[delay], delay))
        sweeps.append(Sweep(task, clock, group, focus))
    return sweeps


def headline(sweeps: Sequence[Sweep], looks: Mapping[str, Look]) -> tuple[str, str]:
    """The page's first line, and the evidence for it."""
    sweeps = [sweep for sweep in sweeps if sweep.results[0].tasks] or sweeps  # a family's mean
    if len(sweeps) == 1:
        return sweeps[0].verdict(looks), sweeps[0].evidence(looks)
    rule = "A lead is clear when its 95% interval overlaps no other strategy's."
    wins = Counter(looks[sweep.winner.strategy].name for sweep in sweeps if sweep.winner)
    if not wins:
        return f"No strategy has a clear lead in any of {len(sweeps)} sweeps.", rule
    (name, count), *others = wins.most_common()
    rest = "".join(f", {other} in {n}" for other, n in others)
    return f"{name} has a clear lead in {count} of {len(sweeps)} sweeps{rest}.", rule
