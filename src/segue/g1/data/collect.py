"""Record a dataset on every core. A killed run goes on with the shards that are missing."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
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
from segue.learn.progress import progress_bar
from segue.learn.shards import SUFFIX, DatasetWriter, Episode, Shard
from segue.workers import Workers


def collect(
    folder: str | Path,
    collection: Collection,
    teacher: str | Path | None = None,
    student: StudentFactory | None = None,
    workers: Workers | None = None,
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
    with (
        progress_bar("Collecting", shards) as advance,
        (workers or Workers()).serving(record) as run,
    ):

        def count(number: int) -> None:
            tally[...] += _count(writer, number, len(syllabus.behaviours))
            advance(note=f"{tally[0].sum()} falls")

        def store(numbers: Sequence[int], index: int, episodes: Sequence[Episode]) -> None:
            writer.write(_name(numbers[index]), episodes)
            count(numbers[index])

        for numbers in _rounds(shards):
            weights = emphasis(*tally)
            todo = [number for number in numbers if not writer.has(_name(number))]
            for number in set(numbers).difference(todo):
                count(number)
            jobs = [(collection, syllabus, student, weights, number) for number in todo]
            run(jobs, partial(store, todo))
    counts = zip(syllabus.behaviours, tally.T.tolist(), strict=True)
    return {behaviour.name: (falls, ticks) for behaviour, (falls, ticks) in counts}


def _rounds(shards: int) -> Iterator[range]:
    """The sampler adapts after 4, 16, 64, … shards, so the data never depends on the workers."""
    first, end = 0, 4
    while first < shards:
        yield range(first, min(end, shards))
        first, end = end, 4 * end


def _name(number: int) -> str:
    return f"{number:06}"


def _count(writer: DatasetWriter, number: int, behaviours: int) -> np.ndarray:
    """Each behaviour's falls and ticks in a shard."""
    streams = Shard(writer.folder / f"{_name(number)}{SUFFIX}").streams
    counted = (streams["fell"], ~streams["shot"])
    return np.array([np.bincount(streams["label"][rows], None, behaviours) for rows in counted])


def _checksum(arrays: Iterable[np.ndarray]) -> int:
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))
