"""What every client shares: deadlines, reconnection, and the check that the policy is the same."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import SplitResult

import msgspec
import numpy as np

from segue.core.errors import ConfigError, LinkError, PolicyError
from segue.core.observation import conform
from segue.core.policy import Request
from segue.core.spec import Rows, Spec
from segue.net import images, limits, protocol
from segue.net.options import Options
from segue.net.stream import Stream

_LEAST_WAIT_S = 1.0


class Answer(msgspec.Struct):
    """A server's chunk, with the milliseconds that it reports."""

    actions: Any
    queue_ms: float = 0.0
    inference_ms: float | None = None
    decode_ms: float = 0.0


class Remote(ABC):
    """A policy behind a socket. A subclass speaks one protocol.

    A request that fails takes its connection with it, so that a late answer can never be taken
    for the next one's. The next request opens a new connection.

    Attributes:
        timing: The last call's milliseconds by phase; `encode` includes the server's decoding.
            Where a server reports no time of its own, the whole round trip counts as inference.
        sent_bytes: The size of the last request.
    """

    name: str
    spec: Spec
    timing: dict[str, float]
    sent_bytes = 0

    def __init__(self, url: SplitResult, options: Options, default_port: int) -> None:
        self.url, self.options, self.timing = url, options, {}
        self.name, self.address = url.geturl(), (url.hostname or "", url.port or default_port)
        self._lock, self._closed = threading.Lock(), False
        self._wait_s = max(limits.STARTUP_S, options.timeout or 0)
        with self._link(limits.HANDSHAKE_S) as deadline:
            self._identity = self._greet(deadline)
            self.spec = self._describe(self._identity)

    @abstractmethod
    def _greet(self, deadline: float) -> Any:
        """Connect, and give what identifies the server's policy."""

    @abstractmethod
    def _describe(self, identity: Any) -> Spec:
        """Make the spec from the first greeting and the user's options."""

    @abstractmethod
    def _is_open(self, deadline: float) -> bool:
        """Whether the connection stands, with nothing unasked-for waiting on it."""

    @abstractmethod
    def _encode(self, request: Request) -> Any:
        """Make the message, and set `sent_bytes`."""

    @abstractmethod
    def _exchange(self, message: Any, deadline: float) -> Answer:
        """Send the message and wait for its answer."""

    @abstractmethod
    def _hang_up(self) -> None:
        """Drop the connection, if there is one."""

    def _is_same(self, identity: Any) -> bool:
        return bool(identity == self._identity)

    @abstractmethod
    def _interrupt(self) -> None:
        """End the wait that another thread is in."""

    def predict(self, request: Request) -> Rows:
        """Raises `LinkError` if asking again may help: a deadline, a lost link, a busy server."""
        if request.prefix is not None and not self.spec.inpaints:
            raise protocol.refuse_prefix(self.name)
        started = time.perf_counter()
        observation = conform(request.observation, self.spec)
        if size := self.options.image_size:
            observation = images.map_images(observation, self.spec, partial(images.fit, size=size))
        if observation is not request.observation:
            request = Request(observation, request.tick, request.seed, request.prefix)
        encode_s = time.perf_counter() - started
        with self._link(self._wait_s) as deadline:
            if not self._is_open(deadline):
                self._reconnect(deadline)
            encoding = time.perf_counter()
            message = self._encode(request)
            sent = time.perf_counter()
            answer = self._exchange(message, deadline)
            ended = time.perf_counter()
            self._record(answer, (encode_s + sent - encoding) * 1e3, (ended - sent) * 1e3)
        patience_s = min(max(_LEAST_WAIT_S, 4 * (ended - started)), limits.STARTUP_S)
        self._wait_s = self.options.timeout or patience_s
        return self._chunk(answer.actions)

    def predict_batch(self, requests: Sequence[Request]) -> Rows:
        """One round trip for each request, all of which `timing` then counts."""
        chunks, timings = [], []
        for request in requests:
            chunks.append(self.predict(request))
            timings.append(self.timing)
        self.timing = {phase: sum(each[phase] for each in timings) for phase in self.timing}
        return np.array(chunks)

    def _reconnect(self, deadline: float) -> None:
        self._hang_up()
        if not self._is_same(self._greet(deadline)):
            raise PolicyError(
                f"{self.url.geturl()} came back with a different policy. Restore the server, or "
                "start the robot again to accept the new one."
            )

    def _record(self, answer: Answer, encode_ms: float, trip_ms: float) -> None:
        inference_ms = trip_ms if answer.inference_ms is None else answer.inference_ms
        self.timing = {
            "encode": encode_ms + answer.decode_ms,
            "network": max(0.0, trip_ms - answer.decode_ms - answer.queue_ms - inference_ms),
            "queue": answer.queue_ms,
            "inference": inference_ms,
        }

    def _chunk(self, actions: object) -> Rows:
        shape = (self.spec.horizon, self.spec.actions.dim)
        if not isinstance(actions, np.ndarray) or actions.shape != shape:
            got = f"the shape {actions.shape}" if isinstance(actions, np.ndarray) else "no array"
            raise PolicyError(f"{self.name!r} answered with {got}, not (horizon, dim) = {shape}.")
        return actions

    @contextmanager
    def _link(self, wait_s: float) -> Iterator[float]:
        """Have the connection to ourselves until the deadline, which this gives."""
        deadline = time.monotonic() + wait_s
        if not self._lock.acquire(timeout=wait_s):
            raise LinkError(f"{self.url.geturl()} is still working on an earlier request.")
        healthy = False
        try:
            if self._closed:
                raise ConfigError(f"{self.name!r} has been closed. Load it again.")
            yield deadline
            healthy = True
        except TimeoutError:
            if self.options.timeout is None:  # the server may just have become slower
                self._wait_s = min(2 * self._wait_s, limits.STARTUP_S)
            waited = time.monotonic() - deadline + wait_s
            raise LinkError(f"{self.url.geturl()} did not answer in {waited:.1f} s.") from None
        except OSError as error:
            raise LinkError(f"Cannot reach {self.url.geturl()}: {error}.") from error
        finally:
            if self._closed or not healthy:
                self._hang_up()
            self._lock.release()

    def close(self) -> None:
        """Hang up. A `predict` that is waiting on another thread ends with `LinkError`."""
        self._closed = True
        self._interrupt()
        if self._lock.acquire(timeout=_LEAST_WAIT_S):  # else its holder hangs up when it ends
            self._hang_up()
            self._lock.release()

    def __enter__(self) -> "Remote":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def reported(timing: object, key: str, scale: float = 1.0) -> float | None:
    """One of a server's timings, if it sent a plausible one."""
    value = timing.get(key) if isinstance(timing, dict) else None
    return value * scale if isinstance(value, (int, float)) and 0 <= value < 1e9 else None


class StreamRemote(Remote):
    """A remote policy whose connection is one TCP stream."""

    _stream: Stream | None = None

    def _dial(self, deadline: float) -> Stream:
        self._stream = Stream.dial(*self.address, deadline)
        if self._closed:
            self._interrupt()
        return self._stream

    def _interrupt(self) -> None:
        if stream := self._stream:
            stream.interrupt()

    def _hang_up(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None
