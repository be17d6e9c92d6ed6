"""Writing a trace without ever making the control loop wait for the disk."""

import io
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from segue.control.container import Writer
from segue.control.messages import FORMAT_VERSION, METADATA_NAME, TOPICS, Header, Picture
from segue.core.errors import ConfigError
from segue.core.files import set_aside
from segue.core.observation import leaves
from segue.core.policy import Observation

FLUSH_S = 0.2
MOST_WAITING = 20_000
"""Messages kept for a slow disk: several minutes at 50 Hz. Later ones are dropped and counted."""
MOST_WAITING_FRAMES = 64
INLINE_WAITING = 256
LARGEST_ARRAY = 4096
"""An observation with more numbers than this, or with three axes, is not recorded on every tick."""

log = logging.getLogger("segue")


class Frame(NamedTuple):
    key: str
    pixels: NDArray[np.uint8]


def low_dimensional(observation: Observation) -> dict[str, Any]:
    """The numbers and text that every tick records, as plain values."""
    plain = {}
    for key, value in leaves(observation):
        try:
            array = value if type(value) is np.ndarray else np.asarray(value)
        except (ValueError, TypeError, RuntimeError):  # such as a ragged list, which no policy read
            continue
        if array.ndim < 3 and array.size <= LARGEST_ARRAY and array.dtype.kind in "fiubU":
            plain[key] = array.tolist()
    return plain


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


class TraceWriter:
    """Queues messages, and writes them from a thread of its own, or inline on the virtual clock.

    Memory stays flat, and a killed process loses only its last moments and the index. An earlier
    file at `path` is kept under a numbered name.
    """

    def __init__(self, path: str | os.PathLike[str], header: Header) -> None:
        self.path = Path(path)
        self.dropped = 0
        """Messages that the disk could not take."""
        self.error: OSError | None = None
        self._waiting: deque[tuple[float, object]] = deque()
        self._frames: deque[tuple[float, Frame]] = deque()
        self._inline = header.clock == "virtual"
        self._origin_s = 0.0 if self._inline else time.monotonic()
        self._header = msgspec.structs.replace(
            header, start_ns=0 if self._inline else time.time_ns()
        )
        self._encode = msgspec.json.Encoder(enc_hook=_plain).encode
        self._channels: dict[str, int] = {}
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self.path.is_file() and self.path.stat().st_size:
                log.warning("The earlier %s is now %s.", self.path, set_aside(self.path))
            self._file = self.path.open("wb")
        except OSError as error:
            raise ConfigError(f"Cannot record to {self.path}: {error}.") from error
        self._mcap: Writer | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="segue-trace", daemon=True)
        if not self._inline:
            self._thread.start()

    def write(self, time_s: float, message: object) -> None:
        """Queue one of the types in `TOPICS`. On the wall clock, `time_s` is `time.monotonic()`."""
        if len(self._waiting) < MOST_WAITING:
            self._waiting.append((time_s, message))
        else:
            self.dropped += 1
        if self._inline and len(self._waiting) >= INLINE_WAITING:
            self._flush()

    def write_images(self, time_s: float, observation: Mapping[str, Any]) -> None:
        """Queue a copy of each camera frame."""
        for key, value in leaves(observation):
            if np.ndim(value) == 3 and np.shape(value)[2] in (1, 3):
                if len(self._frames) < MOST_WAITING_FRAMES:
                    self._frames.append((time_s, Frame(key, np.array(value))))
                else:
                    self.dropped += 1
        if self._inline:
            self._flush()

    def close(self, timeout_s: float = 5.0) -> None:
        self._closing.set()
        if self._inline:
            self._work()
        else:
            self._thread.join(timeout_s)
        if self.dropped or self._waiting:
            log.warning("%s lacks %d messages.", self.path, self.dropped + len(self._waiting))

    def _work(self) -> None:
        while not self._closing.is_set():
            self._flush()
            self._closing.wait(FLUSH_S)
        self._flush(last=True)
        with suppress(OSError), self._file:  # _flush has reported it
            if self._mcap is not None:
                self._mcap.close()

    def _flush(self, last: bool = False) -> None:
        try:
            if self.error is None:
                self._drain(last)
        except OSError as error:
            self.error = error
            log.warning("Recording to %s stopped, and control goes on: %s", self.path, error)
        if self.error is not None:
            self.dropped += len(self._waiting) + len(self._frames)
            self._waiting.clear()
            self._frames.clear()

    def _drain(self, last: bool) -> None:
        if self._mcap is None:
            about = {"version": str(FORMAT_VERSION), "header": self._encode(self._header).decode()}
            self._mcap = Writer(self._file, str(self.path.absolute().parent), METADATA_NAME, about)
        for _ in range(len(self._waiting)):
            time_s, message = self._waiting.popleft()
            self._add(self._mcap, TOPICS[type(message)], self._ns(time_s), message)
        for _ in range(len(self._frames)):
            time_s, frame = self._frames.popleft()
            time_ns = self._ns(time_s)
            self._add(self._mcap, f"/image/{frame.key}", time_ns, _picture(time_ns, frame))
        if last:
            self._mcap.finish()
        else:
            self._mcap.flush()

    def _ns(self, time_s: float) -> int:
        return self._header.start_ns + max(0, round((time_s - self._origin_s) * 1e9))

    def _add(self, mcap: Writer, topic: str, time_ns: int, message: object) -> None:
        if topic not in self._channels:
            kind = type(message)
            name = "foxglove.CompressedImage" if kind is Picture else f"segue.{kind.__name__}"
            example = msgspec.to_builtins(message, builtin_types=(bytes,), enc_hook=_plain)
            self._channels[topic] = mcap.channel(topic, name, self._encode(_schema(example)))
        mcap.add(self._channels[topic], time_ns, self._encode(message))


def _schema(example: object) -> dict[str, Any] | None:
    """As much of a JSON schema as Foxglove's reader takes: no references, no arrays of arrays."""
    if isinstance(example, dict):
        fields = {key: schema for key, value in example.items() if (schema := _schema(value))}
        return {"type": "object", "properties": fields}
    if isinstance(example, list | tuple):
        items = None if not example or isinstance(example[0], list | tuple) else _schema(example[0])
        return items and {"type": "array", "items": items}
    if isinstance(example, bytes):
        return {"type": "string", "contentEncoding": "base64"}
    return {"type": {str: "string", bool: "boolean"}.get(type(example), "number")}


def _picture(time_ns: int, frame: Frame) -> Picture:
    from PIL import Image

    pixels = frame.pixels
    if pixels.dtype.kind == "f":
        pixels = np.clip(np.nan_to_num(pixels) * 255, 0, 255)
    png = io.BytesIO()
    image = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)).astype(np.uint8))
    image.save(png, "png", compress_level=1)
    sec, nsec = divmod(time_ns, 10**9)
    return Picture({"sec": sec, "nsec": nsec}, frame.key, png.getvalue())
