"""Reading a dataset: whole episodes of named per-tick streams, cut into windows on demand."""

import copy
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segue.core.errors import ConfigError, FormatError
from segue.learn.shards import difference, open_shards, read_metadata

Indices = NDArray[np.int64]


class Dataset:
    """The episodes of a folder that a `DatasetWriter` filled. They stay on disk until they are cut.

    A *row* is one tick of one episode. Rows are numbered from 0 to `len(dataset)`, episode after
    episode, and each part of a `split` numbers its own.

    Attributes:
        metadata: What the writer was given.
        streams: The shape of one tick, and the dtype, of each stream.
        starts: The first row of each episode.
        lengths: The ticks in each episode.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.metadata = read_metadata(folder)
        self._shards = [shard for shard in open_shards(self.folder) if shard.lengths.size]
        if not self._shards:
            raise ConfigError(f"The dataset {folder} has no episodes yet.")
        self.streams = self._shards[0].layout
        for shard in self._shards:
            if change := difference(shard.layout, self.streams):
                raise FormatError(f"{shard.path} differs from the other shards: it has {change}.")
        each = [shard.lengths for shard in self._shards]
        self._shard_of = np.repeat(np.arange(len(each)), [len(lengths) for lengths in each])
        self._start_in_shard = np.concatenate([_starts(lengths) for lengths in each])
        self.lengths: Indices = np.concatenate(each)
        self.starts = _starts(self.lengths)

    def __len__(self) -> int:
        return int(self.starts[-1] + self.lengths[-1])

    @property
    def fingerprint(self) -> str:
        """Changes whenever the episodes do, so that a checkpoint can tell its own data."""
        checksums = np.array([shard.checksum for shard in self._shards])
        parts = [checksums, self._shard_of, self._start_in_shard]
        return f"{zlib.crc32(np.concatenate(parts, dtype=np.int64).tobytes()):08x}"

    def select(self, episodes: ArrayLike) -> "Dataset":
        """The same data, limited to the episodes that an index array or a mask picks."""
        part, picked = copy.copy(self), np.asarray(episodes)
        if not picked.size or not self.lengths[picked].size:
            raise ConfigError(f"That selection leaves none of the episodes of {self.folder}.")
        part._shard_of, part._start_in_shard = self._shard_of[picked], self._start_in_shard[picked]
        part.lengths = self.lengths[picked]
        part.starts = _starts(part.lengths)
        return part

    def split(self, held_out: float = 0.05, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """Training and validation parts. No episode is in both, and each has at least one."""
        count = len(self.lengths)
        if not 0 < held_out < 1 or count < 2:
            raise ConfigError(
                f"A split needs two episodes or more and a share between 0 and 1, not {count} "
                f"and {held_out}."
            )
        rank = np.random.default_rng(seed).permutation(count)
        held = rank < np.clip(round(held_out * count), 1, count - 1)
        return self.select(~held), self.select(held)

    def rows(self, before: int = 0, after: int = 0) -> Indices:
        """Every row that has `before` earlier and `after` later ticks in its own episode."""
        counts = np.maximum(self.lengths - before - after, 0)
        return np.arange(counts.sum()) + np.repeat(self.starts + before - _starts(counts), counts)

    def windows(self, rows: ArrayLike, offsets: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Cut `stream[row + offset]` for each stream named in `offsets`.

        A stream comes back as `(len(rows), *offsets.shape, *its shape)`, so a plain 0 gives the
        row itself. A window never leaves its episode: the first or last tick is repeated instead.
        """
        self._check(*offsets)
        rows = np.asarray(rows, np.int64)
        if rows.ndim != 1 or (rows.size and not 0 <= rows.min() <= rows.max() < len(self)):
            raise ConfigError(f"rows must be a list of numbers from 0 to {len(self) - 1}.")
        episode = np.searchsorted(self.starts, rows, "right") - 1
        # Sorted by shard, each shard is read with one gather into one slice.
        order = np.argsort(self._shard_of[episode], kind="stable")
        rows, episode = rows[order, None], episode[order, None]
        shards, firsts = np.unique(self._shard_of[episode], return_index=True)
        spans = list(map(slice, firsts, [*firsts[1:], None]))
        tick, last = rows - self.starts[episode], self.lengths[episode] - 1
        cut, restore = {}, np.argsort(order)
        for name, offset in offsets.items():
            shape, dtype = self.streams[name]
            where = self._start_in_shard[episode] + np.clip(tick + np.ravel(offset), 0, last)
            out = np.empty((*where.shape, *shape), dtype)
            for shard, span in zip(shards, spans, strict=True):
                self._shards[shard].streams[name].take(where[span], 0, out[span], "clip")
            cut[name] = out[restore].reshape(len(rows), *np.shape(offset), *shape)
        return cut

    def episodes(self) -> Iterator[dict[str, NDArray[Any]]]:
        """Each episode's streams, as read-only views of the files."""
        for each in zip(*map(self._parts, self.streams), strict=True):
            yield dict(zip(self.streams, each, strict=True))

    def column(self, name: str) -> NDArray[Any]:
        """One whole stream in memory, indexed by row. Meant for small ones, such as labels."""
        return np.concatenate(list(self._parts(name)))

    def moments(self, name: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The mean and standard deviation of a stream, with one episode in memory at a time."""
        mean = sum(part.sum(0, np.float64) for part in self._parts(name)) / len(self)
        squares = sum(np.square(part - mean).sum(0) for part in self._parts(name))
        return np.asarray(mean), np.sqrt(squares / len(self))

    def _parts(self, name: str) -> Iterator[NDArray[Any]]:
        """One stream of each episode."""
        self._check(name)
        places = np.transpose([self._shard_of, self._start_in_shard, self.lengths]).tolist()
        for shard, start, length in places:
            yield self._shards[shard].streams[name][start : start + length]

    def _check(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.streams]:
            raise ConfigError(
                f"{self.folder} has no stream {missing[0]!r}, only {list(self.streams)}."
            )


def _starts(lengths: Indices) -> Indices:
    return np.cumsum(lengths) - lengths
