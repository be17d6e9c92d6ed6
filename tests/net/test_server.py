import queue
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import connect as websocket_to

import segue
from segue import ConfigError, LinkError, PolicyError, Prefix, Request
from segue.net import access, batching, connect, limits, websocket
from segue.net.metrics import Metrics
from segue.net.server import Server
from tests.net.policies import STATE, Camera, Clock, Gated, Plain
from tests.net.rigs import get, hosted, scripted, spawned
from tests.scripted import eventually


def ask(url, value=0.0, prompt="", **options):
    with connect(url, **options) as policy:
        return policy.predict(Request({"state": np.array([value, 0]), "prompt": prompt}))


def waiting(server, count):
    eventually(lambda: f"segue_queue_depth {count}.0" in get(server, "/metrics")[1])


def test_openpis_own_client_is_served_by_the_command():
    with spawned("Clock") as server:
        client = WebsocketClientPolicy("127.0.0.1", server.port)
        assert client.get_server_metadata()["__segue__"]["spec"]["horizon"] == 20
        first, second = (client.infer({"state": np.array([3.0, 0]), "x": np.int8(1)}) for _ in "12")
        server.process.terminate()
        assert server.process.wait(30) == 0
    assert (first["actions"][:, 1] == 3).all()
    assert first["server_timing"]["infer_ms"] > 0
    assert (first["actions"][:, 2] != second["actions"][:, 2]).all(), "the noise must be fresh"


def test_openpis_client_may_send_what_a_stock_server_takes():
    class Listener(Clock):
        def predict(self, request):
            self.seen = request.observation
            return np.random.RandomState(request.seed).randn(20, 3)  # at most 32 bits

    with hosted(policy := Listener()) as server:
        client = WebsocketClientPolicy(*server.server_address)
        client.infer({**STATE, "prompt": np.asarray("déjà vu"), "note": None, "names": ["a", "b"]})
    assert policy.seen.keys() == {"state", "prompt"} and policy.seen["prompt"] == "déjà vu"


def test_a_remote_chunk_equals_the_local_one_with_tick_seed_and_prefix():
    local = Clock()
    request = Request(STATE, 7, 2**40, Prefix(np.ones((3, 3)), np.array([1, 0.5, 0.1]), 1))
    with hosted(local) as server, segue.load(server.url) as remote:
        assert (remote.spec, remote.name) == (local.spec, "Clock")
        np.testing.assert_array_equal(remote.predict(request), local.predict(request))
        assert set(remote.timing) == {"encode", "network", "queue", "inference"}


@pytest.mark.parametrize("history", [1, 2])
def test_a_large_camera_gives_the_model_the_same_pixels_by_every_route(history):
    model = Camera(history=history)
    lead = (history,) * (history > 1)
    observation = {"camera": np.random.default_rng(0).integers(0, 256, (*lead, 480, 640, 3), "u1")}
    local = segue.core.observation.conform(observation, model.spec)["camera"]
    with hosted(model) as server:
        for compress in (False, True):
            with connect(server.url, compress=compress) as remote:
                remote.predict(Request(observation))
                assert remote.sent_bytes < local.size + 1000, "it is resized before it is sent"
            np.testing.assert_array_equal(model.seen["camera"], local)
        WebsocketClientPolicy(server.url).infer(observation)
        np.testing.assert_array_equal(model.seen["camera"], local)
        assert model.seen["camera"].flags.writeable


def test_jpeg_is_smaller_and_close():
    model, ramp = Camera(), np.arange(224, dtype=np.uint8)[:, None, None] + np.zeros((224, 3), "u1")
    with hosted(model) as server, connect(server.url, jpeg=90) as remote:
        remote.predict(Request({"camera": ramp}))
        assert remote.sent_bytes < ramp.size / 10
    assert np.abs(model.seen["camera"].astype(int) - ramp).max() <= 3


def test_the_policy_is_warm_before_anyone_can_connect():
    policy = Gated()
    policy.shut()
    with Server(port=0) as server, ThreadPoolExecutor() as pool:
        prepared = pool.submit(server.prepare, policy)
        assert policy.entered.wait(60)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(server.server_address, 30)
        policy.gate.set()
        prepared.result(60)
    assert {1, 16} <= set(policy.batches)


def test_a_policy_that_fails_to_warm_up_is_never_ready():
    policy = Clock()
    policy.example_observation = {"prompt": "fail"}
    with Server(port=0) as server, pytest.raises(PolicyError, match="warming up"):
        server.prepare(policy)


def test_policy_stays_on_one_thread_once_a_framework_is_imported(monkeypatch):
    class Watched(Clock):
        def predict(self, request):
            threads.add(threading.current_thread())
            assert busy.acquire(blocking=False), "calls overlapped"
            chunk = super().predict(request)
            busy.release()
            return chunk

    monkeypatch.setattr(batching, "QUICK_S", 60)
    for frameworks in ({"numpy"}, set()):
        monkeypatch.setattr(batching, "FRAMEWORKS", frameworks)
        threads, busy, policy = set(), threading.Lock(), Watched(each_s=0.01)
        with hosted(policy) as server, ThreadPoolExecutor(4) as pool:
            threads.clear()
            if not frameworks:
                eventually(lambda: ask(server.url).any() and len(threads) > 1)  # noqa: B023
            answers = pool.map(lambda value: ask(server.url, value)[0, 1], range(12))
            assert list(answers) == list(range(12))
        assert (len(threads) > 1) == (not frameworks)


def test_waiting_requests_are_batched_and_the_overflow_is_told_busy():
    policy = Gated()
    with hosted(policy, max_queue=3) as server, ThreadPoolExecutor(4) as pool:
        policy.shut()
        answers = [pool.submit(ask, server.url, 0)]
        assert policy.entered.wait(60), "a lone request does not wait for company"
        answers += [pool.submit(ask, server.url, value) for value in (1, 2, 3)]
        waiting(server, 3)
        assert get(server, "/healthz") == (200, "OK\n")
        with pytest.raises(LinkError, match="busy"):
            ask(server.url)
        stock = WebsocketClientPolicy(server.url)
        with pytest.raises(RuntimeError, match="busy"):
            stock.infer(STATE)
        policy.gate.set()
        assert [each.result(60)[0, 1] for each in answers] == [0, 1, 2, 3]
        assert policy.batches == [1, 3]
        assert stock.infer(STATE)["actions"].shape == (20, 3)
        assert 'segue_requests_total{outcome="busy"} 2.0' in get(server, "/metrics")[1]


def test_one_bad_request_does_not_fail_its_batch_or_leak_the_servers_paths():
    policy = Gated()
    with hosted(policy) as server, ThreadPoolExecutor(3) as pool:
        policy.shut()
        pool.submit(ask, server.url)
        assert policy.entered.wait(60)
        good, bad = (pool.submit(ask, server.url, 5, prompt) for prompt in ("", "fail"))
        waiting(server, 2)
        policy.gate.set()
        assert good.result(60)[0, 1] == 5
        assert isinstance(error := bad.exception(60), PolicyError)
    assert str(error) == "'Gated' raised RuntimeError. The server's log has the details."


def test_a_policy_that_exits_fails_only_its_own_request():
    with hosted(policy := Clock(each_s=0.002)) as server:
        with pytest.raises(PolicyError, match="raised SystemExit"):
            ask(server.url, prompt="exit")
        assert ask(server.url, 4)[0, 1] == 4
    policy.example_observation = {"prompt": "exit"}
    with Server(port=0) as server, pytest.raises(PolicyError, match="warming up"):
        server.prepare(policy)


def test_answers_pass_a_robot_that_is_not_listening(monkeypatch):
    monkeypatch.setattr(batching, "RELAY_S", 600)
    batcher = batching.Batcher(Gated(), Metrics(), 8, 8)
    jobs = [batcher.submit(Request(STATE)) for _ in range(6)]
    with ThreadPoolExecutor(3) as pool:
        waits = [pool.submit(batcher.wait, job, 60) for job in jobs[1::2]]
        eventually(lambda: all(job.watched for job in jobs[1::2]))
        batcher.work(60)
        assert all(each.result() for each in waits)
    assert all(batcher.wait(job, 0) for job in jobs[::2])


@pytest.mark.parametrize("line", ["HEAD /healthz HTTP/1.1", "GET /healthz?probe HTTP/1.0"])
def test_health_checkers_may_send_head_and_the_older_http(line):
    with hosted(Clock()) as server, socket.create_connection(server.server_address, 60) as link:
        link.sendall(f"{line}\r\nHost: localhost\r\n\r\n".encode())
        head, _, body = link.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200") and b"Content-Length: 3" in head
    assert body == (b"" if "HEAD" in line else b"OK\n")


def test_both_ends_say_goodbye():
    codes = queue.SimpleQueue()

    def stock(robot):
        robot.send(b"\x80")
        list(robot)
        codes.put(robot.close_code)

    with scripted(stock) as url:
        connect(url, hz=50, horizon=4, dim=2, kind="delta").close()
        assert codes.get(timeout=60) == 1000
    with hosted(Clock()) as server:
        (robot := websocket_to(server.url)).recv(60)
    with pytest.raises(ConnectionClosedOK, match="1001"):
        robot.recv(60)


def test_frames_that_may_pass_a_proxy_are_masked(monkeypatch):
    masks, xor = [], websocket._xor
    monkeypatch.setattr(websocket, "_xor", lambda *both: masks.append(both[1]) or xor(*both))
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), "u1")
    with hosted(model := Camera()) as server:
        monkeypatch.setattr(access, "is_loopback", lambda host: False)
        with connect(server.url, compress=False) as remote:
            for _ in range(3):
                remote.predict(Request({"camera": pixels}))
    np.testing.assert_array_equal(model.seen["camera"], pixels)
    assert len(set(masks) - {bytes(4)}) >= 3


def test_a_request_whose_client_has_left_costs_no_inference():
    policy = Gated()
    with hosted(policy) as server, ThreadPoolExecutor(2) as pool:
        policy.shut()
        first = pool.submit(ask, server.url)
        assert policy.entered.wait(60)
        leaver = connect(server.url)
        left = pool.submit(leaver.predict, Request(STATE))
        waiting(server, 1)
        leaver.close()
        assert isinstance(left.exception(60), LinkError)
        eventually(lambda: "segue_connections 1.0" in get(server, "/metrics")[1])
        policy.gate.set()
        first.result(60)
        waiting(server, 0)
        ask(server.url)
    assert policy.batches == [1, 1]


def test_a_nan_never_reaches_a_client_that_has_no_guard():
    with hosted(Plain()) as server, pytest.raises(RuntimeError, match="NaN"):
        WebsocketClientPolicy(server.url).infer({"state": np.array([np.nan, 0])})


def test_a_key_guards_inference_and_metrics_but_not_health(monkeypatch):
    with hosted(Clock(), api_key="sesame") as server:
        for key in (None, "sesam"):
            with pytest.raises(ConfigError, match="SEGUE_API_KEY"):
                connect(server.url, api_key=key)
        assert [get(server, path)[0] for path in ("/healthz", "/metrics")] == [200, 401]
        assert get(server, "/metrics", Authorization="Bearer sesame")[0] == 200
        assert "actions" in WebsocketClientPolicy(server.url, api_key="sesame").infer(STATE)
        monkeypatch.setenv("SEGUE_API_KEY", "sesame\n")
        assert ask(server.url, 4)[0, 1] == 4


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::"])
def test_any_address_but_loopback_needs_a_key(host, monkeypatch):
    monkeypatch.setattr(Server, "server_bind", lambda self: pytest.fail("it tried to listen"))
    monkeypatch.setenv("SEGUE_API_KEY", " ")
    with pytest.raises(ConfigError, match="SEGUE_API_KEY"):
        Server(host, 0)


def test_a_port_in_use_is_named():
    with hosted(Clock()) as server, pytest.raises(ConfigError, match="--port"):
        Server(port=server.server_address[1])


def test_a_port_that_was_taken_while_loading_is_named():
    with (
        Server(port=0) as slower,
        hosted(Clock(), slower.server_address[1]),
        pytest.raises(ConfigError, match="--port"),
    ):
        slower.prepare(Clock())


def test_wss_to_a_server_without_tls_names_the_mistake():
    with hosted(Clock()) as server, pytest.raises(ConfigError, match="does not speak TLS"):
        connect(server.url.replace("ws", "wss"))


def test_web_pages_are_refused_even_under_a_rebound_name():
    with hosted(Clock()) as server:
        here = server.url.removeprefix("ws://")
        assert get(server, "/metrics", Origin=f"http://{here}")[0] == 200
        for origin in ("https://example.test", "null", "http://127.0.0.1:1", "http://["):
            assert get(server, "/", Origin=origin)[0] == 403
        assert get(server, "/", Origin="http://example.test", Host="example.test")[0] == 403


def test_tls_needs_the_certificate_to_be_trusted(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=segue"
    extra = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*command.split(), *extra], check=True, capture_output=True)
    with hosted(model := Camera(), tls_cert=cert, tls_key=key) as server:
        with pytest.raises(ConfigError, match="not trusted"):
            connect(server.url)
        with pytest.raises(LinkError, match="write wss://"):
            connect(server.url.replace("wss", "ws"))
        with connect(server.url, ca_file=cert) as remote:
            for level in (1, 2):
                remote.predict(Request({"camera": np.full((224, 224, 3), level, np.uint8)}))
                assert (model.seen["camera"] == level).all()


def test_connections_are_bounded(monkeypatch):
    monkeypatch.setattr(limits, "CONNECTIONS", 2)
    with hosted(Clock()) as server, ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(connect(server.url))
        with pytest.raises(LinkError):
            connect(server.url)


def test_a_silent_connection_gives_up_its_place(monkeypatch):
    monkeypatch.setattr(limits, "CONNECTIONS", 1)
    monkeypatch.setattr(limits, "IDLE_S", 0.1)
    with hosted(Clock()) as server, connect(server.url) as robot:
        eventually(lambda: server._slots._value == 1)
        monkeypatch.setattr(limits, "IDLE_S", 60)
        assert robot.predict(Request(STATE)).shape == (20, 3), "it reconnects unasked"
