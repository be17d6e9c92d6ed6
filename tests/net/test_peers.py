"""The clients of other people's servers, against stand-ins that use those servers' libraries."""

import io
import json
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ml_dtypes
import msgpack
import msgpack_numpy
import numpy as np
import pytest
import zmq
import zstandard
from openpi_client import msgpack_numpy as openpi

from segue import (
    RTC,
    ConfigError,
    Executor,
    FormatError,
    LinkError,
    ObservationError,
    PolicyError,
    Request,
)
from segue.net import connect
from tests.net.policies import STATE, Clock
from tests.net.rigs import hosted, scripted

MEANING = {"hz": 20, "kind": "delta"}
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 256, 256, 3), np.uint8)


def cannot_inpaint(policy):
    with pytest.raises(ConfigError, match="inpaint"):
        Executor(policy, RTC())


def stock(seen):
    def handler(peer):
        peer.send(openpi.packb({"reset_pose": np.zeros(2)}))
        for message in peer:
            seen.append(observation := openpi.unpackb(message))
            if "state" not in observation:
                return peer.send('Traceback:\n  File "policy.py"\nKeyError: \x1b[2Jstate\n')
            peer.ping()
            others = {"subtasks": np.array(["reach", "lift"]), "server_timing": {"infer_ms": 0.01}}
            peer.send(openpi.packb({"actions": np.ones((4, 2)), **others}))

    return handler


def test_a_stock_openpi_server_gets_the_observation_alone():
    options = {**MEANING, "horizon": 4, "names": ["a", "b"], "image_size": (64, 64)}
    with scripted(stock(seen := [])) as url, connect(url, **options) as policy:
        cannot_inpaint(policy)
        for _ in range(2):
            chunk = policy.predict(Request({**STATE, "images": {"top": PIXELS[0]}, "prompt": "go"}))
        assert (chunk == 1).all() and policy.timing["inference"] == 0.01
        with pytest.raises(PolicyError, match=r"failed: KeyError:  \[2Jstate$"):
            policy.predict(Request({}))
    assert list(seen[0]) == ["state", "images", "prompt"]
    assert seen[0]["images"]["top"].shape == (64, 64, 3)


def test_what_a_stock_server_does_not_say_is_asked_for_by_name_and_checked():
    with scripted(stock([])) as url:
        with pytest.raises(ConfigError, match=r"hz .* kind .* horizon .* dim .* names"):
            connect(url)
        with pytest.raises(ConfigError, match="needs a Segue server"):
            connect(url, jpeg=90)
        with (
            connect(url, **MEANING, horizon=5, dim=2) as policy,
            pytest.raises(PolicyError, match=r"\(4, 2\), not .* \(5, 2\)"),
        ):
            policy.predict(Request(STATE))


def test_options_may_not_contradict_a_segue_server():
    with hosted(Clock()) as server:
        connect(server.url, hz=50, kind="delta").close()
        for options in ({"hz": 30}, {"kind": "position"}, {"threads": 2}, {"image_size": (8, 8)}):
            with pytest.raises(ConfigError, match=next(iter(options))):
                connect(server.url, **options)


@pytest.mark.parametrize(
    "url", ["ftp://127.0.0.1:{}", "ws://me:secret@127.0.0.1:{}", "ws://127.0.0.1:{}x"]
)
def test_a_bad_url_is_refused_without_repeating_a_password(url, port):
    with pytest.raises(ConfigError, match="URL") as refusal:
        connect(url.format(port))
    assert "secret" not in str(refusal.value)


def to_npy(array):
    np.save(file := io.BytesIO(), array)
    return {"__ndarray_class__": True, "as_npy": file.getvalue()}


def from_npy(found):
    return np.load(io.BytesIO(found["as_npy"])) if "__ndarray_class__" in found else found


GR00T_RELEASES = {
    "npy": ("__ModalityConfig_class__", to_npy, from_npy),
    "msgpack-numpy": ("__ModalityConfig__", msgpack_numpy.encode, msgpack_numpy.decode),
}


@contextmanager
def gr00t(release="npy", port=0, actions=("arm", "hand"), dtype="f4", token=None):
    mark, encode, decode = GR00T_RELEASES[release]
    modalities = {
        "video": ([0], ["top"]),
        "state": ([-2, 0], ["arm"]),
        "language": ([0], ["annotation.task"]),
        "action": ([0, 1, 2, 3], actions),
    }
    config = {
        name: {mark: True, "as_json": {"delta_indices": ticks, "modality_keys": keys}}
        for name, (ticks, keys) in modalities.items()
    }
    chunk = {"hand": np.full((1, 4, 1), 2, dtype), "arm": np.ones((1, 4, 2), dtype)}
    seen, stop = [], threading.Event()

    def run():
        while not stop.is_set():
            if socket.poll(20):
                seen.append(request := msgpack.unpackb(socket.recv(), object_hook=decode))
                answer = {"get_modality_config": config, "get_action": [chunk, {}]}[
                    request["endpoint"]
                ]
                if request.get("api_token") != token:
                    answer = {"error": "Unauthorized: Invalid API token"}
                socket.send(msgpack.packb(answer, default=encode))

    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.linger = 0
        socket.bind(f"tcp://127.0.0.1:{port or '*'}")
        (thread := threading.Thread(target=run, daemon=True)).start()
        try:
            yield socket.last_endpoint.decode().replace("tcp", "gr00t"), seen
        finally:
            stop.set()
            thread.join(60)


THREE_TICKS = Request(
    {"video": {"top": PIXELS[[0, 0, 1]]}, "state.arm": np.arange(6).reshape(3, 2), "prompt": "go"}
)


@pytest.mark.parametrize("release", GR00T_RELEASES)
def test_gr00t_gets_each_modality_at_its_own_ticks(release):
    with gr00t(release, token="t") as (url, seen):
        with pytest.raises(ConfigError, match="SEGUE_API_KEY"):
            connect(url)
        with pytest.raises(ConfigError, match=r"actions: arm, hand.* hz .* kind .* dim"):
            connect(url, api_key="t")
        with connect(url, **MEANING, dim=3, api_key="t") as policy:
            cannot_inpaint(policy)
            assert (policy.spec.horizon, policy.spec.history) == (4, 3)
            assert policy.predict(THREE_TICKS).tolist() == [[1, 1, 2]] * 4
            with pytest.raises(ObservationError, match=r"video\.top"):
                policy.predict(Request({"prompt": "go"}))
    sent = seen[-1]["data"]["observation"]
    np.testing.assert_array_equal(sent["video"]["top"], PIXELS[None, 1:], strict=True)
    np.testing.assert_array_equal(sent["state"]["arm"], np.float32([[[0, 1], [4, 5]]]), strict=True)
    assert sent["language"] == {"annotation.task": [["go"]]}


@pytest.mark.parametrize("release", GR00T_RELEASES)
def test_a_pickle_from_gr00t_is_refused_unread(release):
    with (
        gr00t(release, dtype=object) as (url, _),
        connect(url, **MEANING, dim=3) as policy,
        pytest.raises(FormatError, match="never unpickled"),
    ):
        policy.predict(THREE_TICKS)


def after_restart(policy, request):
    """The first request may be what finds the old connection gone."""
    try:
        return policy.predict(request)
    except LinkError:
        return policy.predict(request)


def test_gr00t_may_restart_but_not_with_other_modalities(port):
    with gr00t(port=port) as (url, _):
        policy = connect(url, **MEANING, dim=3)
    with policy:
        with gr00t(port=port):
            assert after_restart(policy, THREE_TICKS).shape == (4, 3)
        with (
            gr00t(port=port, actions=("hand", "arm")),
            pytest.raises(PolicyError, match="different"),
        ):
            after_restart(policy, THREE_TICKS)


@contextmanager
def splitinfer(precision="bf16", codec="zlib"):
    scale = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4], "rescale_factor": 1 / 255}
    health = {
        "version": 1,
        "ready": True,
        "server_id": "a",
        "precision": precision,
        "chunk_size": 12,
    }
    health |= {"image_processor": scale, "proprio_mean": [1] * 8, "proprio_std": [2] * 8}
    health |= {"transport": {"codecs": ["lz4", codec]}, "checkpoint_sha256": "0"}
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self, status=200, answer=health):
            self.send_response(status)
            self.send_header("Content-Length", len(body := json.dumps(answer).encode()))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            end = 4 + int.from_bytes(body[:4], "big")
            seen.append((header := json.loads(body[4:end]), body[end:]))
            if header["server_id"] != health["server_id"]:
                return self.do_GET(400, {"error": "server instance changed; reconnect"})
            timing = {"queue_s": 0.001, "inference_s": 0.002}
            self.do_GET(answer={**header, "actions": [[0.5] * 7] * 12, "timing": timing})

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", health, seen
        finally:
            server.shutdown()


LIBERO = Request(
    {"image": PIXELS[0], "wrist_image": PIXELS[1], "state": np.arange(8), "prompt": "go"}
)


@pytest.mark.parametrize("codec", ["zlib", "zlib_shuffle", "zstd_shuffle"])
@pytest.mark.parametrize(("precision", "dtype"), [("bf16", ml_dtypes.bfloat16), ("fp32", "f4")])
def test_splitinfer_gets_the_normalised_tensors_bit_for_bit(codec, precision, dtype):
    with splitinfer(precision, codec) as (url, _, seen), connect(url, **MEANING) as policy:
        assert policy.spec.actions.discrete == (6,)
        cannot_inpaint(policy)
        assert policy.predict(LIBERO).shape == (12, 7)
        assert (policy.timing["queue"], policy.timing["inference"]) == (1, 2)
    header, payload = seen[0]
    assert (header["instruction"], header["execute_steps"], header["compression"]) == (
        "go",
        12,
        codec,
    )
    raw = np.frombuffer((zstandard if "zstd" in codec else zlib).decompress(payload), np.uint8)
    if "shuffle" in codec:
        raw = raw.reshape(np.dtype(dtype).itemsize, -1).T
    pixels = (PIXELS.astype("f4") * (1 / 255) - np.float32([0.4, 0.5, 0.6])) / np.float32(
        [0.2, 0.3, 0.4]
    )
    state = (np.arange(8, dtype="f4") - 1) / (np.float32([2]) + 1e-6)
    assert raw.tobytes() == np.append(pixels.transpose(0, 3, 1, 2), state).astype(dtype).tobytes()


def test_splitinfer_may_restart_but_not_with_another_checkpoint():
    with splitinfer() as (url, health, _):
        with pytest.raises(ConfigError, match=r"Give hz .* kind [^;]*$"):
            connect(url)
        with connect(url, **MEANING) as policy:
            health["server_id"] = "b"
            assert after_restart(policy, LIBERO).shape == (12, 7)
            health.update(server_id="c", checkpoint_sha256="1")
            with pytest.raises(PolicyError, match="different policy"):
                after_restart(policy, LIBERO)
