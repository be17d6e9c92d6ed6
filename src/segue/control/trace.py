"""Reading a trace back, even one whose writer was killed."""

import functools
import logging
import operator
import os
import struct
from array import array
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from mcap.exceptions import McapError
from mcap.records import Metadata
from numpy.typing import NDArray
from zstandard import ZstdError

from segue.control.container import Reader
from segue.control.messages import (
    FORMAT_VERSION,
    METADATA_NAME,
    TOPICS,
    Answered,
    Asked,
    Event,
    Header,
    Picture,
    Tick,
)
from segue.control.stored import Stored
from segue.core.errors import FormatError
from segue.core.task import Scene

T = TypeVar("T")
Timed = list[tuple[float, T]]
"""Messages, each with its time in seconds since recording began."""

log = logging.getLogger("segue")
_decode_ticks = msgspec.json.Decoder(list[Tick]).decode
_DAMAGE = (
    *(FormatError, McapError, ZstdError, msgspec.DecodeError, struct.error),
    *(ValueError, KeyError, OverflowError, RecursionError),
)


@dataclass(frozen=True)
class Trace:
    """A whole run. Its arrays have a row per recorded step; `chunk` and `row` are −1 in a hold."""

    header: Header
    time_s: NDArray[np.float64]
    step: NDArray[np.int64]
    tick: NDArray[np.int64]
    chunk: NDArray[np.int64]
    row: NDArray[np.int64]
    actions: NDArray[np.float64]
    observations: dict[str, NDArray[np.float64]]
    """Flattened to `(steps, size)`, with NaN wherever a step lacked a number."""
    texts: dict[str, Timed[str]]
    """Each text observation, such as the prompt, whenever it changed."""
    requests: Stored[Asked]
    answers: Stored[Answered]
    events: Timed[Event]
    scenes: Stored[Scene]
    pictures: Stored[Picture]
    complete: bool
    """False if the file ends early, as after a crash."""


class _Columns:
    """Ticks, gathered into flat buffers so that memory is that of the numbers alone."""

    def __init__(self) -> None:
        self.time_s, self.actions = array("d"), array("d")
        self.step, self.tick, self.chunk, self.row = (array("q") for _ in range(4))
        self.numbers: dict[str, tuple[int, array[float]]] = {}
        self.texts: dict[str, Timed[str]] = defaultdict(list)

    def extend(self, times_s: list[float], ticks: list[Tick]) -> None:
        seen = [tick.observation for tick in ticks]
        for key in dict.fromkeys(chain.from_iterable(seen)):
            values = [each.get(key) for each in seen]
            if not self._extend_evenly(key, times_s[0], values):
                for row, value in enumerate(values):
                    self._add(key, len(self.time_s) + row, times_s[row], value)
        self.time_s.fromlist(times_s)
        self.step.fromlist([tick.step for tick in ticks])
        self.tick.fromlist([tick.tick for tick in ticks])
        self.chunk.fromlist([tick.chunk for tick in ticks])
        self.row.fromlist([tick.row for tick in ticks])
        self.actions.frombytes(_packed([tick.action for tick in ticks]))

    def _extend_evenly(self, key: str, time_s: float, values: list[Any]) -> bool:
        """The usual cases: one text throughout, or as many numbers on every tick."""
        if isinstance(first := values[0], str):
            if even := values.count(first) == len(values):
                self._add(key, len(self.time_s), time_s, first)
            return even
        try:
            size, numbers = np.size(first), _packed(values)
        except (ValueError, TypeError, struct.error):
            return False
        if even := size == self.numbers.setdefault(key, (size, array("d")))[0]:
            self._filled(key, len(self.time_s)).frombytes(numbers)
        return even

    def _add(self, key: str, row: int, time_s: float, value: Any) -> None:
        if isinstance(value, str):
            if not self.texts[key] or self.texts[key][-1][1] != value:
                self.texts[key].append((time_s, value))
        elif value is not None:
            with suppress(ValueError, TypeError):  # a list of text is for other readers of the file
                numbers = np.array(value, float)
                if numbers.size == self.numbers.setdefault(key, (numbers.size, array("d")))[0]:
                    self._filled(key, row).frombytes(numbers.tobytes())

    def _filled(self, key: str, rows: int) -> "array[float]":
        size, column = self.numbers[key]
        column.extend(array("d", [np.nan]) * (rows * size - len(column)))
        return column

    def observations(self) -> dict[str, NDArray[np.float64]]:
        rows = len(self.time_s)
        return {
            key: np.asarray(self._filled(key, rows)).reshape(rows, size)
            for key, (size, _) in self.numbers.items()
        }


def _packed(rows: list[Any]) -> bytes:
    """Even rows of numbers as doubles, several times quicker than NumPy converts them."""
    while rows and isinstance(rows[0], list):
        if len(set(map(len, rows))) > 1:
            raise ValueError("its rows differ in length.")
        rows = functools.reduce(operator.iadd, rows, [])
    return struct.pack(f"{len(rows)}d", *rows)


def read_trace(path: str | os.PathLike[str]) -> Trace:
    """Read all that was written. A damaged file, or one of a newer release, is a `FormatError`."""
    try:
        with Path(path).open("rb") as file:
            trace = _read(file, str(path))
    except _DAMAGE as error:
        raise FormatError(f"{path} is not a readable Segue trace: {error}") from error
    if not trace.complete:
        log.warning("%s is cut short, as after a crash. It has %d steps.", path, len(trace.step))
    return trace


def _read(file: BufferedReader, source: str) -> Trace:
    header, reader, columns = None, Reader(file), _Columns()
    stored: dict[str, Stored[Any]] = {
        topic: Stored(kind, source) for kind, topic in TOPICS.items() if kind is not Tick
    }
    for found in reader:
        if isinstance(found, Metadata):
            header = _header(found) if found.name == METADATA_NAME else header
            continue
        if header is None:
            break
        times_s = [(time_ns - header.start_ns) / 1e9 for time_ns in found.times_ns]
        if found.topic == TOPICS[Tick]:
            columns.extend(times_s, _decode_ticks(b"[%b]" % b",".join(found.json)))
        elif found.topic in stored:
            stored[found.topic].extend(times_s, found.json)
    if header is None:
        raise FormatError("it has no Segue header.")
    return Trace(
        header=header,
        time_s=np.asarray(columns.time_s),
        step=np.asarray(columns.step),
        tick=np.asarray(columns.tick),
        chunk=np.asarray(columns.chunk),
        row=np.asarray(columns.row),
        actions=np.asarray(columns.actions).reshape(len(columns.step), header.spec.actions.dim),
        observations=columns.observations(),
        texts=dict(columns.texts),
        requests=stored[TOPICS[Asked]],
        answers=stored[TOPICS[Answered]],
        events=list(stored[TOPICS[Event]]),
        scenes=stored[TOPICS[Scene]],
        pictures=stored[TOPICS[Picture]],
        complete=reader.complete,
    )


def _header(record: Metadata) -> Header:
    if (version := int(record.metadata["version"])) > FORMAT_VERSION:
        raise FormatError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade Segue."
        )
    return msgspec.json.decode(record.metadata["header"], type=Header)
