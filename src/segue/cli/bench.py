"""`segue bench`."""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import tyro
from rich.console import Console

from segue.bench.cell import Cell, results_table, write_results
from segue.bench.rollout import check_fit
from segue.bench.slowed import Slowed
from segue.bench.sweep import episode_seeds, evaluate, evaluate_on_wall_clock
from segue.cli.options import Flat, PolicyOptions
from segue.core.checks import check_int, check_positive
from segue.core.errors import ConfigError
from segue.core.files import check_writable
from segue.learn.progress import progress_bar
from segue.strategies import parse_strategy
from segue.tasks import make_task


def main(
    task: str,
    policy: str | None = None,
    strategies: Annotated[tuple[str, ...], tyro.conf.arg(aliases=["--modes"])] = (),
    delays: tuple[int, ...] = (),
    episodes: int | None = None,
    seed: int = 0,
    json: Path | None = None,
    wall_clock: bool = False,
    extra_delay_s: tuple[float, ...] = (),
    control_hz: float | None = None,
    replan_every_steps: int | None = None,
    blend_steps: int | None = None,
    record: Path | None = None,
    options: Annotated[PolicyOptions, Flat] = PolicyOptions(),
) -> None:
    """Sweep strategies against delays. Every cell sees the same episodes.

    Args:
        task: Such as demo or pusht, or package.module:factory.
        policy: By default, the shipped policy that has the task's name.
        strategies: Such as blend or rtc:mask=hard,every=4. By default sync, replace, blend and, if
            the policy inpaints, rtc.
        delays: In ticks. By default 0, 100 and 200 ms; on the wall clock, the policy's own latency.
        episodes: Per cell. By default 256, or 10 on the wall clock.
        seed: Each seed has its own episodes, and none is a demonstration's.
        json: Write the results here.
        wall_clock: Run in real time. --extra-delay-s, --control-hz and --record imply it.
        extra_delay_s: Latencies to add to the policy's own.
        control_hz: Pace the loop at this rate instead of the policy's.
        replan_every_steps: `every`, for each strategy other than sync that does not give its own.
        blend_steps: `steps`, for each blend that does not give its own.
        record: A folder for the trace of every episode.
    """
    wall_clock = bool(wall_clock or extra_delay_s or control_hz is not None or record)
    seeds = episode_seeds(seed, (10 if wall_clock else 256) if episodes is None else episodes)
    for delay in delays:
        check_int("Each delay", delay, least=0)
    for extra_s in extra_delay_s:
        check_positive("extra_delay_s", extra_s, or_zero=True)
    if json:
        check_writable(json)
    parse = partial(parse_strategy, every=replan_every_steps, steps=blend_steps)
    world = make_task(task)
    if policy is None and ":" in task:
        raise ConfigError(f"No policy ships for {task!r}. Give one with --policy.")
    with options.open(policy or world.name) as loaded:
        check_fit(world, loaded)
        names = strategies or ("sync", "replace", "blend", *["rtc"] * loaded.spec.inpaints)
        for name in names:
            parse(name).check(loaded)
        usual = (0,) if wall_clock else sorted({round(s * world.hz) for s in (0, 0.1, 0.2)})
        grid = list(itertools.product(delays or usual, extra_delay_s or (0.0,), names))

        def sweep() -> Iterator[Cell]:
            for delay, extra_s, name in grid:
                if wall_clock:
                    slowed = Slowed(loaded, extra_s, delay, control_hz)
                    stem = re.sub(r"[^\w.=-]", "_", f"{name}-{delay}-{extra_s:g}s")
                    traces = record / stem if record else None
                    yield evaluate_on_wall_clock(world, slowed, name, seeds, parse, traces)
                else:
                    yield evaluate(world, loaded, name, delay, seeds, parse)[0]

        cells: list[Cell] = []
        try:
            with progress_bar("Sweeping", len(grid)) as advance:
                for cell in sweep():
                    cells.append(cell)
                    advance()
        finally:
            if cells:  # what has finished is shown even if the rest was cut short
                Console().print(results_table(cells))
    if json:
        write_results(json, cells, policy=policy or world.name, seed=seed)
