"""Running many cells, and keeping each on disk as it ends."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from segue.bench.cell import Cell
from segue.bench.jobs import HELD, Job, fingerprints_of, keys_of, play
from segue.bench.rollout import Episodes
from segue.bench.sweep import Run
from segue.core.errors import ConfigError
from segue.core.files import check_writable, staged_file
from segue.learn.progress import progress_bar
from segue.loading import SHIPPED, bundle_folder
from segue.workers import Workers


class _Kept(msgspec.Struct):
    cell: Cell
    episodes: dict[str, list[Any]]


def run_cells(
    jobs: Sequence[Job],
    workers: Workers | None = None,
    keep: Path | None = None,
    *,
    store: Callable[[list[Run]], object] | None = None,
    seen: Callable[[int, Run], object] = lambda index, run: None,
) -> list[Run]:
    """Play the cells, and give them in the jobs' order. The results do not depend on `workers`.

    Args:
        workers: By default, every local core. Cells on the wall clock run here, one at a time.
        keep: A folder for finished cells. One that is there already is not played again.
        store: Puts all the results in their final place. Only then do the cells leave `keep`.
        seen: Hears of each cell as it ends.
    """
    workers = workers or Workers()
    if keep and keep.is_file():
        raise ConfigError(f"{keep} is a file, but cells are kept in a folder.")
    runs: dict[int, Run] = {}
    in_turn = _runs_in_turn(jobs, workers)
    with closing(HELD):
        checked = _checked(jobs)
        paths = {index: keep / f"{key}.json" for index, (key, _) in checked.items() if keep}
        for index, path in paths.items():
            if run := _read(path):
                seen(index, runs.setdefault(index, run))
        todo = [index for index in checked if index not in runs]
        if paths and todo:
            check_writable(paths[todo[0]])
        with progress_bar("Sweeping", len(jobs), len(runs)) as advance:

            def done(place: int, run: Run) -> None:
                runs[index := todo[place]] = run
                if paths:
                    _write(paths[index], run)
                seen(index, run)
                advance(note=run.cell.task)

            work = [(_located(jobs[index], workers), checked[index][1]) for index in todo]
            if in_turn:
                for place, arguments in enumerate(work):
                    done(place, play(*arguments))
            elif work:
                with workers.serving(play) as run_all:
                    run_all(work, done)
    ordered = [runs[index] for index in range(len(jobs))]
    if store:
        store(ordered)
        for path in paths.values():
            path.unlink(missing_ok=True)
    return ordered


def _runs_in_turn(jobs: Sequence[Job], workers: Workers) -> bool:
    """Timings must not disturb each other, and a large model fills the cores or the GPU alone."""
    if any(job.wall for job in jobs):
        if workers.ray or (workers.workers or 1) > 1:
            raise ConfigError("Wall-clock cells run one at a time. Leave out --workers and --ray.")
        return True
    large = any(job.policy.startswith("lerobot:") or "device" in job.options for job in jobs)
    return large and workers == Workers()


def _checked(jobs: Sequence[Job]) -> dict[int, tuple[str, Any]]:
    """Each job's key and fingerprints, with the jobs that share a task and a policy together."""
    groups: dict[str, list[int]] = {}
    for index, job in enumerate(jobs):
        groups.setdefault(repr((job.task, job.policy, job.options)), []).append(index)
    checked: dict[int, tuple[str, Any]] = {}
    for members in groups.values():
        keys, job = keys_of([jobs[index] for index in members]), jobs[members[0]]
        prints = fingerprints_of(HELD.task(job.task), HELD.policy(job.policy, job.options))
        checked |= {index: (key, prints) for index, key in zip(members, keys, strict=True)}
    return checked


def _located(job: Job, workers: Workers) -> Job:
    """A cluster's workers have another working directory."""
    if workers.ray is None:
        return job
    path = bundle_folder(job.policy) or Path(job.policy).expanduser()
    own = path.exists() and not path.is_relative_to(SHIPPED)
    options = dict(job.options)
    if "reflex" in options:
        options["reflex"] = str(Path(options["reflex"]).resolve())
    return dataclasses.replace(
        job, policy=str(path.resolve()) if own else job.policy, options=options
    )


def _write(path: Path, run: Run) -> None:
    columns = {name: column.tolist() for name, column in run.episodes.columns().items()}
    with staged_file(path) as scratch:
        scratch.write_bytes(msgspec.json.encode(_Kept(run.cell, columns)))


def _read(path: Path) -> Run | None:
    """A cell that is damaged is as good as missing: it is played again."""
    try:
        kept = msgspec.json.decode(path.read_bytes(), type=_Kept)
        columns = {name: np.array(column) for name, column in kept.episodes.items()}
        return Run(kept.cell, Episodes(**columns, stats=[]))
    except (FileNotFoundError, ValueError, TypeError, msgspec.DecodeError):
        return None
