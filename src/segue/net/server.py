"""The policy server: openpi's WebSocket protocol, `/healthz` and `/metrics` on one port."""

import logging
import re
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from websockets.http11 import Request, Response
from websockets.server import ServerProtocol

from segue.core.checks import check_int
from segue.core.errors import ConfigError, FormatError
from segue.core.policy import Policy
from segue.net import access, limits
from segue.net.batching import Batcher
from segue.net.metrics import CONTENT_TYPE, Metrics
from segue.net.session import Service, Session
from segue.net.stream import Stream
from segue.net.warmup import warm_up
from segue.net.websocket import CloseCode, WebSocket

log = logging.getLogger(__name__)
_POLL_S = 0.2
_LINGER_S = 2.0
# Health checkers also send HEAD and HTTP/1.0, and the `websockets` package parses neither.
_PAGE = re.compile(rb"\A(?:GET|HEAD) (/healthz|/metrics)(?:\?\S*)? HTTP/1\.[01]")


class Server(socketserver.ThreadingTCPServer):
    """Each connection has a thread, and the policy runs on the thread that calls `serve`.

    Construction checks the settings and claims the port, so that a mistake shows before a model
    is loaded. Connections are refused until the policy is warm.

    Args:
        host: Any address but loopback needs a key.
        port: 0 picks a free one.
        api_key: By default, `SEGUE_API_KEY`.
        max_batch: The most requests in one call of `predict_batch`.
        max_queue: Past this many waiting requests, the answer is "busy".
        private: The only client is the owner, who may see the text of the policy's errors.
    """

    allow_reuse_address = daemon_threads = True
    request_queue_size = limits.CONNECTIONS

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int = 8000,
        *,
        api_key: str | None = None,
        tls_cert: Path | None = None,
        tls_key: Path | None = None,
        max_batch: int = 32,
        max_queue: int = 64,
        private: bool = False,
    ) -> None:
        check_int("port", port, 0, 65_535)
        check_int("max_batch", max_batch)
        check_int("max_queue", max_queue)
        self._key, self._tls = access.api_key(api_key), access.server_tls(tls_cert, tls_key)
        if not access.is_loopback(host):
            if self._key is None:
                raise ConfigError(
                    f"Listening on {host!r} would let any machine use the policy. Set "
                    f"{access.KEY_VARIABLE} on the server and the robots, or keep to 127.0.0.1 "
                    "and use an SSH tunnel."
                )
            if self._tls is None:
                log.warning("Without --tls-cert, the key and the images travel unencrypted.")
        self._bounds, self._private = (max_batch, max_queue), private
        self._slots = threading.BoundedSemaphore(limits.CONNECTIONS)
        self._streams: set[Stream] = set()
        self._stopping = threading.Event()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), socketserver.BaseRequestHandler, bind_and_activate=False)
        self._claim(self.server_bind)
        shown = f"[{host}]" if ":" in host else host or "0.0.0.0"
        self.url = f"{'wss' if self._tls else 'ws'}://{shown}:{self.server_address[1]}"

    def prepare(self, policy: Policy, source: str = "") -> None:
        """Warm `policy` up, then listen. `source` tells it apart from others of its name."""
        metrics = Metrics()
        batcher = Batcher(policy, metrics, *self._bounds)
        hello = warm_up(policy, source, batcher.max_batch)
        self._service = Service(hello, batcher, metrics, self._private)
        self._claim(self.server_activate)  # another server may have been loading on this port too

    def _claim(self, step: Callable[[], None]) -> None:
        try:
            step()
        except OSError as error:
            self.server_close()
            host, port = self.server_address[:2]
            raise ConfigError(
                f"Cannot listen on {host!s} port {port}: {error.strerror}. Choose another --host "
                "or --port; port 0 picks a free one."
            ) from None

    def serve(self) -> None:
        """Run the prepared policy on this thread, until `stop` or a signal."""
        threading.Thread(target=self.serve_forever, args=(_POLL_S,), daemon=True).start()
        try:
            while not self._stopping.is_set():
                self._service.batcher.work(_POLL_S)
        finally:
            self.shutdown()
            self.server_close()
            for stream in self._streams.copy():
                stream.interrupt()

    def stop(self) -> None:
        self._stopping.set()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if self._slots.acquire(blocking=False):
            return True
        self._service.metrics.busy.inc()
        if self._tls is None:
            busy = ServerProtocol().reject(503, "The server is busy: too many connections.\n")
            with suppress(OSError):
                request.send(busy.serialize())
        return False

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            # A client may vanish, stall or talk nonsense at any point. That ends only its thread.
            with suppress(OSError, FormatError):
                stream = Stream(request, time.monotonic() + limits.HANDSHAKE_S)
                self._streams.add(stream)
                try:
                    self._converse(stream)
                finally:
                    self._streams.discard(stream)
        finally:
            self._slots.release()

    def _converse(self, stream: Stream) -> None:
        with closing(stream):
            if self._tls is not None:
                stream.secure(self._tls)
            # What does not begin as HTTP does, such as TLS, would never end its headers.
            is_http = stream.peek(1)[:1].isalpha()
            head = stream.read_head() if is_http else b""
            response = self._respond(_PAGE.sub(rb"GET \1 HTTP/1.1", head))
            if head.startswith(b"HEAD "):
                response.body = b""
            stream.write(response.serialize())
            if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
                websocket = WebSocket(stream, client=False)
                try:
                    with self._service.metrics.connections.track_inprogress():
                        Session(websocket, self._service).run()
                finally:
                    websocket.leave(CloseCode.GOING_AWAY)
            stream.allow(_LINGER_S)
            stream.linger()

    def _respond(self, head: bytes) -> Response:
        handshake = ServerProtocol()
        handshake.receive_data(head)
        request = next(iter(handshake.events_received()), None)
        if not isinstance(request, Request):
            return handshake.reject(400, "Send a GET request, or open a WebSocket.\n")
        path, header = request.path, request.headers.get_all
        if path == "/healthz":
            return handshake.reject(200, "OK\n")
        if not access.is_same_site(header("Origin"), header("Host"), self._key):
            return handshake.reject(403, "Web pages may not use this server.\n")
        if not access.has_key(header("Authorization"), self._key):
            return handshake.reject(401, "Send the header 'Authorization: Api-Key KEY'.\n")
        if path != "/metrics":
            return handshake.accept(request)
        response = handshake.reject(200, self._service.metrics.page())
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = CONTENT_TYPE
        return response
