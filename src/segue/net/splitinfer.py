"""The client of a TurboVLA-SplitInfer server: normalised, compressed tensors over HTTP."""

import http.client
import io
import uuid
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from segue.core.errors import ConfigError, FormatError, LinkError, ObservationError, PolicyError
from segue.core.observation import non_finite_key
from segue.core.policy import Request
from segue.core.spec import Feature, Spec
from segue.net import protocol
from segue.net.remote import Answer, StreamRemote, reported

T = TypeVar("T")
_CAMERAS = ("image", "wrist_image")
_OBSERVATIONS = {
    **dict.fromkeys(_CAMERAS, Feature((256, 256, 3), image=True)),
    "state": Feature((8,)),
}
_ANSWER_BYTES = 128 * 1024
_CODECS: dict[str, Callable[[bytes], bytes]] = {  # fastest first; every server has zlib
    "zstd_shuffle": lambda data: zstandard.compress(data, 1),
    "zlib_shuffle": lambda data: zlib.compress(data, 1),
    "zlib": lambda data: zlib.compress(data, 1),
}
_PerChannel = tuple[float, float, float]
_PerState = Annotated[list[float], msgspec.Meta(min_length=8, max_length=8)]


class _Pixels(msgspec.Struct):
    image_mean: _PerChannel
    image_std: _PerChannel
    rescale_factor: float


class _Transport(msgspec.Struct):
    codecs: list[str]


class _Health(msgspec.Struct):
    version: Literal[1]
    ready: bool
    server_id: str
    precision: Literal["bf16", "fp32"]
    chunk_size: int
    image_processor: _Pixels
    proprio_mean: _PerState
    proprio_std: _PerState
    action_dim: int = 7
    checkpoint_name: str = ""
    checkpoint_sha256: str = ""
    stats_key: str = ""
    transport: _Transport | None = None


class _Prediction(msgspec.Struct):
    request_id: str
    server_id: str
    actions: list[list[float]]
    timing: dict[str, Any] = {}


class SplitInferPolicy(StreamRemote):
    """Reads `image`, `wrist_image`, `state` and `prompt`. The images must be upright already."""

    def _greet(self, deadline: float) -> _Health:
        self._dial(deadline)
        health = self._health = self._call("GET /health", b"", _Health)
        if not health.ready:
            raise LinkError(f"{self.name} is not ready yet.")
        return msgspec.structs.replace(health, server_id="", transport=None)  # these are per start

    def _describe(self, identity: _Health) -> Spec:
        server = f"The SplitInfer server at {self.name}"
        if self.options.image_size not in (None, (256, 256)):
            raise ConfigError(f"{server} takes 256×256 images. Leave out image_size.")
        options = self.options
        if options.discrete is None and identity.action_dim == 7:
            options = replace(options, discrete=(6,))  # its own client never blends the gripper
        return options.complete(
            server, horizon=identity.chunk_size, dim=identity.action_dim, observations=_OBSERVATIONS
        )

    def _is_open(self, deadline: float) -> bool:
        if self._stream is None:
            return False
        self._stream.deadline = deadline
        try:
            return not self._stream.readable()
        except ConnectionError:
            return False

    def _encode(self, request: Request) -> bytes:
        health, observation = self._health, request.observation
        prompt = observation.get("prompt")
        if not isinstance(prompt, str) or not 1 <= len(prompt) <= 4096:
            raise ObservationError("SplitInfer needs a 'prompt' of 1 to 4096 characters.")
        if key := non_finite_key(observation):
            raise ObservationError(f"Observation {key!r} holds a NaN or an infinity.")
        offered = health.transport.codecs if health.transport else []
        codec = next((name for name in _CODECS if name in offered), "zlib")
        self._request_id = uuid.uuid4().hex
        header = msgspec.json.encode(
            {
                "version": 1,
                "request_id": self._request_id,
                "server_id": health.server_id,
                "precision": health.precision,
                "instruction": prompt,
                "execute_steps": health.chunk_size,
                "compression": codec,
            }
        )
        values = self._tensors(observation)
        if codec.endswith("_shuffle"):  # all the first bytes, then all the second, and so on
            values = values.view(np.uint8).reshape(-1, values.itemsize).T
        body = len(header).to_bytes(4, "big") + header + _CODECS[codec](values.tobytes())
        self.sent_bytes = len(body)
        return body

    def _tensors(self, observation: Any) -> NDArray[Any]:
        """The pixels `(1, 2, 3, 256, 256)` and then the state `(1, 8)`, normalised and flat."""
        health, scale = self._health, self._health.image_processor
        # A byte has only 256 values, so each channel's arithmetic is done once, in a table.
        levels = np.arange(256, dtype="f4") * np.float32(scale.rescale_factor)
        mean, std = np.array([scale.image_mean, scale.image_std], "f4")[..., None]
        tables = _in_precision((levels - mean) / std, health.precision)
        planes = [
            table.take(observation[camera][..., channel]).ravel()
            for camera in _CAMERAS
            for channel, table in enumerate(tables)
        ]
        mean, std = np.array([health.proprio_mean, health.proprio_std], "f4")
        state = (observation["state"].astype("f4") - mean) / (std + np.float32(1e-6))
        return np.concatenate([*planes, _in_precision(state, health.precision)])

    def _exchange(self, message: bytes, deadline: float) -> Answer:
        answer = self._call("POST /predict", message, _Prediction)
        if (answer.request_id, answer.server_id) != (self._request_id, self._health.server_id):
            raise LinkError(f"{self.name} answered another request.")
        even = len({len(row) for row in answer.actions}) == 1
        return Answer(
            np.array(answer.actions) if even else None,
            reported(answer.timing, "queue_s", 1e3) or 0.0,
            reported(answer.timing, "inference_s", 1e3),
        )

    def _call(self, route: str, body: bytes, kind: type[T]) -> T:
        status, data = self._http(route, body)
        if status == 200:
            try:
                return msgspec.json.decode(data, type=kind)
            except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
                raise FormatError(f"{self.name} is not speaking SplitInfer 1: {error}") from None
        text = f"HTTP {status}: {protocol.printable(data.decode(errors='replace'))}"
        if status in (429, 502, 503, 504) or "server instance changed" in text:
            raise LinkError(f"{self.name} could not answer. {text}")
        if not body:
            raise ConfigError(
                f"{self.name} is not a SplitInfer server ({text:.80}). Segue and openpi servers "
                "are at ws:// URLs."
            )
        raise PolicyError(f"The policy at {self.name} failed. {text}")

    def _http(self, route: str, body: bytes) -> tuple[int, bytes]:
        """`http.client` times each read, not the whole, so a dripping peer could stall it."""
        assert self._stream is not None
        head = f"{route} HTTP/1.1\r\nHost: {self.url.netloc}\r\nContent-Length: {len(body)}\r\n"
        self._stream.write(f"{head}Content-Type: application/octet-stream\r\n\r\n".encode() + body)
        first_line, _, rest = self._stream.read_head().partition(b"\r\n")
        try:
            size = int(http.client.parse_headers(io.BytesIO(rest)).get("Content-Length", ""))
            status = int(first_line[9:12])
        except (ValueError, http.client.HTTPException):
            raise FormatError(f"{self.name} did not answer in HTTP, with a length.") from None
        if not 0 <= size <= _ANSWER_BYTES:
            raise FormatError(f"An answer of {size} bytes is over the limit of {_ANSWER_BYTES}.")
        return status, bytes(self._stream.read(size))


def _in_precision(values: NDArray[np.float32], precision: str) -> NDArray[Any]:
    """fp32 as it is, or bf16's bits: the upper half of each float, rounded to nearest even."""
    if precision == "fp32":
        return values.astype("<f4")
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype("<u2")
