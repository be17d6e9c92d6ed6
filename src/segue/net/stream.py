"""A socket on which every wait ends at one deadline, however slowly the peer drips bytes."""

import socket
import ssl
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from segue.core.errors import FormatError
from segue.net import limits

Buffer = bytes | bytearray | memoryview
T = TypeVar("T")

# The socket's own timeout is fixed, since setting it costs a system call and a turn of the GIL.
_SLICE_S = 0.1
_READ_AHEAD = 16_384
_MOST_PARTS = 1024  # IOV_MAX


class Stream:
    """Buffered reads and plain writes. They raise `TimeoutError` past `deadline`."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "win32":
            sock.settimeout(_SLICE_S)
        else:
            # Python's own timeout polls before each call, which is one more turn of the GIL.
            sock.settimeout(None)
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                sock.setsockopt(
                    socket.SOL_SOCKET, option, struct.pack("ll", 0, int(_SLICE_S * 1e6))
                )
        self.socket, self.deadline = sock, deadline
        self._ahead, self._interrupted = b"", False

    @classmethod
    def dial(cls, host: str, port: int, deadline: float) -> "Stream":
        wait_s = max(_SLICE_S, min(deadline - time.monotonic(), limits.HANDSHAKE_S))
        return cls(socket.create_connection((host, port), wait_s), deadline)

    def allow(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds

    def secure(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """Start TLS: as the client of `server_name` or, without one, as the server."""
        self.socket.settimeout(_SLICE_S)  # the ssl module heeds only this
        self.socket = context.wrap_socket(
            self.socket,
            server_side=server_name is None,
            server_hostname=server_name,
            do_handshake_on_connect=False,
        )
        self._patiently(self.socket.do_handshake)

    def _patiently(self, call: Callable[..., T], *arguments: Any) -> T:
        while time.monotonic() < self.deadline and not self._interrupted:
            try:
                return call(*arguments)
            except (TimeoutError, BlockingIOError):
                continue
        if self._interrupted:
            raise ConnectionError("the connection was closed")
        raise TimeoutError("timed out")

    def _keep(self, received: bytes) -> None:
        if not received:
            raise ConnectionError("the connection was closed")
        self._ahead += received

    def readable(self) -> bool:
        """Whether a byte is waiting. Raises `ConnectionError` if the peer has gone."""
        if self._interrupted:
            raise ConnectionError("the connection was closed")
        if not self._ahead:
            usual = self.socket.gettimeout()
            self.socket.settimeout(0)
            try:
                self._keep(self.socket.recv(_READ_AHEAD))
            except (BlockingIOError, ssl.SSLWantReadError):
                return False
            finally:
                self.socket.settimeout(usual)
        return True

    def peek(self, size: int) -> bytes:
        """At least the next `size` bytes, which stay unread."""
        while len(self._ahead) < size:
            self._keep(self._patiently(self.socket.recv, _READ_AHEAD))
        return self._ahead

    def read(self, size: int) -> Buffer:
        """Exactly `size` bytes. A long run goes from the kernel straight to its final place."""
        if size <= _READ_AHEAD:
            ahead = self.peek(size)
            self._ahead = ahead[size:]
            return ahead[:size]
        data = np.empty(size, np.uint8).data
        filled = min(size, len(self._ahead))
        data[:filled], self._ahead = self._ahead[:filled], self._ahead[filled:]
        while filled < size:
            if not (count := self._patiently(self.socket.recv_into, data[filled:])):
                raise ConnectionError("the connection was closed in the middle of a message")
            filled += count
        return data

    def read_head(self) -> bytes:
        """The start line and headers of an HTTP message."""
        while (end := self._ahead.find(b"\r\n\r\n", 0, limits.HEAD_BYTES)) < 0:
            if len(self._ahead) >= limits.HEAD_BYTES:
                raise FormatError(f"The HTTP headers are over {limits.HEAD_BYTES} bytes long.")
            self.peek(len(self._ahead) + 1)
        return bytes(self.read(end + 4))

    def write(self, data: Buffer) -> None:
        while (count := self._patiently(self.socket.send, data)) < len(data):
            data = memoryview(data)[count:]

    def write_last(self, data: Buffer) -> None:
        """Send what the kernel takes at once, even after a deadline or an interruption."""
        with suppress(OSError):
            self.socket.settimeout(0)
            self.socket.send(data)

    def write_parts(self, parts: list[Buffer]) -> None:
        """Write `parts`, which this uses up, without joining them where the socket can."""
        if isinstance(self.socket, ssl.SSLSocket) or sys.platform == "win32":
            return self.write(b"".join(parts))
        while parts:
            count = self._patiently(self.socket.sendmsg, parts[:_MOST_PARTS])
            while parts and count >= len(parts[0]):
                count -= len(parts.pop(0))
            if count:
                parts[0] = memoryview(parts[0])[count:]

    def linger(self) -> None:
        """Drop input until the peer leaves: closing on unread bytes would lose our last words."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
            while self._patiently(self.socket.recv, 65_536):
                pass

    def interrupt(self) -> None:
        """End another thread's wait."""
        self._interrupted = True

    def close(self) -> None:
        self.socket.close()
