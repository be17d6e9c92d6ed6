"""Demonstrations of the demo's shape, at its usual size and ten times that."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from segue.learn.dataset import Dataset
from segue.learn.demonstrations import EPISODES_PER_SHARD, import_npz
from segue.learn.shards import DatasetWriter
from segue.speed.measure import Measurement, race, speedup

TICKS, HORIZON, BATCH = 150, 32, 256
SIZES = {"action": 2, "course": 6, "position": 2, "velocity": 2, "wind": 1}


def _compare(folder: Path, count: int) -> Iterator[Measurement]:
    rng, name = np.random.default_rng(0), f"{count:,} episodes"
    episode = {key: rng.random((TICKS, size), np.float32) for key, size in SIZES.items()}
    whole: dict[str, Any] = {key: np.tile(stream, (count, 1)) for key, stream in episode.items()}
    np.savez(npz := folder / "all.npz", episode_ends=TICKS * np.arange(1, count + 1), **whole)
    started = time.perf_counter()
    import_npz(npz, folder / "imported", 50, kind="delta")
    size = f"{npz.stat().st_size / 1e6:.0f} MB"
    yield Measurement(f"import {name}", time.perf_counter() - started, "s", note=size)

    writer = DatasetWriter(folder / "collected", {})
    for shard in range(count // EPISODES_PER_SHARD):
        writer.write(str(shard), [episode] * EPISODES_PER_SHARD)
    times = race({"npz": lambda: dict(np.load(npz)), "ours": partial(Dataset, writer.folder)}, 5, 1)
    yield speedup(f"open {name}, against numpy.load", times["npz"], times["ours"])

    data, offsets = Dataset(writer.folder), dict.fromkeys(SIZES, np.arange(1))
    offsets["action"] = np.arange(HORIZON)

    def rows() -> np.ndarray:
        return rng.integers(len(data) - HORIZON, size=BATCH)

    def index_memory() -> object:
        drawn = rows()[:, None]
        return {key: whole[key][drawn + offset] for key, offset in offsets.items()}

    times = race({"memory": index_memory, "ours": lambda: data.windows(rows(), offsets)})
    title = f"draw {BATCH} windows from {name}, against indexing arrays in memory"
    yield speedup(title, times["memory"], times["ours"])


def run() -> Iterator[Measurement]:
    for count in (2_000, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            yield from _compare(Path(folder), count)
