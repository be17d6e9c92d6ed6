"""The rounds: label what was recorded or played, fit, and play again with the result."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from segue.control.executor import default_strategy
from segue.core.errors import ConfigError
from segue.core.policy import Policy, derive_seed
from segue.core.sources import own_code
from segue.core.task import Task
from segue.learn.progress import progress_bar
from segue.learn.reflex.fitting import fit
from segue.learn.reflex.rollouts import roll_out
from segue.learn.reflex.settings import Distilling
from segue.learn.reflex.teacher import Lesson, Teacher, join
from segue.learn.reflex.traces import find_traces, read_lesson
from segue.learn.shards import SUFFIX, DatasetWriter, Shard
from segue.reflex import Identity, Reflex, View
from segue.strategies import parse_strategy

SEEDS = 10**6
"""Rollouts take seeds below this, and benchmarks take seeds above it."""

LEAST_EXAMPLES = 100


def distil(
    policy: Policy,
    work: str | Path,
    *,
    task: Task | None = None,
    traces: str | Path | Sequence[str | Path] = (),
    settings: Distilling | None = None,
    view: View | None = None,
    teacher: Teacher | None = None,
) -> Reflex:
    """Make a reflex for `policy`, from `traces`, from episodes of `task`, or from both.

    Args:
        work: A folder for the labels and checkpoints. The same call again goes on from there,
            and any other starts afresh beside it, but for the labels of traces that still hold.
        traces: Files, or folders of them.
        view: With `teacher`, what the ablations change.
    """
    spec, settings = policy.spec, settings or Distilling()
    view, teacher = view or View.of(spec), teacher or Teacher(policy, settings.pull)
    strategy = parse_strategy(settings.strategy) if settings.strategy else default_strategy(spec)
    if task is None and not traces:
        raise ConfigError("Give recorded runs (--traces), a task to play (--task), or both.")
    if len(settings.bound) not in (0, 1, spec.actions.dim):
        raise ConfigError(f"bound must be one number or {spec.actions.dim}, not {settings.bound}.")
    files = {_digest(path.read_bytes()): path for path in find_traces(traces)}
    made_for = Identity.of(policy)
    labelling = {
        "policy": [made_for, spec, own_code(type(policy))],
        # With only a name to go by, other traces are the one sign of other weights.
        "traces": [] if made_for.fingerprint or made_for.probe else sorted(files),
        "view": type(view).__name__,
        "teacher": type(teacher).__name__,
        **{name: getattr(settings, name) for name in ("pull", "stride", "seed")},
    }
    world = task and [task.name, task.max_steps, getattr(task, "fingerprint", None)]
    source = labelling | {
        "task": [world, own_code(type(task), type(strategy))],
        "traces": sorted(files),
        **{name: value for name, value in vars(settings).items() if name != "rounds"},
    }
    own = _writer(work, source)
    rounds, lessons, reflex = settings.rounds if task else 0, [], None
    for number in range(rounds + 1):
        jobs: dict[str, Callable[[], Lesson]] = {}
        if task is None or (files and not number):
            writer = _writer(work, labelling)
            for name, path in sorted(files.items()):
                seed = derive_seed(settings.seed, int(name, 16))
                read = partial(read_lesson, path, teacher, view, settings.stride, seed)
                jobs[f"trace-{name}"] = read
        else:
            writer = own
            play = partial(roll_out, task, teacher, view, strategy, reflex)
            for place, delay in enumerate(settings.delays_for(spec)):
                generator = np.random.default_rng([settings.seed, number, place])
                seeds = generator.integers(SEEDS, size=settings.episodes).tolist()
                jobs[f"round-{number}-{place}"] = partial(play, delay, seeds, settings.stride)
        lessons += _kept(writer, jobs, f"Labelling, round {number} of {rounds}")
        if (count := len((lesson := join(lessons)).get("label", ()))) < LEAST_EXAMPLES:
            raise ConfigError(
                f"Only {count} ticks could be labelled, and a reflex needs at least "
                f"{LEAST_EXAMPLES}; tens of thousands are usual. Give more traces or episodes, in "
                "which a plan is at least one tick old."
            )
        steps = settings.updates if number == rounds else max(1, settings.updates // 4)
        checkpoint = own.folder / f"round-{number}-{steps}.ckpt"
        reflex = fit(lesson, made_for, view, spec.actions, settings, steps, checkpoint)
    assert reflex is not None
    return reflex


def _writer(work: str | Path, source: dict[str, Any]) -> DatasetWriter:
    """The folder of what depends on `source` and nothing else."""
    plain = msgspec.to_builtins(source, enc_hook=repr)
    return DatasetWriter(Path(work, _digest(msgspec.json.encode(plain))), plain)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _kept(writer: DatasetWriter, jobs: dict[str, Callable[[], Lesson]], title: str) -> list[Lesson]:
    """Each job's lesson, from the disk if an earlier run got that far."""
    with progress_bar(title, len(jobs)) as advance:
        for name, job in jobs.items():
            if not writer.has(name):
                writer.write(name, [lesson] if (lesson := job()) else [])
            advance()
    return [Shard(writer.folder / f"{name}{SUFFIX}").streams for name in jobs]
