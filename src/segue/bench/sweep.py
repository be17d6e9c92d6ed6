"""Scoring a strategy at a delay. Every cell of a sweep sees the same episodes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from segue.bench.cell import Cell, pooled, summarise
from segue.bench.rollout import Episodes, check_fit, play_batch, record_episode
from segue.bench.slowed import Slowed
from segue.core.checks import check_int
from segue.core.policy import Policy
from segue.core.task import Task
from segue.strategies import Strategy, Sync, parse_strategy

SEED_BLOCK = 10**6
LOCKSTEP = 1024
"""The most episodes that run at once, which bounds memory."""


class Run(NamedTuple):
    cell: Cell
    episodes: Episodes


def episode_seeds(seed: int, episodes: int) -> range:
    """Each `seed` has its own block of episodes. Demonstrations use none of them."""
    check_int("seed", seed, least=0)
    check_int("episodes", episodes, most=SEED_BLOCK)
    return range((seed + 1) * SEED_BLOCK, (seed + 1) * SEED_BLOCK + episodes)


def evaluate(
    task: Task,
    policy: Policy,
    text: str,
    delay: int,
    seeds: Sequence[int],
    parse: Callable[[str], Strategy] = parse_strategy,
) -> Run:
    """On the virtual clock, with `delay` ticks between each request and its answer."""
    check_fit(task, policy)
    strategy = parse(text)
    groups = (seeds[start : start + LOCKSTEP] for start in range(0, len(seeds), LOCKSTEP))
    played = Episodes.join([play_batch(task, policy, strategy, delay, group) for group in groups])
    settings = strategy.settings(policy.spec) | (
        {"block": False} if isinstance(strategy, Sync) else {}
    )
    return Run(summarise(task, played, text, settings, delay, task.hz), played)


def evaluate_on_wall_clock(
    task: Task,
    policy: Slowed,
    text: str,
    seeds: Sequence[int],
    parse: Callable[[str], Strategy] = parse_strategy,
    traces: Path | None = None,
) -> Run:
    """In real time, one episode after another. `delay` is the measured median latency, in ticks."""
    strategy, hz = parse(text), policy.spec.hz
    played = Episodes.join(
        [
            record_episode(task, policy, strategy, seed, traces and traces / f"{seed}.mcap")
            for seed in seeds
        ]
    )
    latency_ms = float(np.median([stats["latency"]["p50_ms"] for stats in played.stats]))
    delay = int(np.ceil(latency_ms * hz / 1e3))
    cell = msgspec.structs.replace(
        summarise(task, played, text, strategy.settings(policy.spec), delay, hz),
        clock="wall",
        delay_ms=latency_ms,
        extra_delay_s=policy.extra_s,
        control_intervals=pooled([stats["control_intervals"] for stats in played.stats]),
        control_lateness=pooled([stats["control_lateness"] for stats in played.stats]),
    )
    return Run(cell, played)
