"""Arrays as openpi marks them: maps of the binary keys `__ndarray__`, `data`, `dtype`, `shape`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import FormatError, ObservationError
from segue.net import limits

# Looked up, never parsed: NumPy's own parser also builds object and structured types.
_DTYPES = {
    dtype.str: dtype
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
    for dtype in (np.dtype(f"<{code}"), np.dtype(f">{code}"))
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_MOST_AXES = 8


def bytes_of(array: NDArray[Any]) -> memoryview:
    """The array's data in C order, copied only if it is not laid out so."""
    if array.dtype not in _NAMES:
        raise ObservationError(f"Only numbers and strings can be sent, not {array.dtype} arrays.")
    return array.ravel().view(np.uint8).data


def describe(value: Any) -> Any:
    """What stands for `value` on the wire, where MessagePack has no type for it."""
    if type(value) is not np.ndarray and isinstance(value, Mapping | str):
        return str(value) if isinstance(value, str) else dict(value)
    array = np.asarray(value)
    return {
        b"__ndarray__": True,
        b"data": bytes_of(array),
        b"dtype": _NAMES[array.dtype],
        b"shape": array.shape,
    }


def revive(found: dict[Any, Any]) -> Any:
    """The array or scalar that a map stands for, or else the map."""
    if b"__ndarray__" in found:
        data, name, shape = found.get(b"data"), found.get(b"dtype"), found.get(b"shape")
        if shape == [] and isinstance(name, str) and name.startswith("<U"):
            return _text(data)
        return build(data, name, shape)
    if b"__npgeneric__" not in found:
        return found
    value = found.get(b"data")
    if isinstance(value, str):
        return value
    dtype = _dtype(found.get(b"dtype"))
    if isinstance(value, int | float):
        try:
            with np.errstate(over="raise"):
                return dtype.type(value)
        except (ArithmeticError, ValueError):
            pass
    raise FormatError(f"A scalar's data is not a number that fits {dtype}.")


def build(data: object, dtype: object, shape: object) -> NDArray[Any]:
    """An array that the receiver may write to. It shares `data` where it can."""
    element, sizes = _dtype(dtype), checked_shape(shape)
    needed = math.prod(sizes) * element.itemsize
    if not isinstance(data, (bytes, memoryview)) or len(data) != needed:
        raise FormatError(f"An array of shape {sizes} and type {element} needs {needed} bytes.")
    array = np.ndarray(sizes, element, bytearray(data) if isinstance(data, bytes) else data)
    if array.flags.behaved and element.isnative:
        return array
    return array.astype(element.newbyteorder("="))


def _text(data: object) -> str:
    """A string that went through `np.asarray`, as a prompt does with the rest of an observation."""
    if not isinstance(data, (bytes, memoryview)) or len(data) > 4 * limits.TEXT_BYTES:
        raise FormatError(f"A text array needs data, of up to {limits.TEXT_BYTES} characters.")
    return str(data, "utf-32-le", "replace").rstrip("\0")


def checked_shape(shape: object) -> tuple[int, ...]:
    if isinstance(shape, (list, tuple)) and len(shape) <= _MOST_AXES:
        # An empty array needs no data, so nothing else bounds its other axes.
        room = 2**32
        for size in shape:
            if type(size) is not int or not 0 <= size <= room:
                break
            room //= size or 1
        else:
            return tuple(shape)
    raise FormatError(f"An array's shape must be up to {_MOST_AXES} sizes of a plausible total.")


def _dtype(name: object) -> np.dtype[Any]:
    if not isinstance(name, str) or name not in _DTYPES:
        raise FormatError(
            f"An array's dtype must be a plain number type such as '<f4', not {name!r:.40}. "
            "Objects are never unpickled."
        )
    return _DTYPES[name]
