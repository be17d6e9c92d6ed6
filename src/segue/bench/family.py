"""The mean over a family of tasks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from segue.bench.cell import Cell, pooled
from segue.bench.sweep import Run
from segue.core.errors import ConfigError
from segue.core.intervals import mean_interval, wilson_interval
from segue.core.task import Outcome

AVERAGED = (
    "delay_ms",
    "success_rate",
    "collision_rate",
    "timeout_rate",
    "mean_progress",
    "throughput",
    "hold_steps",
    "expired_chunks",
    "arm_action_changes",
)


def family_means(name: str, runs: Sequence[Run]) -> list[Cell]:
    """One cell for each strategy and delay, in which every task of `runs` counts the same.

    The tasks share their seeds, and so may share their luck. Each interval is therefore over the
    seeds, of each seed's mean over the tasks. That of success is Wilson's, for as many independent
    episodes as would vary this much, and never for more than were played.
    """
    groups: dict[tuple[Any, ...], list[Run]] = {}
    earlier: Counter[tuple[Any, ...]] = Counter()
    for run in runs:
        cell = run.cell
        # On the wall clock `delay` is measured, so cells are matched by their order instead.
        key = (cell.strategy, cell.extra_delay_s, cell.clock == "wall" or (cell.delay,))
        earlier[cell.task, key] += 1
        groups.setdefault((key, earlier[cell.task, key]), []).append(run)
    return [_mean(name, group) for group in groups.values()]


def _mean(name: str, runs: Sequence[Run]) -> Cell:
    cells, episodes = [run.cell for run in runs], [run.episodes for run in runs]
    if len(counts := {cell.episodes for cell in cells}) > 1:
        raise ConfigError(f"A mean needs as many episodes of each task, not {sorted(counts)}.")

    def each(field: str) -> list[Any]:
        return [getattr(cell, field) for cell in cells]

    def interval(column: str) -> tuple[float, float]:
        return mean_interval(np.mean([getattr(played, column) for played in episodes], axis=0))

    won = np.array([played.outcome == Outcome.SUCCESS for played in episodes])
    steps = np.array([played.steps for played in episodes])[won]
    holds = np.array([played.holds for played in episodes])[won]
    return msgspec.structs.replace(
        cells[0],
        task=name,
        tasks=len(cells),
        delay=round(np.median(each("delay"))),
        episodes=won.size,
        ci95=_success_interval(won),
        progress_ci95=interval("progress"),
        throughput_ci95=interval("throughput"),
        arm_action_changes_ci95=interval("change"),
        mean_steps=float(steps.mean()) if steps.size else None,
        pause_free_steps=float((steps - holds).mean()) if steps.size else None,
        rejected_chunks=sum(each("rejected_chunks")),
        rollout_wall_time_s=sum(each("rollout_wall_time_s")),
        control_intervals=pooled(each("control_intervals")),
        control_lateness=pooled(each("control_lateness")),
        **{field: float(np.mean(each(field))) for field in AVERAGED},
    )


def _success_interval(won: np.ndarray) -> tuple[float, float]:
    rate, by_seed = float(won.mean()), won.mean(axis=0)
    variance = float(by_seed.var()) / len(by_seed)
    trials = min(won.size, rate * (1 - rate) / variance) if variance else won.size
    return wilson_interval(rate * trials, trials)
