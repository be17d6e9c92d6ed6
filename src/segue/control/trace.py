"""Reading a trace back, even one whose writer was killed."""

import os
import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
import numpy as np
from mcap.exceptions import EndOfFile, McapError
from mcap.records import Channel, Footer, McapRecord, Message, Metadata
from mcap.stream_reader import StreamReader
from numpy.typing import NDArray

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
        self.time_s, self.indices, self.actions = array("d"), array("q"), array("d")
        self.numbers: dict[str, tuple[int, array[float]]] = {}
        self.texts: dict[str, Timed[str]] = defaultdict(list)

    def add(self, time_s: float, tick: Tick) -> None:
        rows = len(self.time_s)
        for key, value in tick.observation.items():
            if isinstance(value, str):
                if not self.texts[key] or self.texts[key][-1][1] != value:
                    self.texts[key].append((time_s, value))
                continue
            flat, known = value if isinstance(value, list) else [value], self.numbers.get(key)
            if known and len(flat) == known[0] and len(known[1]) == rows * known[0]:
                try:
                    known[1].fromlist(flat)  # the usual case, several times quicker than NumPy
                    continue
                except TypeError:
                    pass
            self._add_numbers(key, value)
        self.time_s.append(time_s)
        self.indices.fromlist([tick.step, tick.tick, tick.chunk, tick.row])
        self.actions.fromlist(tick.action)

    def _add_numbers(self, key: str, value: Any) -> None:
        """Numbers that are new, nested, missing or of another size."""
        try:
            numbers = np.array(value, float)
        except (
            ValueError,
            TypeError,
        ):  # a list of text, which is there for other readers of the file
            return
        size, _ = self.numbers.setdefault(key, (numbers.size, array("d")))
        if numbers.size == size:
            self._filled(key).frombytes(numbers.tobytes())

    def _filled(self, key: str) -> "array[float]":
        size, column = self.numbers[key]
        column.extend([np.nan] * (len(self.time_s) * size - len(column)))
        return column

    def observations(self) -> dict[str, NDArray[np.float64]]:
        return {
            key: np.asarray(self._filled(key)).reshape(len(self.time_s), size)
            for key, (size, _) in self.numbers.items()
        }


def read_trace(path: str | os.PathLike[str]) -> Trace:
    """Read all that was written. A damaged file, or one of a newer release, is a `FormatError`."""
    try:
        with Path(path).open("rb") as file:
            return _read(file, str(path))
    except (McapError, FormatError, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise FormatError(f"{path} is not a readable Segue trace: {error}") from error


def _records(file: IO[bytes]) -> Iterator[McapRecord]:
    """Every whole record. The library hands over a message that the file's end cut short."""
    held = None
    try:
        for record in StreamReader(file, validate_crcs=True, record_size_limit=2**28).records:
            if held is not None:
                yield held
            held = record
    except (EndOfFile, struct.error):
        if isinstance(held, Message):
            try:
                msgspec.json.decode(held.data)
            except msgspec.DecodeError:
                return
    if held is not None:
        yield held


def _read(file: IO[bytes], source: str) -> Trace:
    header, complete, columns = None, False, _Columns()
    events: Timed[Event] = []
    stored: dict[type, Stored[Any]] = {
        kind: Stored(kind, source) for kind in (Asked, Answered, Scene, Picture)
    }
    decode_tick = msgspec.json.Decoder(Tick).decode
    decode_event = msgspec.json.Decoder(Event).decode
    takers: dict[str, Callable[[float, bytes], None]] = {
        TOPICS[Tick]: lambda time_s, json: columns.add(time_s, decode_tick(json)),
        TOPICS[Event]: lambda time_s, json: events.append((time_s, decode_event(json))),
        **{TOPICS[kind]: messages.append for kind, messages in stored.items()},
    }
    channels: dict[int, Callable[[float, bytes], None]] = {}
    for record in _records(file):
        if isinstance(record, Message) and header and record.channel_id in channels:
            channels[record.channel_id]((record.log_time - header.start_ns) / 1e9, record.data)
        elif isinstance(record, Channel):
            if (topic := "/" + record.topic.lstrip("/").partition("/")[0]) in takers:
                channels[record.id] = takers[topic]
        elif isinstance(record, Metadata) and record.name == METADATA_NAME:
            header = _header(record)
        elif isinstance(record, Footer):
            complete = True
    if header is None:
        raise FormatError("it has no Segue header.")
    step, tick, chunk, row = np.asarray(columns.indices).reshape(-1, 4).T
    return Trace(
        header=header,
        time_s=np.asarray(columns.time_s),
        step=step,
        tick=tick,
        chunk=chunk,
        row=row,
        actions=np.asarray(columns.actions).reshape(len(step), header.spec.actions.dim),
        observations=columns.observations(),
        texts=dict(columns.texts),
        requests=stored[Asked],
        answers=stored[Answered],
        events=events,
        scenes=stored[Scene],
        pictures=stored[Picture],
        complete=complete,
    )


def _header(record: Metadata) -> Header:
    if (version := int(record.metadata["version"])) > FORMAT_VERSION:
        raise FormatError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade Segue."
        )
    return msgspec.json.decode(record.metadata["header"], type=Header)
