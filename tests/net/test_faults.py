"""A robot keeps its footing whatever the server or the link does."""

import itertools
import signal
import socket
import threading
import time

import numpy as np
import pytest

import segue
from segue import RTC, Executor, FormatError, LinkError, PolicyError, Replace, Request, StalledError
from segue.net import connect, limits, protocol
from segue.speed.link import Link
from tests.net.policies import STATE, Camera, Clock, Plain
from tests.net.rigs import get, hosted, scripted, spawned
from tests.scripted import eventually


class Robot:
    """Steps on the wall clock, and checks that each action is for its own tick, or is a hold."""

    def __init__(self, executor):
        self.executor, self.ticks = executor, itertools.count(1)

    def until(self, *, moving, steps=1):
        run = 0
        for _ in segue.ticks(50, 50 * 60):
            tick, action = next(self.ticks), self.executor.step(STATE)
            assert action[0] in (tick, 0), "a stale action ran"
            run = run + 1 if bool(action[0]) == moving else 0
            if run == steps:
                return
        pytest.fail(f"The robot never {'moved' if moving else 'held'}.")


@pytest.fixture
def usual_deadline(monkeypatch):
    """For tests in which an executor asks again whenever a request times out."""
    monkeypatch.setattr("segue.net.remote._LEAST_WAIT_S", 1)


@pytest.mark.usefixtures("usual_deadline")
def test_the_robot_holds_and_resumes_when_the_server_is_frozen_killed_and_restarted(port):
    slow = ("--option", "each_s=0.02")
    with (
        spawned("Clock", *slow, port=port) as server,
        connect(server.url) as policy,
        Executor(policy, RTC(), timeout=60) as executor,
    ):
        robot = Robot(executor)
        robot.until(moving=True, steps=10)
        server.process.send_signal(signal.SIGSTOP)
        robot.until(moving=False, steps=70)  # past the request's deadline; `step` never waited
        server.process.send_signal(signal.SIGCONT)
        robot.until(moving=True, steps=10)
        server.process.send_signal(signal.SIGSTOP)
        robot.until(moving=False)  # so a request is in flight
        server.process.kill()
        server.process.wait(60)
        robot.until(moving=False, steps=10)
        with spawned("Clock", *slow, port=port):
            robot.until(moving=True, steps=10)


def test_a_server_that_stays_away_ends_in_a_stall_after_holds(port):
    with hosted(Clock(), port) as server:
        executor = Executor(policy := connect(server.url), Replace(), simulate_delay=1, timeout=1)
        executor.step(STATE)
    with policy, pytest.raises(StalledError, match=r"127\.0\.0\.1"):
        for _ in range(100):
            last = executor.step(STATE)
    assert not last.any()


@pytest.mark.usefixtures("usual_deadline")
def test_a_half_open_connection_is_replaced():
    with (
        hosted(Clock()) as server,
        Link(server.server_address[1]) as link,
        connect(link.url) as policy,
        Executor(policy, timeout=60) as executor,
    ):
        robot = Robot(executor)
        robot.until(moving=True, steps=15)
        link.go_silent()
        robot.until(moving=False)
        robot.until(moving=True, steps=10)


def test_delay_jitter_and_loss_never_shift_an_action():
    with (
        hosted(Clock(horizon=30)) as server,
        Link(server.server_address[1], delay_s=0.02, jitter_s=0.04, loss=0.2) as link,
        connect(link.url) as policy,
        Executor(policy, RTC(every=2), timeout=60) as executor,
    ):
        robot = Robot(executor)
        while executor.stats()["chunks"] < 12:
            robot.until(moving=True)
        assert policy.timing["network"] >= 40


def test_a_slow_link_that_looks_like_loopback_turns_compression_on():
    request = Request({"camera": np.zeros((224, 224, 3), np.uint8)})
    with (
        hosted(Camera()) as server,
        Link(server.server_address[1], bits_per_s=100e6) as link,
        connect(link.url, timeout=60) as policy,
    ):
        sizes = [(policy.predict(request), policy.sent_bytes)[1] for _ in range(4)]
    assert sizes[0] > 150_000 > 1000 > sizes[-1]


def test_compression_is_turned_off_again_once_the_link_proves_fast(monkeypatch):
    monkeypatch.setattr("segue.net.openpi._SLOW_BYTES_PER_MS", 1)
    noise = Request({"camera": np.random.default_rng(0).integers(0, 256, (224, 224, 3), "u1")})
    with hosted(Camera()) as server, connect(server.url, timeout=60) as policy:
        policy.transport = "lossless"
        assert policy.predict(noise).any() and policy.transport == "raw"


class Veering(Clock):
    name = "Clock"

    def predict(self, request):
        return super().predict(request) + np.arange(20)[:, None]


@pytest.mark.parametrize("other", [Clock(offset=1), Clock(horizon=21), Plain(), Veering()])
def test_a_server_that_comes_back_with_another_policy_is_refused(other, port):
    with hosted(Clock(), port) as server:
        policy = connect(server.url)
    eventually(lambda: not server._streams)
    with policy, hosted(other, port) as impostor:
        for _ in range(2):
            with pytest.raises(PolicyError, match="different policy"):
                policy.predict(Request(STATE))
        assert 'outcome="ok"} 0.0' in get(impostor, "/metrics")[1]


def test_a_factory_that_comes_back_with_other_options_is_refused(port):
    with spawned("Plain", "--option", "checkpoint=a", port=port) as server:
        policy = connect(server.url)
    with policy:
        with spawned("Plain", "--option", "checkpoint=a", port=port):
            assert not policy.predict(Request(STATE)).any()
        with (
            spawned("Plain", "--option", "checkpoint=b", port=port),
            pytest.raises(PolicyError, match="different policy"),
        ):
            policy.predict(Request(STATE))


def speak(peer, message):
    peer.send(b"".join(protocol.encode(message)))


def answering(copies, hold=lambda request: None):
    def handler(peer):
        speak(peer, {protocol.KEY: protocol.Hello("scripted", Plain.spec)})
        for message in peer:
            request, number = protocol.read_request(message)
            hold(request)
            for each in copies(number):
                speak(peer, {"actions": np.full((4, 2), each), protocol.KEY: each})

    return handler


def test_a_duplicate_answer_is_never_taken_for_the_next():
    with (
        scripted(answering(lambda number: (number - 1, number, number))) as url,
        connect(url) as policy,
    ):
        assert [policy.predict(Request(STATE))[0, 0] for _ in range(4)] == [1, 2, 3, 4]


def test_a_late_answer_is_never_taken_for_the_next():
    release = threading.Event()
    handler = answering(lambda number: [number], lambda request: request.tick and release.wait(60))
    with scripted(handler) as url, connect(url) as policy:
        policy.predict(Request(STATE))
        policy._wait_s = 0.2
        with pytest.raises(LinkError, match="did not answer"):
            policy.predict(Request(STATE, tick=1))
        policy._wait_s = 60
        release.set()
        assert policy.predict(Request(STATE))[0, 0] == 3


def test_a_newer_protocol_is_refused():
    with (
        scripted(lambda peer: speak(peer, {protocol.KEY: {"version": 2}})) as url,
        pytest.raises(FormatError, match="version 2"),
    ):
        connect(url)


def test_a_peer_that_drips_bytes_cannot_outlast_the_deadline(monkeypatch):
    def drip(listener):
        with listener.accept()[0] as peer, pytest.raises(OSError):
            for _ in range(3000):
                peer.send(b"H")
                time.sleep(0.02)

    monkeypatch.setattr(limits, "HANDSHAKE_S", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, args=(listener,), daemon=True).start()
        with pytest.raises(LinkError, match="did not answer"):
            connect(f"ws://127.0.0.1:{listener.getsockname()[1]}")


@pytest.mark.parametrize("scheme", ["ws", "gr00t", "splitinfer"])
def test_no_server_is_a_link_error_that_names_the_url(scheme, port):
    with pytest.raises(LinkError, match=f"Cannot reach {scheme}://"):
        connect(f"{scheme}://127.0.0.1:{port}")
