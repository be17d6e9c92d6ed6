"""The client of a Segue server, and of a stock openpi server, which ignores seeds and prefixes."""

import logging
import ssl
from functools import cached_property, partial
from typing import Any

from websockets.client import ClientProtocol
from websockets.exceptions import InvalidURI
from websockets.uri import parse_uri

from segue.core.errors import ConfigError, FormatError, LinkError, ObservationError, PolicyError
from segue.core.policy import Request
from segue.core.spec import Spec
from segue.net import access, arrays, images, limits, protocol
from segue.net.remote import Answer, StreamRemote, reported
from segue.net.stream import Buffer, Stream
from segue.net.websocket import WebSocket
from segue.reflex import Reflex

log = logging.getLogger(__name__)

# Below about 400 Mbit/s, compressing a frame takes less time than it saves.
_SLOW_BYTES_PER_MS = 50_000
_SLOW_TRIPS = 3
_TELLING_BYTES = 32_768  # a smaller request says nothing of the link's rate


class WebSocketPolicy(StreamRemote):
    """A policy at `ws://` or `wss://`.

    Attributes:
        transport: How images travel now: `raw`, `lossless` or `jpeg`.
    """

    transport = "raw"
    _hello: protocol.Hello | None = None
    _number = _slow_trips = 0

    @property
    def is_segue(self) -> bool:
        return self._hello is not None

    @property
    def fingerprint(self) -> str:
        return self._hello.weights if self._hello else ""

    @property
    def max_delay(self) -> int:
        return self._hello.max_delay if self._hello else 0

    @cached_property
    def reflex(self) -> Reflex | None:
        """The one that the server had when it was first greeted."""
        if not (self._hello and self._hello.reflex):
            return None
        return Reflex.decode(self._hello.reflex, f"The reflex from {self.url.geturl()}")

    def _greet(self, deadline: float) -> bytes | protocol.Hello:
        secure = self.url.scheme == "wss"
        if self.options.ca_file is not None and not secure:
            raise ConfigError(f"ca_file is for wss:// URLs, and {self.name} is not encrypted.")
        tls = access.client_tls(self.options.ca_file) if secure else None
        stream = self._dial(deadline)
        if tls is not None:
            try:
                stream.secure(tls, self.address[0])
            except ssl.SSLCertVerificationError as error:
                raise ConfigError(
                    f"{self.url.geturl()} is not trusted: {error.verify_message}. For a "
                    "self-signed certificate, give it as ca_file."
                ) from None
            except ssl.SSLError as error:
                if error.reason not in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
                    raise
                raise ConfigError(
                    f"{self.url.geturl()} does not speak TLS. Write ws://, or start the server "
                    "with --tls-cert."
                ) from None
        self._upgrade(stream)
        self.socket = WebSocket(stream, client=True, masked=not access.is_loopback(self.address[0]))
        metadata = self.socket.receive()
        if isinstance(metadata, str):
            raise FormatError(f"{self.url.geturl()} sent text, not a policy server's metadata.")
        return protocol.read_hello(protocol.decode(metadata, dict)) or bytes(metadata)

    def _upgrade(self, stream: Stream) -> None:
        url = self.url.geturl()
        try:
            uri = parse_uri(url)
        except InvalidURI as error:
            raise ConfigError(str(error)) from None
        uri.port = self.address[1]
        handshake = ClientProtocol(uri)
        request = handshake.connect()
        if key := access.api_key(self.options.api_key):
            request.headers["Authorization"] = f"Api-Key {key}"
        handshake.send_request(request)
        stream.write(request.serialize())
        try:
            head = stream.read_head()
        except ConnectionError:
            hint = "" if uri.secure else ". If the server has a certificate, write wss://"
            raise ConnectionError(f"it hung up without an answer{hint}") from None
        status = head[9:12].decode(errors="replace")
        if status in ("401", "403"):
            problem = "refused the API key" if key else "needs an API key"
            raise ConfigError(f"{url} {problem}. Set {access.KEY_VARIABLE} to the server's key.")
        if status.startswith("5") or status == "429":
            raise LinkError(f"{url} is busy or unavailable (HTTP {status}).")
        handshake.receive_data(head)
        if status != "101" or handshake.handshake_exc is not None:
            first_line = protocol.printable(head.partition(b"\r")[0].decode(errors="replace"))
            raise ConfigError(f"{url} is not a WebSocket server. It answered {first_line!r:.80}.")

    def _describe(self, identity: bytes | protocol.Hello) -> Spec:
        options, local = self.options, access.is_loopback(self.address[0])
        if not local and self.url.scheme == "ws" and access.api_key(options.api_key):
            log.warning("The API key travels to %s unencrypted. Prefer wss://.", self.name)
        if isinstance(identity, bytes):
            return options.complete(f"The openpi server at {self.name}")
        options.confirm(self.name, identity.spec)
        self._hello, self.name = identity, protocol.printable(identity.name)
        if options.jpeg is not None:
            self.transport = "jpeg"
        elif not local if options.compress is None else options.compress:
            self.transport = "lossless"
        return identity.spec

    def _hang_up(self) -> None:
        if hasattr(self, "socket"):
            self.socket.leave()
        super()._hang_up()

    def _is_same(self, identity: bytes | protocol.Hello) -> bool:
        if self._hello is not None and isinstance(identity, protocol.Hello):
            return self._hello.matches(identity)
        return super()._is_same(identity)

    def _is_open(self, deadline: float) -> bool:
        if self._stream is None:
            return False
        self._stream.deadline = deadline
        try:
            return not self.socket.poll()
        except ConnectionError:
            return False

    def _encode(self, request: Request) -> list[Buffer]:
        message = dict(request.observation)
        if self.transport != "raw":
            message = images.map_images(
                message, self.spec, partial(images.compress, jpeg=self.options.jpeg)
            )
        if self.is_segue:
            self._number += 1
            message[protocol.KEY] = protocol.extras_of(request, self._number)
        parts = protocol.encode(message)
        self.sent_bytes = sum(map(len, parts))
        if self.sent_bytes > limits.MESSAGE_BYTES:
            raise ObservationError(
                f"The observation takes {self.sent_bytes / limits.MIB:.0f} MiB, over the limit of "
                f"{limits.MESSAGE_BYTES // limits.MIB}. Give image_size, or declare the sizes."
            )
        return parts

    def _exchange(self, message: list[Buffer], deadline: float) -> Answer:
        self.socket.send(message)
        answer = self._receive()
        while self.is_segue and self._number_of(answer) != self._number:
            answer = self._receive()  # that one was a duplicate of an earlier answer
        timing = answer.get("server_timing")
        queue_ms, decode_ms = reported(timing, "queue_ms"), reported(timing, "decode_ms")
        if isinstance(actions := answer.get("actions"), dict):
            actions = arrays.revive(actions)
        return Answer(actions, queue_ms or 0.0, reported(timing, "infer_ms"), decode_ms or 0.0)

    def _receive(self) -> dict[Any, Any]:
        data = self.socket.receive()
        if not isinstance(data, str):
            return protocol.decode(data, dict)  # a policy's other outputs may be of any type
        if self.is_segue:
            raise protocol.error_from(data)
        last_line = data.strip().rpartition("\n")[2]
        raise PolicyError(f"The policy at {self.name} failed: {protocol.printable(last_line)}")

    def _number_of(self, answer: dict[Any, Any]) -> int:
        if not isinstance(number := answer.get(protocol.KEY), int):
            raise FormatError(f"{self.url.geturl()} did not say which request it answered.")
        return number

    def _record(self, answer: Answer, encode_ms: float, trip_ms: float) -> None:
        super()._record(answer, encode_ms, trip_ms)
        adapts = self.is_segue and self.options.compress is None and self.options.jpeg is None
        if not adapts or self.sent_bytes < _TELLING_BYTES:
            return
        # A tunnel makes a slow link look like loopback. A busy machine can make a fast link look
        # slow for a while, but nothing makes a slow one look fast.
        if self.timing["network"] < self.sent_bytes / _SLOW_BYTES_PER_MS:
            self.transport, self._slow_trips = "raw", 0
        else:
            self._slow_trips += 1
            if self._slow_trips >= _SLOW_TRIPS:
                self.transport = "lossless"
