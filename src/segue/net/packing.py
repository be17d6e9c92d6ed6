"""MessagePack for messages that are mostly pixels: long binary values are never copied.

Reading is bounded as well. A general decoder turns each byte of `[[], [], …]` into a 56-byte
list, so a limit on a message's size is no limit on its cost.
"""

import struct
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from segue.core.errors import FormatError
from segue.net import limits
from segue.net.stream import Buffer

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_NUMBER, _BINARY, _TEXT, _LIST, _MAP = range(5)
_TAGS = {
    first + offset: (kind, struct.Struct(f"!{code}"))
    for kind, first, codes in (
        (_BINARY, 0xC4, "BHI"),
        (_NUMBER, 0xCA, "fdBHIQbhiq"),
        (_TEXT, 0xD9, "BHI"),
        (_LIST, 0xDC, "HI"),
        (_MAP, 0xDE, "HI"),
    )
    for offset, code in enumerate(codes)
}
_SHORT_BYTES = 256  # a binary value up to this size is `bytes`, so that it can be a key
_LONG_BYTES = 16_384
_CONTAINERS, _SCALARS = {dict, list}, {str, int, float, bool}
_TOO_DEEP = f"The message is nested over {limits.DEPTH} levels deep."
_decode = msgspec.msgpack.Decoder().decode


def pack(message: Mapping[Any, Any], describe: Callable[[Any], Any]) -> list[Buffer]:
    """Encode `message` as parts to send in turn. `describe` gives an array's map."""
    encode = msgspec.msgpack.Encoder(enc_hook=describe).encode
    if not _is_long(message):
        return [encode(message)]
    parts: list[Buffer] = []

    def add(value: Any) -> None:
        if not _is_long(value):
            parts.append(encode(value))
        elif isinstance(value, memoryview):
            parts.extend((struct.pack("!BI", 0xC6, len(value)), value))
        elif isinstance(value, dict):
            parts.append(struct.pack("!BI", 0xDF, len(value)))
            for key, item in value.items():
                parts.append(encode(key))
                add(item)
        else:
            add(describe(value))

    add(message)
    return parts


def _is_long(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_is_long(each) for each in value.values() if type(each) not in _SCALARS)
    return getattr(value, "nbytes", 0) > _LONG_BYTES


def unpack(data: Buffer, revive: Callable[[dict[Any, Any]], Any] = lambda found: found) -> Any:
    """Decode one value. Each map goes through `revive`; long binary values are views of `data`."""
    if len(data) <= _LONG_BYTES:  # too short to cost much, whatever it holds
        try:
            plain = _decode(data)
        except (msgspec.DecodeError, ArithmeticError, RecursionError, TypeError, ValueError):
            pass  # the reader below says what is wrong
        else:
            return _revived(plain, revive, 1) if type(plain) in _CONTAINERS else plain
    reader = _Reader(data, revive)
    try:
        value, end = reader.read(0, 0)
    except (IndexError, struct.error):
        raise FormatError("The message is cut short.") from None
    except UnicodeDecodeError:
        raise FormatError("A string in the message is not UTF-8.") from None
    if end != len(data):
        raise FormatError("The message is not one MessagePack value. Pickles are never read.")
    return value


def _revived(container: Any, revive: Callable[[dict[Any, Any]], Any], depth: int) -> Any:
    if depth > limits.DEPTH:
        raise FormatError(_TOO_DEEP)
    is_map = type(container) is dict
    for key, value in container.items() if is_map else enumerate(container):
        if type(value) in _CONTAINERS:
            container[key] = _revived(value, revive, depth + 1)
    return revive(container) if is_map else container


class _Reader:
    def __init__(self, data: Buffer, revive: Callable[[dict[Any, Any]], Any]) -> None:
        self._data, self._revive, self._values = memoryview(data), revive, 0

    def read(self, at: int, depth: int) -> tuple[Any, int]:
        """The value that starts at `at`, and where it ends."""
        data = self._data
        tag, at = data[at], at + 1
        if tag < 0x80:
            return tag, at
        if tag < 0xA0:
            kind, size = _MAP if tag < 0x90 else _LIST, tag & 0x0F
        elif tag < 0xC0:
            kind, size = _TEXT, tag & 0x1F
        elif tag in _TAGS:
            kind, layout = _TAGS[tag]
            (size,), at = layout.unpack_from(data, at), at + layout.size
            if kind == _NUMBER:
                return size, at
        elif tag >= 0xE0:
            return tag - 0x100, at
        elif tag in _CONSTANTS:
            return _CONSTANTS[tag], at
        else:
            raise FormatError("MessagePack's extension types are not part of the protocol.")
        if kind >= _LIST:
            return self._container(kind, size, at, depth + 1)
        if len(run := data[at : at + size]) < size:
            raise IndexError
        if kind == _BINARY:
            return (run if size > _SHORT_BYTES else run.tobytes()), at + size
        if size > limits.TEXT_BYTES:
            raise FormatError(f"A string is over the limit of {limits.TEXT_BYTES} bytes.")
        return str(run, "utf-8"), at + size

    def _container(self, kind: int, size: int, at: int, depth: int) -> tuple[Any, int]:
        self._values += size if kind == _LIST else 2 * size
        if self._values > limits.VALUES:
            raise FormatError(f"The message has over {limits.VALUES} values. Send arrays instead.")
        if depth > limits.DEPTH:
            raise FormatError(_TOO_DEEP)
        read = self.read
        if kind == _LIST:
            items = [None] * size
            for index in range(size):
                items[index], at = read(at, depth)
            return items, at
        found = {}
        for _ in range(size):
            key, at = read(at, depth)
            if not isinstance(key, (str, bytes, int)):
                raise FormatError("A map's key must be a string or a whole number.")
            found[key], at = read(at, depth)
        return self._revive(found), at
