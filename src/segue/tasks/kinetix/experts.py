"""Experts for a level: PPO (Schulman et al., 2017) on the quick engine, under Segue's trainer."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import needs_extra
from segue.learn.settings import Training
from segue.learn.trainer import train
from segue.tasks.kinetix.level import Level
from segue.tasks.kinetix.quick import QuickEngine
from segue.tasks.kinetix.search import find_waypoints
from segue.tasks.kinetix.task import MAX_STEPS, NOISE

with needs_extra("train"):
    import torch
    from torch import Tensor, nn

WORLDS, DECISIONS = 256, 32
"""A rollout is this many decisions in each of this many worlds."""
EPOCHS, MINIBATCHES = 3, 8
DISCOUNT, LAMBDA, CLIP, ENTROPY = 0.99, 0.92, 0.2, 0.005
ROAMING = WORLDS // 2
"""This many worlds restart at a waypoint, so that an expert meets the end of a level early."""


class Lesson(NamedTuple):
    """How a level is rewarded and explored. Solving it is worth 1."""

    approach: float = 0.15
    """For each metre by which green comes nearer to blue than it has been."""
    cautious: bool = False
    """Moving away costs as much, and failing costs 1. That teaches most levels to keep still."""
    holds: tuple[tuple[float, int], ...] = ((0.25, 4), (0.6, 2), (1.0, 1))
    """Until this share of the run, each action is held for this many ticks, to explore further."""


LESSONS = {"trampoline": Lesson(0.5, True, ((0.1, 4), (0.3, 2), (1.0, 1)))}
"""Otherwise its experts stake all on the second bounce, which hits one time in four."""


def _network(inputs: int, outputs: int) -> nn.Module:
    last = nn.Linear(64, outputs)
    nn.init.normal_(last.weight, std=0.01)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, 128), nn.SiLU(), nn.Linear(128, 64), nn.SiLU(), last)


class Expert(nn.Module):
    """A Gaussian policy whose −1 to 1 spans each action's range, with its critic."""

    mean: Tensor
    variance: Tensor

    def __init__(self, level: Level) -> None:
        super().__init__()
        start, self.least = torch.tensor(level.observe(level.start(1))[0]), level.least
        self.actor, self.critic = _network(len(start), len(self.least)), _network(len(start), 1)
        self.log_std = nn.Parameter(torch.full((len(self.least),), -0.3))
        self.register_buffer("mean", start)
        self.register_buffer("variance", torch.ones_like(start))

    def scaled(self, state: Any) -> Tensor:
        return ((torch.as_tensor(state) - self.mean) / (self.variance.sqrt() + 0.1)).clamp(-6, 6)

    @torch.no_grad()
    def draw(self, state: NDArray[Any], noise: NDArray[Any]) -> Tensor:
        return self.actor(self.scaled(state)) + self.log_std.exp() * torch.tensor(noise).float()

    def command(self, drawn: Tensor) -> NDArray[np.float32]:
        return self.least + (1 - self.least) * (drawn.numpy().clip(-1, 1) + 1) / 2

    def log_likelihood(self, centre: Tensor, drawn: Tensor) -> Tensor:
        return (-0.5 * ((drawn - centre) / self.log_std.exp()) ** 2 - self.log_std).sum(-1)


class _Practice:
    """Worlds that restart when they end, and the minibatches that they yield."""

    def __init__(self, level: Level, expert: Expert, seed: int) -> None:
        self._level, self._expert, self._engine = level, expert, QuickEngine(level)
        self.lesson = LESSONS.get(level.name, Lesson())
        self._engine.reset(range(WORLDS))
        self._starts = self._engine.worlds.copy()
        self._waypoints = find_waypoints(level, seed)
        self._age, self._nearest = np.zeros(WORLDS, int), level.distance(self._engine.worlds)

    def _advance(
        self, command: NDArray[Any], hold: int, generator: np.random.Generator
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The reward, and whether the episode has ended."""
        level, worlds, least = self._level, self._engine.worlds, -int(self.lesson.cautious)
        verdict = self._engine.hold(generator.normal(command, NOISE), hold)
        nearer = np.nan_to_num(self._nearest - level.distance(worlds)).clip(least, 1)
        self._nearest -= nearer
        self._age += hold
        ended = (verdict != 0) | (self._age >= MAX_STEPS)
        worlds[ended], self._age[ended] = self._starts[ended], 0
        roaming = np.flatnonzero(ended[:ROAMING])
        worlds[roaming] = generator.choice(self._waypoints, len(roaming))
        self._age[roaming] = MAX_STEPS // 2
        self._nearest[ended] = level.distance(worlds[ended])
        return self.lesson.approach * nearer + np.maximum(verdict, least), ended

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def _rollout(self, hold: int, generator: np.random.Generator) -> list[Tensor]:
        expert, steps = self._expert, []
        for _ in range(DECISIONS):
            state = self._level.observe(self._engine.worlds)
            drawn = expert.draw(state, generator.standard_normal((WORLDS, len(expert.least))))
            steps.append((state, drawn, *self._advance(expert.command(drawn), hold, generator)))
        states, drawn, reward, ended = (
            torch.tensor(np.stack(column)).float() for column in zip(*steps, strict=True)
        )
        last = expert.scaled(self._level.observe(self._engine.worlds))
        value = expert.critic(torch.cat([expert.scaled(states), last[None]]))[..., 0]
        kept = DISCOUNT ** ((hold + 1) / 2) * (1 - ended)
        advantage = reward + kept * value[1:] - value[:-1]
        for step in reversed(range(DECISIONS - 1)):
            advantage[step] += LAMBDA * kept[step] * advantage[step + 1]
        before = expert.log_likelihood(expert.actor(expert.scaled(states)), drawn)
        expert.mean.lerp_(states.mean((0, 1)), 0.02)
        expert.variance.lerp_((states - expert.mean).square().mean((0, 1)), 0.05)
        whitened = (advantage - advantage.mean()) / (advantage.std() + 1e-3)
        columns = expert.scaled(states), drawn, before, whitened, advantage + value[:-1]
        return [column.flatten(0, 1) for column in columns]

    def minibatches(self, share: float, generator: np.random.Generator) -> Iterator[list[Tensor]]:
        hold = next(ticks for until, ticks in self.lesson.holds if min(share, 1) <= until)
        columns = self._rollout(hold, generator)
        for _ in range(EPOCHS):
            for rows in torch.randperm(WORLDS * DECISIONS).chunk(MINIBATCHES):
                yield [column[rows] for column in columns]


def train_expert(level: Level, seed: int, rollouts: int, checkpoint: Path) -> Expert:
    """Train an expert, or go on from `checkpoint`. A finished one is only read."""
    torch.manual_seed(seed)
    expert = Expert(level)
    practice, batches = cache(partial(_Practice, level, expert, seed)), iter(list[list[Tensor]]())
    expert.register_buffer("rollouts", done := torch.zeros(()))

    def loss(generator: np.random.Generator) -> Tensor:
        nonlocal batches
        if (batch := next(batches, None)) is None:
            batch = next(batches := practice().minibatches(float(done / rollouts), generator))
            done.add_(1)
        inputs, drawn, before, advantage, target = batch
        centre = expert.actor(inputs).float()
        ratio = (expert.log_likelihood(centre, drawn) - before).clamp(max=2).exp()
        gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
        error = expert.critic(inputs)[:, 0] - target
        saturation = (centre.abs() - 1.2).relu().square().mean()
        return (
            error.square().mean() - gain.mean() + 0.01 * saturation - ENTROPY * expert.log_std.sum()
        )

    steps = rollouts * EPOCHS * MINIBATCHES
    settings = Training(steps, 2e-3, weight_decay=0, warmup=20, flat=0.6, seed=seed, bf16=False)
    train(expert, loss, settings, checkpoint, recipe={"level": level.name})
    return expert
