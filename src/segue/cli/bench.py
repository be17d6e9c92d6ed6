"""`segue bench`."""

import itertools
import os
import re
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import tyro
from rich.console import Console

from segue.bench.cell import results_table, write_results
from segue.bench.family import family_means
from segue.bench.jobs import HELD, Job, Wall
from segue.bench.runner import run_cells
from segue.bench.sweep import Run, episode_seeds
from segue.cli.options import Flat, PolicyOptions
from segue.core.files import check_writable
from segue.loading import policy_for
from segue.tasks import members
from segue.workers import Workers


def main(
    task: str,
    policy: str | None = None,
    strategies: Annotated[tuple[str, ...], tyro.conf.arg(aliases=["--modes"])] = (),
    delays: tuple[int, ...] = (),
    episodes: int | None = None,
    seed: int = 0,
    json: Path | None = None,
    keep: Path | None = None,
    workers: Annotated[Workers, Flat] = Workers(),
    wall_clock: bool = False,
    extra_delay_s: tuple[float, ...] = (),
    control_hz: float | None = None,
    replan_every_steps: int | None = None,
    blend_steps: int | None = None,
    record: Path | None = None,
    options: Annotated[PolicyOptions, Flat] = PolicyOptions(),
) -> None:
    """Sweep strategies against delays. Every cell sees the same episodes. Run it again to resume.

    Args:
        task: Such as demo, pusht or kinetix/catapult, a family such as kinetix, or
            package.module:factory.
        policy: By default, the shipped policy that has the task's name. For a family, it may be a
            folder with a bundle for each task.
        strategies: Such as blend or rtc:mask=hard,every=4. By default sync, replace, blend and, if
            the policy inpaints, rtc.
        delays: In ticks. By default 0, 100 and 200 ms; on the wall clock, the policy's own latency.
        episodes: Per cell. By default 256, or 10 on the wall clock.
        seed: Each seed has its own episodes, and none is a demonstration's.
        json: Write the results here.
        keep: Keep the finished cells in this folder, for later sweeps to reuse. By default they
            are kept only until this sweep ends.
        wall_clock: Run in real time. --extra-delay-s, --control-hz and --record imply it.
        extra_delay_s: Latencies to add to the policy's own.
        control_hz: Pace the loop at this rate instead of the policy's.
        replan_every_steps: `every`, for each strategy other than sync that does not give its own.
        blend_steps: `steps`, for each blend that does not give its own.
        record: A folder for the trace of every episode.
    """
    wall_clock = bool(wall_clock or extra_delay_s or control_hz is not None or record)
    seeds = episode_seeds(seed, (10 if wall_clock else 256) if episodes is None else episodes)
    if json:
        check_writable(json)
    tasks, given = members(task), options.given()
    defaults = {"every": replan_every_steps, "steps": blend_steps}

    def job(member: str, delay: int, extra_s: float, name: str) -> Job:
        stem = re.sub(r"[^\w.=-]", "_", f"{name}-{delay}-{extra_s:g}s")
        traces = record and record / (member if len(tasks) > 1 else "") / stem
        wall = Wall(extra_s, control_hz, traces) if wall_clock else None
        return Job(member, policy_for(member, policy), name, delay, seeds, given, defaults, wall)

    family = task.strip().strip("/").lower() if len(tasks) > 1 else None

    def store(runs: list[Run]) -> None:
        if json:
            means = family_means(family, runs) if family else []
            cells = [run.cell for run in runs]
            write_results(json, cells, means, policy=policy or family or task, seed=seed)

    ended: dict[int, Run] = {}
    with closing(HELD):
        hz = HELD.task(tasks[0]).hz
        inpaints = HELD.policy(policy_for(tasks[0], policy), given).spec.inpaints
        names = strategies or ("sync", "replace", "blend", *["rtc"] * inpaints)
        usual = (0,) if wall_clock else sorted({round(s * hz) for s in (0, 0.1, 0.2)})
        grid = itertools.product(tasks, delays or usual, extra_delay_s or (0.0,), names)
        jobs, folder = list(itertools.starmap(job, grid)), keep or _unfinished(json)
        try:
            runs = run_cells(
                jobs, workers, folder, store=None if keep else store, seen=ended.__setitem__
            )
            if keep:
                store(runs)
        finally:
            if ended:  # what has finished is shown even if the rest was cut short
                Console().print(results_table([ended[index].cell for index in sorted(ended)]))
    if family:
        means = results_table(family_means(family, runs))
        Console().print(f"\nThe mean over {len(tasks)} tasks:", means, sep="\n")
    if json:
        with suppress(OSError):  # it is not there, or holds the cells of another sweep
            _unfinished(json).rmdir()


def _unfinished(json: Path | None) -> Path:
    if json:
        return json.with_name(f"{json.name}.cells")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "segue", "cells")
