"""`segue demo`."""

import sys
import tempfile
import webbrowser
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from rich.console import Console

from segue.bench.cell import results_table, write_results
from segue.bench.rollout import record_episode
from segue.bench.slowed import Slowed
from segue.bench.sweep import episode_seeds, evaluate
from segue.control.trace import Trace, read_trace
from segue.core.errors import needs_extra
from segue.core.files import check_writable
from segue.core.policy import Policy
from segue.learn.progress import progress_bar
from segue.loading import load
from segue.strategies import parse_strategy
from segue.strategies.sync import never_blocking
from segue.tasks import make_task

BEST_BASELINE = "replace:every=16"
"""No other settings of sync, replace, blend or ensembling did clearly better at 200 ms."""
STRATEGIES = ("sync", "replace", "blend", "ensemble", BEST_BASELINE, "rtc", "rtc+reflex")
DELAYS = (0, 5, 10)


def typical_episode(outcomes: Mapping[str, NDArray[np.int8]]) -> int:
    """The first episode in which the most strategies end as they most often do."""
    usual = sum(each == np.bincount(each).argmax() for each in outcomes.values())
    return int(np.argmax(usual))


def traced(policy: Policy, name: str, seed: int, delay: int, wall_clock: bool = True) -> Trace:
    """One episode with `delay` ticks of latency, which on the wall clock is really waited for."""
    task, strategy = make_task("demo"), never_blocking(parse_strategy(name))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.mcap")
        if wall_clock:
            record_episode(task, Slowed(policy, delay_ticks=delay), strategy, seed, path)
        else:
            record_episode(task, policy, strategy, seed, path, delay)
        return read_trace(path)


def main(
    out: Path = Path("runs/demo"), no_open: bool = False, seed: int = 0, episodes: int = 256
) -> None:
    """Compare the strategies on the built-in task, and open a report.

    Args:
        out: The folder for report.html and results.json.
        no_open: Do not open a browser.
        seed: Picks the episodes.
        episodes: Per strategy and delay.
    """
    with needs_extra("demo"):
        from segue.report import write_page
    seeds, page = episode_seeds(seed, episodes), out / "report.html"
    check_writable(page)
    task, policy, delay = make_task("demo"), load("demo"), DELAYS[-1]

    cells, outcomes = [], {}
    with progress_bar("Sweeping delays", len(DELAYS) * len(STRATEGIES)) as advance:
        for each in DELAYS:
            for name in STRATEGIES:
                cell, played = evaluate(task, policy, name, each, seeds)
                cells.append(cell)
                outcomes[name] = played.outcome
                advance()
    shown = seeds[typical_episode(outcomes)]

    print("Running each strategy in real time", file=sys.stderr)
    virtual = {name: traced(policy, name, shown, delay, wall_clock=False) for name in STRATEGIES}
    with ThreadPoolExecutor(len(STRATEGIES)) as pool:  # they spend their time asleep
        runs = pool.map(lambda name: traced(policy, name, shown, delay), STRATEGIES)
        wall = dict(zip(STRATEGIES, runs, strict=True))

    note = (
        f"This task was designed to show what delay does: it is an illustration, not evidence. "
        f"Strategies have their defaults, but for {BEST_BASELINE}, the best tuned baseline. The "
        f"animations show episode {shown - seeds[0]}, the first in which the most strategies end "
        f"as they usually do at {delay / task.hz * 1e3:.0f} ms."
    )
    results = msgspec.to_builtins(cells)
    write_page(
        page, traces=virtual, results=results, wall_clock=wall, title="Segue demo", note=note
    )
    write_results(out / "results.json", cells, policy="demo", seed=seed)
    Console().print(results_table(cells))
    print(f"Report: {page}")
    if not no_open:
        webbrowser.open(page.resolve().as_uri())
