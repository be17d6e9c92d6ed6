"""One strategy at one delay: its figures, and the file and table that hold them."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from rich.table import Table
from rich.text import Text

from segue.bench.rollout import Episodes
from segue.core.files import write_json
from segue.core.intervals import mean_interval, wilson_interval
from segue.core.task import Outcome, Task


class Cell(msgspec.Struct, omit_defaults=True):
    """A row of `results.json`. Intervals are 95%, and counts are means per episode."""

    task: str
    strategy: str
    settings: dict[str, Any]
    delay: int
    delay_ms: float
    clock: str
    episodes: int
    success_rate: float
    ci95: tuple[float, float]
    collision_rate: float
    timeout_rate: float
    mean_progress: float
    progress_ci95: tuple[float, float]
    throughput: float
    """Progress per minute. An episode that fails is charged at least the whole time limit."""
    throughput_ci95: tuple[float, float]
    mean_steps: float | None
    """Over the successful episodes, as is `pause_free_steps`, which leaves out the holds."""
    pause_free_steps: float | None
    hold_steps: float
    expired_chunks: float
    rejected_chunks: int
    """In the whole cell."""
    arm_action_changes: float
    """The mean L2 change between consecutive commands: less is smoother."""
    arm_action_changes_ci95: tuple[float, float]
    rollout_wall_time_s: float
    """The sum over episodes. On the virtual clock it is simulated time."""
    extra_delay_s: float | None = None
    control_intervals: dict[str, float] | None = None
    """On the wall clock: the mean over episodes of each percentile, and the largest maximum."""
    control_lateness: dict[str, float] | None = None
    tasks: int | None = None
    """In the mean over a family: how many tasks it has."""


def summarise(
    task: Task, played: Episodes, strategy: str, settings: dict[str, Any], delay: int, hz: float
) -> Cell:
    won = played.outcome == Outcome.SUCCESS
    return Cell(
        task=task.name,
        strategy=strategy,
        settings=settings,
        delay=delay,
        delay_ms=delay / hz * 1e3,
        clock="virtual",
        episodes=len(won),
        success_rate=float(won.mean()),
        ci95=wilson_interval(int(won.sum()), len(won)),
        collision_rate=float(np.mean(played.outcome == Outcome.COLLISION)),
        timeout_rate=float(np.mean(played.outcome == Outcome.TIMEOUT)),
        mean_progress=float(played.progress.mean()),
        progress_ci95=mean_interval(played.progress),
        throughput=float(played.throughput.mean()),
        throughput_ci95=mean_interval(played.throughput),
        mean_steps=float(played.steps[won].mean()) if won.any() else None,
        pause_free_steps=float((played.steps - played.holds)[won].mean()) if won.any() else None,
        hold_steps=float(played.holds.mean()),
        expired_chunks=float(np.mean([stats["expired_chunks"] for stats in played.stats])),
        rejected_chunks=sum(stats["rejected_chunks"] for stats in played.stats),
        arm_action_changes=float(played.change.mean()),
        arm_action_changes_ci95=mean_interval(played.change),
        rollout_wall_time_s=float(played.seconds.sum()),
    )


def pooled(timings: Sequence[dict[str, float] | None]) -> dict[str, float] | None:
    """The mean of each percentile, and the largest maximum."""
    given = [each for each in timings if each]
    if not given:
        return None
    columns = {name: [each[name] for each in given] for name in given[0]}
    return {
        name: float((max if name == "max_ms" else np.mean)(values))
        for name, values in columns.items()
    }


def write_results(
    path: str | os.PathLike[str], cells: Sequence[Cell], means: Sequence[Cell] = (), **context: Any
) -> None:
    write_json(path, {**context, **({"means": means} if means else {}), "results": cells})


def results_table(cells: Sequence[Cell]) -> Table:
    """Narrow enough for 80 columns. The JSON file has the rest."""
    wall = any(cell.control_intervals for cell in cells)
    last = ("p95 ms", "wall s") if wall else ("crash", "timeout")
    table = Table(box=None, pad_edge=False)
    table.add_column("strategy", overflow="fold")
    for title in ("delay", "success (95% CI)", "progress", "holds", *last):
        table.add_column(title, justify="right", no_wrap=True)
    several, task = len({cell.task for cell in cells}) > 1, None
    for cell in cells:
        if several and cell.task != task:
            task = cell.task
            table.add_row(Text(task.partition("/")[2] or task, "bold"))
        ends = (f"{cell.collision_rate:.2f}", f"{cell.timeout_rate:.2f}")
        if cell.control_intervals:
            ends = (f"{cell.control_intervals['p95_ms']:.1f}", f"{cell.rollout_wall_time_s:.1f}")
        table.add_row(
            Text(cell.strategy),
            f"{cell.delay_ms:.0f} ms",
            f"{cell.success_rate:.3f} ({cell.ci95[0]:.2f}–{cell.ci95[1]:.2f})",
            f"{cell.mean_progress:.3f}",
            f"{cell.hold_steps:.1f}",
            *ends,
        )
    return table
