"""WebSocket messages (RFC 6455) without copies. The `websockets` package does the handshake.

Camera frames dominate a round trip, and a general library copies them several times each way.
Here they go from the caller's arrays to the kernel, and from the kernel to the policy's arrays.
"""

import secrets
import struct
from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np

from segue.core.errors import FormatError
from segue.net import limits
from segue.net.stream import Buffer, Stream

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
_FINAL, _RESERVED, _CONTROL, _MASKED = 0x80, 0x70, 0x08, 0x80
_JOIN_BYTES = 32_768  # below this, one copy is the cheapest way to send
_NO_MASK = bytes(4)


class CloseCode(IntEnum):
    NORMAL = 1000
    GOING_AWAY = 1001
    ERROR = 1011
    TRY_AGAIN = 1013


class WebSocket:
    """One end of an open connection.

    Args:
        masked: A client's random masks keep a proxy from taking a payload for a request. Without
            them it sends the mask that changes nothing, which neither end has to apply.
    """

    def __init__(self, stream: Stream, *, client: bool, masked: bool = False) -> None:
        self.stream, self._client, self._masked = stream, client, masked
        self._limit = limits.ANSWER_BYTES if client else limits.MESSAGE_BYTES
        self._may_close = True

    def send(self, parts: Sequence[Buffer], opcode: int = BINARY) -> None:
        """Send the concatenation of `parts` as one frame."""
        size, self._may_close = sum(map(len, parts)), False
        frame = self._frame(parts, size, opcode)
        if size < _JOIN_BYTES:
            self.stream.write(b"".join(frame))
        else:
            self.stream.write_parts(frame)
        self._may_close = opcode != CLOSE

    def _frame(self, parts: Sequence[Buffer], size: int, opcode: int) -> list[Buffer]:
        masked = _MASKED * self._client
        if size < 126:
            head = bytes((_FINAL | opcode, masked | size))
        elif size < 65_536:
            head = struct.pack("!BBH", _FINAL | opcode, masked | 126, size)
        else:
            head = struct.pack("!BBQ", _FINAL | opcode, masked | 127, size)
        if not self._masked:
            return [head + _NO_MASK if masked else head, *parts]
        mask = secrets.token_bytes(4)
        return [head + mask, _xor(bytearray().join(parts), mask)]

    def send_close(self, code: CloseCode) -> None:
        self.send([code.to_bytes(2, "big")], CLOSE)

    def leave(self, code: CloseCode = CloseCode.NORMAL) -> None:
        """Send a close frame without waiting, unless one has gone or another frame is half sent."""
        if self._may_close:
            self._may_close = False
            self.stream.write_last(b"".join(self._frame([code.to_bytes(2, "big")], 2, CLOSE)))

    def attend(self) -> bool:
        """Wait for a frame. True if it carries data, which stays unread; else it is dealt with."""
        if not self.stream.peek(1)[0] & _CONTROL:
            return True
        opcode, final, size, mask = self._read_head()
        if not final or size > 125 or opcode not in (CLOSE, PING, PONG):
            raise FormatError("A WebSocket control frame is malformed.")
        payload = _xor(self.stream.read(size), mask)
        if opcode == PING:
            self.send([payload], PONG)
        elif opcode == CLOSE:
            self.send_close(CloseCode.NORMAL)
            raise ConnectionError("the connection was closed")
        return False

    def poll(self) -> bool:
        """Answer the pings that have arrived, and say whether a message is waiting."""
        while self.stream.readable():
            if self.attend():
                return True
        return False

    def receive(self, reserve: Callable[[int], None] = lambda size: None) -> Buffer | str:
        """The next message. `reserve` hears each frame's size, and may refuse it unread."""
        kind, message = 0, bytearray()
        while True:
            while not self.attend():
                pass
            opcode, final, size, mask = self._read_head()
            if opcode not in ((0,) if kind else (TEXT, BINARY)):
                raise FormatError(f"A WebSocket frame has the unexpected opcode {opcode}.")
            if len(message) + size > self._limit:
                raise FormatError(
                    f"A message of {len(message) + size} bytes is over the limit of "
                    f"{self._limit // limits.MIB} MiB."
                )
            reserve(size)
            payload = _xor(self.stream.read(size), mask)
            if final and opcode == BINARY:
                return payload
            kind = kind or opcode
            message += payload
            if final:
                text = message[-limits.TEXT_BYTES :]  # a traceback ends with what matters
                return message if kind == BINARY else text.decode(errors="replace")

    def _read_head(self) -> tuple[int, bool, int, bytes]:
        first, second = self.stream.peek(2)[:2]
        if first & _RESERVED or bool(second & _MASKED) == self._client:
            raise FormatError("The bytes that arrived are not a WebSocket frame.")
        size = second & 0x7F
        end = 2 if size < 126 else 4 if size == 126 else 10
        head = self.stream.read(end if self._client else end + 4)
        if end > 2:
            size = int.from_bytes(head[2:end], "big")
        return first & 0x0F, first >= _FINAL, size, bytes(head[end:]) or _NO_MASK


def _xor(payload: Buffer, mask: bytes) -> Buffer:
    if mask == _NO_MASK:
        return payload
    data = memoryview(bytearray(payload)) if isinstance(payload, bytes) else payload
    words = np.frombuffer(data, np.uint32, len(data) // 4)
    words ^= np.frombuffer(mask, np.uint32)[0]
    for index in range(words.nbytes, len(data)):
        data[index] ^= mask[index % 4]
    return data
