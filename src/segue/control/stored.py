"""The bulky messages of a trace, decoded only when they are looked at."""

import tempfile
import weakref
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, TypeVar, overload

import msgspec
import numpy as np
from numpy.typing import NDArray

from segue.core.errors import FormatError

T = TypeVar("T")
U = TypeVar("U")

MOST_IN_MEMORY = 2**23
"""Bytes. The rest wait in a temporary file: an hour of camera frames is gigabytes."""


class Stored(Sequence[tuple[float, T]]):
    """Messages of one type in order of time, each with its seconds since recording began."""

    def __init__(self, kind: type[T], source: str) -> None:
        self._kind, self._source = kind, source
        self._time_s, self._edges = array("d"), array("q", [0])
        self._file = tempfile.SpooledTemporaryFile(MOST_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def extend(self, times_s: list[float], json: list[bytes]) -> None:
        self._time_s.fromlist(times_s)
        self._edges.extend(accumulate(map(len, json), initial=self._edges.pop()))
        self._file.write(b"".join(json))

    @property
    def time_s(self) -> NDArray[np.float64]:
        """The time of every message, without decoding any."""
        return np.asarray(self._time_s)

    def __len__(self) -> int:
        return len(self._time_s)

    def __iter__(self) -> Iterator[tuple[float, T]]:
        return self.read_as(self._kind)

    @overload
    def __getitem__(self, index: int) -> tuple[float, T]: ...
    @overload
    def __getitem__(self, index: slice) -> list[tuple[float, T]]: ...
    def __getitem__(self, index: int | slice) -> Any:
        rows = range(len(self))[index]
        if isinstance(rows, range):
            return list(self.read_as(self._kind, rows))
        return next(self.read_as(self._kind, range(rows, rows + 1)))

    def read_as(self, kind: type[U], rows: range | None = None) -> Iterator[tuple[float, U]]:
        """Decode as a struct that names only the fields wanted, which is much quicker."""
        decode, edges = msgspec.json.Decoder(kind).decode, self._edges
        for row in range(len(self)) if rows is None else rows:
            self._file.seek(edges[row])
            try:
                yield self._time_s[row], decode(self._file.read(edges[row + 1] - edges[row]))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise FormatError(f"{self._source} has a damaged message: {error}") from error
