"""The reflex's weights, its arithmetic and its file."""

import codecs
import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from segue.core.errors import ConfigError, FormatError
from segue.core.files import staged_file
from segue.core.policy import Policy, name_of
from segue.core.spec import Rows
from segue.reflex.identity import Identity
from segue.reflex.view import Floats, View

VERSION = 1
FILE = "reflex.json"
FAMILIAR = 3.0
"""Training inputs span −1 to 1. Past this, the network knows nothing and gives no correction."""

T = TypeVar("T", bound=Any)
_ZERO = np.zeros((), np.float32)


def forward(layers: Sequence[tuple[T, T]], x: T, maximum: Callable[[T, Any], T], zero: Any) -> T:
    """A ReLU network, for NumPy's arrays on the robot and torch's in training."""
    for weight, bias in layers[:-1]:
        x = maximum(x @ weight + bias, zero)
    weight, bias = layers[-1]
    return x @ weight + bias


@dataclass(frozen=True, eq=False)
class Reflex:
    """What `segue distil` makes. It has no state, so any number of robots may share one.

    Args:
        columns: The inputs that are read: every observation, and the rest where it changed.
        centre: The middle of each one's range.
        gain: Takes that range to −1…1.
        layers: Weights `(inputs, outputs)` and biases.
        bound: The largest correction of each dimension, in robot units.
        info: How it was made. `prompts` has the `prompt_code` of each that it was taught under.
    """

    made_for: Identity
    view: View
    columns: NDArray[np.intp]
    centre: Floats
    gain: Floats
    layers: Sequence[tuple[Floats, Floats]]
    bound: Floats
    info: dict[str, Any]

    @property
    def multiplies(self) -> int:
        """The multiply-adds of one tick."""
        return sum(weight.size for weight, _ in self.layers)

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.encode())

    def propose(self, inputs: Floats, planned: Rows) -> Rows:
        """The correction, not yet bounded. It is zero where an input is unfamiliar or NaN."""
        x = (inputs.take(self.columns, axis=-1) - self.centre) * self.gain
        if x.shape != inputs.shape:  # a sensor that it does not read may be the one that failed
            x[~np.isfinite(inputs).all(axis=-1)] = np.nan
        if np.maximum.reduce(np.abs(x), axis=None) <= FAMILIAR:
            return self._correction(x, planned)
        familiar = (np.abs(x) <= FAMILIAR).all(axis=-1, keepdims=True)
        return familiar * self._correction(np.where(familiar, x, 0), planned)

    def _correction(self, x: Floats, planned: Rows) -> Rows:
        if x.ndim == 1:
            return self.view.correction(forward(self.layers, x, np.maximum, _ZERO), planned)
        # One product for each episode, so that it is rounded as it would be alone.
        output = forward(self.layers, x[..., None, :], np.maximum, _ZERO)[..., 0, :]
        return self.view.correction(output, planned)

    def check(self, policy: Policy) -> None:
        """Raise `ConfigError` unless this was made for `policy`."""
        spec, seen = policy.spec, View.of(policy.spec)
        fits = (seen.sizes, seen.history) == (self.view.sizes, self.view.history)
        if not (fits and spec.actions.dim == len(self.bound) and self.made_for.matches(policy)):
            raise ConfigError(
                f"This reflex was made for another policy ({self.made_for.name!r}, as it was "
                f"then), not for {name_of(policy)!r}. Make it its own with segue distil."
            )

    def encode(self) -> bytes:
        """JSON, with the arrays as little-endian float32 in base64."""
        arrays = [self.centre, self.gain, self.bound, *(a for pair in self.layers for a in pair)]
        widths = [len(bias) for _, bias in self.layers]
        numbers = b"".join(array.astype("<f4").tobytes() for array in arrays)
        body = _Body(self.made_for, self.view, self.info, self.columns.tolist(), widths, numbers)
        return msgspec.json.encode(_File(VERSION, _crc32(body), body)) + b"\n"

    @staticmethod
    def decode(content: bytes, source: str) -> "Reflex":
        """Undo `encode`. `source` names the content in an error."""
        content = content.removeprefix(codecs.BOM_UTF8)
        try:
            if (version := msgspec.json.decode(content, type=_Header).version) > VERSION:
                raise FormatError(
                    f"{source} has reflex format {version}, and this release reads up to "
                    f"{VERSION}. Upgrade Segue."
                )
            file = msgspec.json.decode(content, type=_File)
            if file.crc32 != _crc32(file.reflex):
                raise ValueError("its checksum is wrong")
            return _assemble(file.reflex)
        except (ValueError, IndexError, OverflowError, RecursionError) as error:
            raise FormatError(f"{source} is damaged, or is not a reflex: {error}.") from error

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Reflex":
        """Read a file, or the one in a folder that `segue distil` wrote."""
        if not isinstance(path, str | os.PathLike):
            raise ConfigError(
                f"A reflex is loaded from the path that segue distil wrote, not from {path!r:.40}. "
                "To use the one that a policy has, pass segue.RTC(reflex=True) to the executor."
            )
        if (file := Path(path).expanduser()).is_dir():
            file /= FILE
        if not file.is_file():
            raise ConfigError(f"There is no reflex at {file}. segue distil makes one.")
        return Reflex.decode(file.read_bytes(), str(file))

    def save(self, path: str | os.PathLike[str]) -> None:
        with staged_file(path) as scratch:
            scratch.write_bytes(self.encode())


def attach(policy: Policy, reflex: "Reflex | str | os.PathLike[str]") -> Policy:
    """Give `policy` a reflex that was made for it, in place of any that it has."""
    loaded = reflex if isinstance(reflex, Reflex) else Reflex.load(reflex)
    loaded.check(policy)
    object.__setattr__(policy, "reflex", loaded)  # a policy may be a frozen dataclass
    return policy


def reflex_of(policy: Policy) -> Reflex:
    """The policy's reflex, once it is known to have been made for it."""
    if not isinstance(reflex := getattr(policy, "reflex", None), Reflex):
        raise ConfigError(f"{name_of(policy)!r} needs a segue.Reflex as .reflex, not {reflex!r}.")
    reflex.check(policy)
    return reflex


class _Body(msgspec.Struct):
    made_for: Identity
    view: View
    info: dict[str, Any]
    columns: list[int]
    widths: list[int]
    numbers: bytes


class _Header(msgspec.Struct):
    version: int


class _File(_Header):
    crc32: int
    reflex: _Body


def _crc32(body: _Body) -> int:
    """Of the values, so that a file which was only reformatted still opens."""
    return zlib.crc32(msgspec.msgpack.encode(msgspec.to_builtins(body), order="sorted"))


def _assemble(body: _Body) -> Reflex:
    numbers, view = np.frombuffer(body.numbers, "<f4").astype(np.float32), body.view
    inputs, dim = len(body.columns), body.widths[-1]
    shapes: list[tuple[int, ...]] = [(inputs,), (inputs,), (dim,)]
    for before, width in zip([inputs, *body.widths], body.widths, strict=False):
        shapes += [(before, width), (width,)]
    parts = np.split(numbers, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    centre, gain, bound, *rest = (a.reshape(s).copy() for a, s in zip(parts, shapes, strict=True))
    if not (np.isfinite(numbers).all() and (bound >= 0).all()):
        raise ValueError("it holds a non-finite number or a negative bound")
    if not (view.rows and min(body.columns) >= 0 and max(body.columns) < view.width(dim)):
        raise ValueError("its network does not fit its inputs")
    layers = list(zip(rest[::2], rest[1::2], strict=True))
    columns = np.array(body.columns, np.intp)
    return Reflex(body.made_for, view, columns, centre, gain, layers, bound, body.info)
