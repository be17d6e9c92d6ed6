"""One robot's open connection to the server: read a request, queue it, send the answer."""

import threading
import time
from dataclasses import dataclass, field

import numpy as np

from segue.core.errors import LinkError, ObservationError, PolicyError, SegueError
from segue.core.observation import conform
from segue.core.policy import Request
from segue.net import limits, protocol
from segue.net.batching import Batcher, Job
from segue.net.metrics import Metrics
from segue.net.websocket import PING, TEXT, CloseCode, WebSocket


@dataclass
class Service:
    """What all sessions share. A `private` one has a single client, which may read its errors."""

    hello: protocol.Hello
    batcher: Batcher
    metrics: Metrics
    private: bool
    shared_bytes: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Session:
    def __init__(self, socket: WebSocket, service: Service) -> None:
        self._socket, self._service, self._held_bytes = socket, service, 0

    def run(self) -> None:
        """Serve until the client leaves, which raises `OSError`, or is refused."""
        metrics = self._service.metrics
        self._socket.send(protocol.encode({protocol.KEY: self._service.hello}))
        try:
            while True:
                self._await_request()
                try:
                    self._serve_one()
                finally:
                    self._reserve(-self._held_bytes)
        except SegueError as error:
            busy, failed = isinstance(error, LinkError), isinstance(error, PolicyError)
            (metrics.busy if busy else metrics.failed if failed else metrics.refused).inc()
            self._send_error(error)
            self._socket.send_close(CloseCode.TRY_AGAIN if busy else CloseCode.ERROR)

    def _await_request(self) -> None:
        """A client that is silent, and then ignores a ping, has gone without saying so."""
        stream = self._socket.stream
        while True:
            stream.allow(limits.IDLE_S)
            try:
                stream.peek(1)
            except TimeoutError:
                stream.allow(limits.IDLE_S)
                self._socket.send([], PING)
            if self._socket.attend():
                return

    def _reserve(self, size: int) -> None:
        """Count `size` more bytes against this connection's own room, and then the shared."""
        held, own = self._held_bytes, limits.OWN_BYTES
        if shared := max(held + size, own) - max(held, own):
            with self._service.lock:
                if self._service.shared_bytes + shared > limits.SHARED_BYTES:
                    raise LinkError("The server is busy: it has no memory for so large a request.")
                self._service.shared_bytes += shared
        self._held_bytes += size

    def _serve_one(self) -> None:
        socket, service = self._socket, self._service
        socket.stream.allow(limits.TRANSFER_S)
        message, received = socket.receive(self._reserve), time.perf_counter()
        declared = service.hello.spec.observations
        request, number = protocol.read_request(message, self._reserve, declared)
        try:
            job = service.batcher.submit(self._checked(request))
        except LinkError as busy:  # the connection stays open, for openpi's client cannot reopen it
            service.metrics.busy.inc()
            self._send_error(busy)
            return
        chunk = self._await_answer(job)
        timing = {
            "infer_ms": (job.finished - job.started) * 1e3,
            "queue_ms": (job.started - job.queued) * 1e3,
            "decode_ms": (job.queued - received) * 1e3,
        }
        answer: dict[str, object] = {"actions": chunk, "server_timing": timing}
        if number is not None:
            answer[protocol.KEY] = number
        elif not np.isfinite(chunk).all():  # openpi's client has no guard to drop it
            raise PolicyError("The policy's answer holds a NaN or an infinity.")
        socket.stream.allow(limits.TRANSFER_S)
        service.metrics.ok.inc()
        socket.send(protocol.encode(answer))
        service.metrics.queue.observe(job.started - job.queued)

    def _checked(self, request: Request) -> Request:
        hello = self._service.hello
        if request.prefix is not None:
            if not hello.spec.inpaints:
                raise protocol.refuse_prefix(hello.name)
            request.prefix.padded(hello.spec)
        if not isinstance(request.observation.get("prompt", ""), str):
            raise ObservationError("The field 'prompt' must be a string.")
        if (observation := conform(request.observation, hello.spec)) is request.observation:
            return request
        return Request(observation, request.tick, request.seed, request.prefix)

    def _await_answer(self, job: Job) -> np.ndarray:
        try:
            while not self._service.batcher.wait(job, 0.25):
                # A client that has given up no longer costs an inference, and one that has not
                # gets its pings answered.
                self._socket.stream.allow(limits.TRANSFER_S)
                self._socket.poll()
        finally:
            job.request = None
        if isinstance(error := job.answer, np.ndarray):
            return error
        if isinstance(error, ObservationError):
            raise ObservationError(str(error))
        detail = f": {error}" if self._service.private else ". The server's log has the details."
        raise PolicyError(f"{self._service.hello.name!r} raised {type(error).__name__}{detail}")

    def _send_error(self, error: SegueError) -> None:
        self._socket.stream.allow(limits.TRANSFER_S)
        self._socket.send([protocol.error_text(error)[:1000].encode(errors="replace")], TEXT)
