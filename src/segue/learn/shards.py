"""A dataset on disk: `dataset.json`, and one safetensors file per shard of whole episodes.

A shard holds each stream with its episodes end to end, and their lengths. It appears in one rename
and no index lists it, so any number of processes may write, and a kill loses one shard at most.
"""

import math
import re
import shutil
import sys
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from segue.core.errors import ConfigError, FormatError, needs_extra
from segue.core.files import staged_file

with needs_extra("bundle"):
    from safetensors.numpy import save_file

VERSION = 1
HEADER = "dataset.json"
SUFFIX = ".safetensors"
SHARDS = f"[!.]*{SUFFIX}"
LENGTHS = "__lengths__"
DTYPES = {"BOOL": np.dtype(bool)} | {
    f"{code[0].upper()}{8 * int(code[1])}": np.dtype(code)
    for code in ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
}

Episode = Mapping[str, ArrayLike]
"""Streams by name, each `(ticks, ...)`."""

Layout = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]
"""The shape of one tick, and the dtype, of each stream."""


class _Header(msgspec.Struct):
    version: int
    metadata: dict[str, Any] = {}


class DatasetWriter:
    """Start a dataset, or reopen one to add shards. It can be sent to worker processes.

    Args:
        folder: Where the dataset lives.
        metadata: JSON data on what the streams mean and how they were made. Reopening with other
            metadata is refused, so that a resumed collection never mixes two kinds of data.
    """

    def __init__(self, folder: str | Path, metadata: Mapping[str, Any]) -> None:
        self.folder = Path(folder)
        wanted = msgspec.json.decode(msgspec.json.encode(metadata))
        # Listed before the header is looked for, since another writer may be starting too.
        occupied = self.folder.is_file() or any(self.folder.glob("[!.]*"))
        if (self.folder / HEADER).exists():
            if change := difference(read_metadata(folder), wanted):
                raise ConfigError(f"{folder} holds a dataset with {change}. Choose another folder.")
        elif occupied:
            raise ConfigError(f"{folder} exists and holds something else. Choose another folder.")
        else:
            with staged_file(self.folder / HEADER) as scratch:
                header = msgspec.json.encode(_Header(VERSION, wanted))
                scratch.write_bytes(msgspec.json.format(header))

    @property
    def started(self) -> bool:
        """Whether any shard is complete."""
        return any(self.folder.glob(SHARDS))

    def has(self, shard: str) -> bool:
        """Whether `shard` is complete, so that a resumed collection can skip it."""
        return self._path(shard).exists()

    def write(self, shard: str, episodes: Sequence[Episode]) -> None:
        """Store `episodes` under the name `shard`. A shard with none only marks work as done."""
        arrays = _join(episodes)
        with staged_file(self._path(shard)) as scratch:
            save_file(arrays, scratch, {"crc32": str(_checksum(arrays))})
            shutil.copymode(self.folder / HEADER, scratch)  # safetensors lets only its owner read

    def _path(self, shard: str) -> Path:
        if not re.fullmatch(r"\w[\w.-]*", shard):
            raise ConfigError(f"A shard's name has letters, digits, '.' and '-', not {shard!r}.")
        return self.folder / f"{shard}{SUFFIX}"


def difference(found: Mapping[str, Any], wanted: Mapping[str, Any]) -> str | None:
    """The first setting that differs, in words."""
    for key in {**found, **wanted}:
        old, new = found.get(key), wanted.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            if change := difference(old, new):
                return change
        elif old != new:
            return f"{key} = {old!r}, not {new!r}"
    return None


def read_metadata(folder: str | Path) -> dict[str, Any]:
    path = Path(folder, HEADER)
    if not path.is_file():
        raise ConfigError(f"{folder} is not a dataset: it has no {HEADER}.")
    try:
        header = msgspec.json.decode(path.read_bytes(), type=_Header)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FormatError(f"{path} is damaged: {error}.") from error
    if header.version != VERSION:
        raise FormatError(
            f"{folder} has dataset format {header.version}, and this release reads {VERSION}. "
            "Upgrade Segue."
        )
    return header.metadata


class Shard:
    """One file, checked and memory-mapped. (safetensors' own NumPy reader would copy it.)"""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.streams, self.checksum = _map(path)
            self.lengths: NDArray[np.int64] = self.streams.pop(LENGTHS)
        except (ValueError, LookupError, TypeError, AttributeError, msgspec.DecodeError) as error:
            raise FormatError(
                f"{path} is damaged ({error}). Delete it, and run the collection again."
            ) from error

    @property
    def layout(self) -> Layout:
        return layout_of(self.streams)


def open_shards(folder: Path) -> list[Shard]:
    paths = sorted(folder.glob(SHARDS))
    if sys.platform != "win32":
        import resource

        # Each mapping holds its file open, and a process often starts with room for only 256.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if len(paths) > soft // 8:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + len(paths), hard), hard))
    return [Shard(path) for path in paths]


def _map(path: Path) -> tuple[dict[str, NDArray[Any]], int]:
    raw = np.asarray(np.memmap(path, np.uint8, mode="r"))
    start = 8 + int(raw[:8].view("<u8")[0])
    if start > len(raw):
        raise ValueError("it is cut short")
    entries = msgspec.json.decode(raw[8:start].data)
    checksum = int(entries.pop("__metadata__")["crc32"])
    if start + max(entry["data_offsets"][1] for entry in entries.values()) > len(raw):
        raise ValueError("it is cut short")
    arrays = {
        name: raw[start:][slice(*entry["data_offsets"])]
        .view(DTYPES[entry["dtype"]])
        .reshape(entry["shape"])
        for name, entry in entries.items()
    }
    if _checksum(arrays) != checksum:
        raise ValueError("wrong checksum")
    return arrays, checksum


def _checksum(arrays: Mapping[str, NDArray[Any]]) -> int:
    crc = 0
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name}{array.shape}{array.dtype.str}".encode(), crc)
        crc = zlib.crc32(array.reshape(-1).view(np.uint8).data, crc)
    return crc


def layout_of(streams: Mapping[str, NDArray[Any]]) -> Layout:
    return {name: (array.shape[1:], array.dtype) for name, array in sorted(streams.items())}


def _join(episodes: Sequence[Episode]) -> dict[str, NDArray[Any]]:
    each = [{name: np.asarray(stream) for name, stream in one.items()} for one in episodes]
    lengths = [_length(index, streams, layout_of(each[0])) for index, streams in enumerate(each)]
    joined = {
        name: np.ascontiguousarray(np.concatenate([streams[name] for streams in each]))
        for name in (each[0] if each else ())
    }
    return joined | {LENGTHS: np.array(lengths, np.int64)}


def _length(index: int, streams: Mapping[str, NDArray[Any]], layout: Layout) -> int:
    ticks = {name: len(array) if array.ndim else 0 for name, array in streams.items()}
    if len(set(ticks.values())) != 1 or 0 in ticks.values():
        raise ConfigError(
            f"Each stream of an episode needs one row per tick, but episode {index} has {ticks}."
        )
    if change := difference(layout_of(streams), layout):
        raise ConfigError(f"Episode {index} differs from the first: it has {change}.")
    for name, array in streams.items():
        if name.startswith("__") or array.dtype not in DTYPES.values() or not array.size:
            raise ConfigError(
                f"Stream {name!r} must hold numbers under a name that does not start with '__'; "
                f"it has {math.prod(array.shape[1:])} of {array.dtype} per tick."
            )
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ConfigError(f"Stream {name!r} of episode {index} holds a NaN or an infinity.")
    return next(iter(ticks.values()))
