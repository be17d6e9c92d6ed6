"""Record a dataset on every core. A killed run goes on with the shards that are missing."""

import zlib
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from dataclasses import asdict
from pathlib import Path

import numpy as np

from segue.core.errors import ConfigError
from segue.g1 import robot
from segue.g1.behaviours import Behaviour
from segue.g1.data.rollout import StudentFactory, record
from segue.g1.data.script import emphasis
from segue.g1.data.settings import Collection
from segue.g1.teachers import gait
from segue.g1.teachers.team import Syllabus
from segue.g1.workers import process_pool, worker_count
from segue.learn.progress import progress_bar
from segue.learn.shards import SUFFIX, DatasetWriter, Shard

SHARD_TIMEOUT_S = 3600


def collect(
    folder: str | Path,
    collection: Collection,
    teacher: str | Path | None = None,
    student: StudentFactory | None = None,
    workers: int | None = None,
    added: Sequence[tuple[Behaviour, np.ndarray]] = (),
) -> dict[str, tuple[int, int]]:
    """Write a dataset to `folder`, and return each behaviour's falls and ticks.

    Args:
        teacher: A file from `segue g1 tune`; by default, the one that ships.
        student: Drives instead of the teachers, which then only label.
        added: More behaviours, each with its clip, from `clipfile.read_clips`.
    """
    if collection.shoot_every and student is None:
        raise ConfigError("shoot_every needs a student to branch from. Use `segue g1 dagger`.")
    for behaviour, _ in added:
        # A clip that starts in mid-episode is cut off with it, and its end would never be seen.
        if (needed := behaviour.ticks * 3 // 2) > collection.episode:
            raise ConfigError(
                f"The clip {behaviour.name!r} lasts {behaviour.seconds:.1f} s, so episode must be "
                f"at least {needed} ticks, not {collection.episode}. Raise it, or cut the clip."
            )
    workers = worker_count(workers)
    syllabus = Syllabus.build(gait.load(teacher), added)
    settings = {name: value for name, value in asdict(collection).items() if name != "ticks"}
    writer = DatasetWriter(
        folder,
        {
            "robot": robot.NAME,
            "driver": "student" if student else "teacher",
            "teacher": _checksum(array for _, array in sorted(syllabus.weights.items())),
            "added_clips": _checksum(clip for _, clip in added),
            "collection": settings,
            "behaviours": [behaviour.describe() for behaviour in syllabus.behaviours],
        },
    )
    shards = -(-collection.ticks // (collection.robots * collection.episode))
    tally = np.zeros((2, len(syllabus.behaviours)), int)
    running: deque[Future[np.ndarray]] = deque()
    with progress_bar("Collecting", shards) as advance, process_pool(workers) as pool:
        # Shards are counted in order, so that the sampler's weights never depend on timing.
        for number in range(shards + 2 * workers):
            if number >= 2 * workers:
                tally += running.popleft().result(timeout=SHARD_TIMEOUT_S)
                advance(note=f"{tally[0].sum()} falls")
            if number < shards:
                job = (writer, collection, syllabus, student, emphasis(*tally), number)
                running.append(pool.submit(_shard, *job))
    counts = zip(syllabus.behaviours, tally.T.tolist(), strict=True)
    return {behaviour.name: (falls, ticks) for behaviour, (falls, ticks) in counts}


def _shard(
    writer: DatasetWriter,
    collection: Collection,
    syllabus: Syllabus,
    student: StudentFactory | None,
    weights: np.ndarray,
    number: int,
) -> np.ndarray:
    """Record a shard unless it exists, and count each behaviour's falls and ticks in it."""
    name = f"{number:06}"
    if not writer.has(name):
        writer.write(name, record(collection, syllabus, student, weights, number))
    streams = Shard(writer.folder / f"{name}{SUFFIX}").streams
    counted = (streams["fell"], ~streams["shot"])
    return np.array([np.bincount(streams["label"][rows], None, len(weights)) for rows in counted])


def _checksum(arrays: Iterable[np.ndarray]) -> int:
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))
