"""The client of an Isaac GR00T policy server (N1.6 and later): MessagePack over ZeroMQ."""

import io
import re
import time
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from segue.core.errors import ConfigError, FormatError, ObservationError, PolicyError, needs_extra
from segue.core.observation import leaves
from segue.core.policy import Request
from segue.core.spec import Spec
from segue.net import access, arrays, limits, protocol
from segue.net.packing import pack, unpack
from segue.net.remote import Answer, Remote

with needs_extra("peers"):
    import zmq

# Releases mark arrays in two ways, and the mark on their modality config tells which.
_NPY_CONFIG = "__ModalityConfig_class__"
_NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(?P<dtype>[<>|]\w+)', 'fortran_order': (?P<fortran>\w+), "
    rb"'shape': \((?P<shape>[\d, ]*)\), \} *\n",
    re.DOTALL,
)


class _Modality(msgspec.Struct):
    delta_indices: Annotated[
        list[Annotated[int, msgspec.Meta(gt=-1000)]], msgspec.Meta(min_length=1)
    ]
    modality_keys: list[str]


class Gr00tPolicy(Remote):
    """Reads `video.KEY`, `state.KEY` and `prompt`, and joins the action keys in their order."""

    _socket: "zmq.Socket[bytes] | None" = None

    def _greet(self, deadline: float) -> dict[str, Any]:
        host, port = self.address
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
        socket = self._socket = context.socket(zmq.REQ)
        socket.linger, socket.maxmsgsize, socket.ipv6 = 0, limits.ANSWER_BYTES, ":" in host
        # ZeroMQ would reconnect unseen, perhaps to another policy.
        socket.reconnect_ivl = -1
        self._events = socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_CLOSED)
        socket.connect(f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}")
        config = self._call(self._message("get_modality_config"), deadline)
        try:
            marked = msgspec.convert(config, dict[str, dict[str, Any]])
            self._modalities = {
                name: msgspec.convert(marked[name]["as_json"], _Modality)
                for name in ("video", "state", "language", "action")
            }
        except (KeyError, msgspec.ValidationError) as error:
            raise FormatError(
                f"{self.name} did not send the modality config of GR00T N1.6 or later: {error!r}."
            ) from None
        self._npy = _NPY_CONFIG in marked["action"]
        return marked

    def _describe(self, identity: dict[str, Any]) -> Spec:
        rows = self._modalities["action"].delta_indices
        past = [*self._modalities["video"].delta_indices, *self._modalities["state"].delta_indices]
        if rows != list(range(len(rows))) or max(past) > 0:
            raise ConfigError(
                f"{self.name} must observe the past and act on each tick from this one, but it "
                f"observes the ticks {past} and acts on {rows}."
            )
        joined = protocol.printable(", ".join(self._modalities["action"].modality_keys))
        server = f"The GR00T server at {self.name} (actions: {joined})"
        return self.options.complete(server, horizon=len(rows), history=1 - min(past))

    def _is_open(self, deadline: float) -> bool:
        return self._socket is not None and not self._events.poll(0)

    def _encode(self, request: Request) -> bytes:
        given = {key.replace("/", "."): value for key, value in leaves(request.observation)}
        if not isinstance(prompt := given.get("prompt"), str):
            raise ObservationError("GR00T needs the observation 'prompt', a string.")
        observation = {
            "video": self._gather(given, "video", np.uint8),
            "state": self._gather(given, "state", np.float32),
            "language": {key: [[prompt]] for key in self._modalities["language"].modality_keys},
        }
        message = self._message("get_action", data={"observation": observation, "options": None})
        self.sent_bytes = len(message)
        return message

    def _gather(self, given: dict[str, Any], name: str, dtype: type) -> dict[str, NDArray[Any]]:
        """One modality's arrays, each as `(1, ticks, ...)`."""
        modality, history = self._modalities[name], self.spec.history
        gathered: dict[str, NDArray[Any]] = {}
        wanted = "uint8 (height, width, 3)" if name == "video" else "a vector of numbers"
        for key in modality.modality_keys:
            if (field := f"{name}.{key}") not in given:
                raise ObservationError(
                    f"GR00T needs the observation {field!r}, but got only {list(given)}."
                )
            ticks = np.asarray(given[field]) if history > 1 else np.asarray(given[field])[None]
            if ticks.ndim == 1:
                ticks = ticks[:, None]
            fits = (
                (ticks.dtype == np.uint8, 4) if name == "video" else (ticks.dtype.kind in "biuf", 2)
            )
            if fits != (True, ticks.ndim) or len(ticks) != history:
                raise ObservationError(
                    f"Observation {field!r} must be {wanted} for each of {history} tick(s), not "
                    f"{ticks.dtype} {np.shape(given[field])}."
                )
            gathered[key] = ticks[np.subtract(modality.delta_indices, 1)][None].astype(dtype)
        return gathered

    def _exchange(self, message: bytes, deadline: float) -> Answer:
        answer, keys = self._call(message, deadline), self._modalities["action"].modality_keys
        try:
            return Answer(np.concatenate([answer[0][key][0] for key in keys], axis=1))
        except (LookupError, TypeError, ValueError):
            raise PolicyError(
                f"{self.name} did not answer with an array for each of {keys}."
            ) from None

    def _message(self, endpoint: str, **rest: Any) -> bytes:
        if key := access.api_key(self.options.api_key):
            rest["api_token"] = key
        return b"".join(pack({"endpoint": endpoint, **rest}, self._describe_array))

    def _describe_array(self, array: NDArray[Any]) -> dict[Any, Any]:
        if self._npy:
            np.save(file := io.BytesIO(), array, allow_pickle=False)
            return {"__ndarray_class__": True, "as_npy": file.getbuffer()}
        layout = {b"nd": True, b"type": array.dtype.str, b"kind": b"", b"shape": array.shape}
        return {**layout, b"data": arrays.bytes_of(array)}

    def _call(self, message: bytes, deadline: float) -> Any:
        socket = self._await(zmq.POLLOUT, deadline)
        socket.send(message, zmq.NOBLOCK, copy=False)
        answer = unpack(self._await(zmq.POLLIN, deadline).recv(), revive)
        if isinstance(answer, dict) and "error" in answer:
            if (text := protocol.printable(str(answer["error"]))).startswith("Unauthorized"):
                raise ConfigError(
                    f"{self.name} refused the token. Set {access.KEY_VARIABLE} to it."
                )
            raise PolicyError(f"The policy at {self.name} failed: {text}")
        return answer

    def _await(self, event: int, deadline: float) -> "zmq.Socket[bytes]":
        assert self._socket is not None
        while not self._socket.poll(50, event):
            if self._events.poll(0):
                raise ConnectionError("the connection was refused or closed")
            if self._closed or time.monotonic() > deadline:
                raise TimeoutError
        return self._socket

    def _interrupt(self) -> None:
        """A ZeroMQ socket belongs to one thread, so `_await` looks for the close itself."""

    def _hang_up(self) -> None:
        if self._socket is not None:
            self._socket.disable_monitor()
            self._events.close(linger=0)
            self._socket.close()
            self._socket = None


def revive(found: dict[Any, Any]) -> Any:
    """The array that a map stands for in either of GR00T's encodings, or else the map."""
    if b"nd" in found:
        return arrays.build(found.get(b"data"), found.get(b"type"), found.get(b"shape", ()))
    if "__ndarray_class__" not in found:
        return found
    # `np.load` would allocate whatever the header claims, and its parser can fail in many ways.
    data = found.get("as_npy")
    if not isinstance(data, bytes | memoryview) or not (
        header := _NPY_HEADER.match(bytes(data[:256]))
    ):
        raise FormatError("An array is not a plain .npy of numbers. Objects are never unpickled.")
    shape = [int(size) for size in re.findall(rb"\d+", header["shape"])]
    dtype, body = header["dtype"].decode(), data[header.end() :]
    if header["fortran"] == b"True":
        return arrays.build(body, dtype, shape[::-1]).T
    return arrays.build(body, dtype, shape)
