"""What defines a cell, and playing it in whichever process it is given to."""

import hashlib
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from segue.bench.rollout import check_fit, first_commands
from segue.bench.slowed import Slowed
from segue.bench.sweep import Run, evaluate, evaluate_on_wall_clock
from segue.core.checks import check_int, check_positive
from segue.core.errors import ConfigError
from segue.core.plugins import import_object
from segue.core.policy import Policy
from segue.core.sources import own_code
from segue.core.task import Task
from segue.loading import bundle_folder, load
from segue.strategies import parse_strategy
from segue.tasks import make_task


@dataclass(frozen=True)
class Wall:
    """Play in real time: `extra_s` later than the policy answers, at `hz`, traced to a folder."""

    extra_s: float = 0.0
    hz: float | None = None
    traces: Path | None = None

    def __post_init__(self) -> None:
        check_positive("extra_delay_s", self.extra_s, or_zero=True)


@dataclass(frozen=True)
class Job:
    """One cell, in words that another process can act on.

    Args:
        task: As `make_task` takes it.
        policy: As `segue.load` takes it, with `options`.
        strategy: As it is typed. `defaults` fill in the settings that it leaves out.
        delay: In ticks. On the wall clock, the least that an answer takes.
    """

    task: str
    policy: str
    strategy: str
    delay: int
    seeds: Sequence[int]
    options: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    wall: Wall | None = None

    def __post_init__(self) -> None:
        check_int("Each delay", self.delay, least=0)
        check_int("episodes", len(self.seeds))


class Held:
    """A process's latest task and policy, which are costly to build and serve many cells."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[object, Any]] = {}

    def task(self, name: str) -> Task:
        return self._get("task", name, partial(make_task, name))

    def policy(self, source: str, options: Mapping[str, Any]) -> Policy:
        return self._get("policy", (source, options), partial(load, source, **options))

    def close(self) -> None:
        for kind in list(self._held):
            self._drop(kind)

    def _get(self, kind: str, identity: object, build: Any) -> Any:
        if kind not in self._held or self._held[kind][0] != identity:
            self._drop(kind)
            self._held[kind] = identity, build()
        return self._held[kind][1]

    def _drop(self, kind: str) -> None:
        if kind in self._held and hasattr(old := self._held.pop(kind)[1], "close"):
            old.close()


HELD = Held()


def play(job: Job, fingerprints: tuple[Any, ...]) -> Run:
    """`fingerprints` are the task's and the policy's, where the sweep began."""
    task, policy = HELD.task(job.task), HELD.policy(job.policy, job.options)
    if fingerprints != fingerprints_of(task, policy):
        raise ConfigError(
            f"On {platform.node()}, the task {job.task!r} or the policy {job.policy!r} is not the "
            "one that this sweep began with. Give every node the same files, and run it again."
        )
    parse = partial(parse_strategy, **job.defaults)
    if job.wall is None:
        return evaluate(task, policy, job.strategy, job.delay, job.seeds, parse)
    slowed = Slowed(policy, job.wall.extra_s, job.delay, job.wall.hz)
    return evaluate_on_wall_clock(task, slowed, job.strategy, job.seeds, parse, job.wall.traces)


def fingerprints_of(task: Task, policy: Policy) -> tuple[Any, ...]:
    reflex = getattr(getattr(policy, "reflex", None), "checksum", None)
    return getattr(task, "fingerprint", None), getattr(policy, "fingerprint", None), reflex


def keys_of(jobs: Sequence[Job]) -> list[str]:
    """Check jobs that share a task and a policy, and hash all that each one's result depends on.

    A bundle is known by its checksum, and any other policy also by how it starts an episode.
    """
    first = jobs[0]
    task, policy = HELD.task(first.task), HELD.policy(first.policy, first.options)
    check_fit(task, policy)
    strategies = [parse_strategy(job.strategy, **job.defaults) for job in jobs]
    for strategy in strategies:
        strategy.check(policy)
    world, weights, reflex = fingerprints_of(task, policy)
    if bundle_folder(first.policy) is None:
        weights = weights, first.policy, first_commands(task, policy, first.seeds[0]).tobytes()
    factories = [import_object(name) for name in (first.task, first.policy) if _is_factory(name)]
    shared = [version("segue"), first.task, world, task.max_steps, weights, first.options]
    shared += [repr(policy.spec), own_code(type(task), type(policy), *factories)]
    return [
        _digest(
            shared,
            [job.strategy, strategy.settings(policy.spec), own_code(type(strategy))],
            reflex if strategy.settings(policy.spec).get("reflex") else None,
            [job.delay, list(map(int, job.seeds)), job.wall and (job.wall, platform.node())],
        )
        for job, strategy in zip(jobs, strategies, strict=True)
    ]


def _is_factory(name: str) -> bool:
    return bool(re.fullmatch(r"(?!gym:|lerobot:)[\w.]+:\w+", name)) and not Path(name).exists()


def _digest(*parts: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, enc_hook=repr, order="sorted")).hexdigest()
