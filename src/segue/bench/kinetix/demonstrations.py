"""Demonstrations of a level by several experts, one to an episode."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from segue.core.errors import ConfigError
from segue.core.task import Outcome
from segue.learn.dataset import Dataset
from segue.learn.demonstrations import ACTION, demonstration_writer
from segue.learn.shards import Episode
from segue.tasks.kinetix import practice
from segue.tasks.kinetix.experts import Expert
from segue.tasks.kinetix.task import Kinetix

FIRST_SEED = 10**12
"""No sweep reaches these seeds."""
EPISODES = 256
"""In one shard, all by one expert."""
GOOD_ENOUGH = 0.65
"""An expert that solves less than this share of what the level's best does is left out."""


def demonstrate(task: Kinetix, expert: Expert, shard: int, spread: float = 1.0) -> list[Episode]:
    """The episodes that the expert solves. With no `spread` it takes its mean action."""
    seeds = range(FIRST_SEED + shard * EPISODES, FIRST_SEED + (shard + 1) * EPISODES)
    generator, observation = np.random.default_rng(shard), task.reset(seeds)
    states, actions, lengths = [], [], np.zeros(EPISODES, int)
    while (running := task.outcome == Outcome.RUNNING).any():
        states.append(observation["state"])
        noise = spread * generator.standard_normal((EPISODES, task.actions.dim))
        actions.append(expert.command(expert.draw(states[-1], noise)))
        observation, lengths = task.step(actions[-1]), lengths + running
    streams = {"state": np.stack(states, 1), ACTION: np.stack(actions, 1)}
    return [
        {name: stream[episode, : lengths[episode]] for name, stream in streams.items()}
        for episode in np.flatnonzero(task.outcome == Outcome.SUCCESS)
    ]


def solve_rates(level: str, experts: Sequence[Expert]) -> list[float]:
    return [len(demonstrate(practice.make(level), each, 0)) / EPISODES for each in experts]


def record(
    level: str, experts: Mapping[int, Expert], ticks: int, spread: float, folder: Path
) -> Dataset:
    """Let the experts, by seed, take turns until there are `ticks`, or go on from `folder`."""
    task, turns = practice.make(level), list(experts.values())
    origin = {"task": task.name, "experts": list(experts), "ticks": ticks, "spread": spread}
    writer, shard = demonstration_writer(folder, task.hz, task.actions, **origin), 0
    while not shard or len(Dataset(folder)) < ticks or writer.has(f"{shard + 1:06d}"):
        for expert in turns:
            shard += 1
            if not writer.has(name := f"{shard:06d}"):
                if not (shown := demonstrate(task, expert, shard, spread)):
                    raise ConfigError(
                        f"An expert never solves {level}. Give more --rollouts, and a new --out."
                    )
                writer.write(name, shown)
    return Dataset(folder)
