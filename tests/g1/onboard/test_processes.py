"""Signals, exceptions, hangs and kills, on the wall clock and with the real watchdog."""

import itertools
import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from segue.core.errors import ConfigError
from segue.g1 import robot
from segue.g1.onboard.bus import LOOPBACK, Bus, Network
from segue.g1.onboard.deploy import Deployment, deploy
from segue.g1.onboard.inbox import Udp
from segue.g1.onboard.link import START, A, Senses
from segue.g1.onboard.loop import DAMPING_REPEATS, Loop
from segue.g1.onboard.safety import Limits
from segue.g1.onboard.watchdog import Watchdog
from tests.g1.onboard.rig import PATIENCE_S, QUICK, damped, send_udp, stiff
from tests.g1.stand_in import ELBOW, StandIn
from tests.scripted import eventually

PATIENT = {**QUICK, "stale_s": 60, "tick_s": 60, "hang_s": 60}
CHILD = f"""
import sys
from segue.g1.onboard.deploy import *
from tests.g1.stand_in import StandIn
limits = Limits(**{PATIENT} | dict(hang_s=float(sys.argv[2])))
deploy(StandIn(), Deployment("control", Network(domain=int(sys.argv[1])), Udp(port=0), limits))
"""


def from_policy(command):
    away = abs(command["q"] - robot.DEFAULT_POSE) > 1e-5
    return stiff(command) and away[ELBOW] and away.sum() == 1


@pytest.fixture
def lasting_bus(network, monkeypatch):
    """A reader drops what it has not yet processed from a writer that has left."""
    with closing(Bus(network)) as bus:
        kept = SimpleNamespace(reader=bus.reader, writer=bus.writer, close=lambda: None)
        monkeypatch.setattr("segue.g1.onboard.deploy.Bus", lambda _: kept)
        yield


def drive_until_third_step(network, puppet, mishap, tmp_path):
    """Deploy in this process. Once it is heard, the remote's START and A are pressed in turn."""
    presses = itertools.cycle([START] * 3 + [0] * 3 + [A] * 3 + [0] * 3)
    puppet.stream(lambda: puppet.received and puppet.press(next(presses)))
    controller = StandIn()
    controller.during_step = lambda: controller.steps == 3 and mishap()
    settings = Deployment(
        "control", network, Udp(port=0), Limits(**PATIENT), duration_s=120, json=tmp_path / "json"
    )
    deploy(controller, settings)


def assert_damped_after(puppet, steps):
    def tail():
        last = [at for at, command in enumerate(puppet.received) if stiff(command)][-1]
        return puppet.received[last + 1 :]

    eventually(lambda: len(tail()) >= DAMPING_REPEATS)
    assert all(map(damped, tail())) and sum(map(from_policy, puppet.received)) == steps


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGTSTP"])
@pytest.mark.usefixtures("lasting_bus")
def test_signal_damps_in_the_next_tick(network, puppet, tmp_path, name):
    drive_until_third_step(
        network, puppet, lambda: signal.raise_signal(signal.Signals[name]), tmp_path
    )
    assert_damped_after(puppet, steps=3)
    assert json.loads((tmp_path / "json").read_text())["faults"] == {"signal": 1}


@pytest.mark.usefixtures("lasting_bus")
def test_exception_damps_in_that_tick_and_is_raised(network, puppet, tmp_path):
    with pytest.raises(ZeroDivisionError):
        drive_until_third_step(network, puppet, lambda: 1 / 0, tmp_path)
    assert_damped_after(puppet, steps=2)
    assert json.loads((tmp_path / "json").read_text())["faults"] == {"exception": 1}


@pytest.fixture
def start(network, puppet):
    """Gives a deployment in a process of its own, armed from its terminal and running."""
    children = []

    def start(hang_s=60):
        puppet.stream()
        child = subprocess.Popen(
            [sys.executable, "-c", CHILD, str(network.domain), str(hang_s)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[3],
            bufsize=0,
        )
        children.append(child)
        child.port = int(expect(child, b"commands:").rpartition(b":")[2])
        eventually(lambda: puppet.received)
        child.stdin.write(b"ready\n")
        expect(child, b"settled:")
        child.stdin.write(b" Run\r\n")
        eventually(lambda: from_policy(puppet.received[-1]))
        child.watchdog = psutil.Process(child.pid).children()[0]
        return child

    yield start
    for child in children:
        child.kill()
        child.communicate(timeout=PATIENCE_S)  # the watchdog holds the pipe until it ends too


def expect(child, start):
    return next(line for line in child.stdout if line.startswith(start))


def test_watchdog_damps_when_the_controller_is_killed(start, puppet):
    start().kill()
    eventually(lambda: all(map(damped, puppet.received[-10:])))


def test_watchdog_damps_for_as_long_as_the_controller_hangs(start, puppet):
    child = start(hang_s=6)
    send_udp(("127.0.0.1", child.port), b'{"text": "hang"}')
    eventually(lambda: all(map(damped, puppet.received[-60:])))
    assert child.poll() is None


def test_controller_stays_passive_after_being_suspended(start, puppet):
    child = start(hang_s=6)
    child.send_signal(signal.SIGSTOP)
    eventually(lambda: damped(puppet.received[-1]))
    since = len(puppet.received)
    child.send_signal(signal.SIGCONT)
    expect(child, b"stage: Passive")
    eventually(lambda: len(puppet.received) > since + 20)
    assert all(map(damped, puppet.received[-20:]))


def test_controller_damps_when_the_watchdog_is_killed(start, puppet):
    child = start()
    child.watchdog.kill()
    expect(child, b"watchdog:")
    eventually(lambda: damped(puppet.received[-1]))


def test_enter_alone_stops(start, puppet):
    child = start()
    child.stdin.write(b"\n")
    expect(child, b"stop:")
    eventually(lambda: damped(puppet.received[-1]))


def test_suspended_watchdog_is_noticed(network):
    with closing(Watchdog(network, hang_s=0.1)) as watchdog:
        os.kill(watchdog.process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, watchdog.process.pid, os.WSTOPPED)
        for _ in range(robot.HZ + 1):
            assert watchdog.check() is None
            watchdog.beat(stiff=False)
        fault = watchdog.check()
        os.kill(watchdog.process.pid, signal.SIGCONT)
    assert "does not answer" in fault.detail


def test_deployment_notes_when_states_arrive_between_ticks(network, puppet, monkeypatch):
    ticking, between, tick, collect = [], [], Loop.tick, Senses.collect

    def watched_tick(loop):
        ticking.append(True)
        tick(loop)
        ticking.clear()
        assert loop.senses.states.wait(PATIENCE_S)
        if between:
            signal.raise_signal(signal.SIGTERM)

    def watched_collect(senses, now_s):
        between.extend([] if ticking else [now_s])
        collect(senses, now_s)

    monkeypatch.setattr(Loop, "tick", watched_tick)
    monkeypatch.setattr(Senses, "collect", watched_collect)
    puppet.stream()
    deploy(StandIn(), Deployment("listen", network, Udp(port=0), duration_s=PATIENCE_S))
    assert between


def test_control_of_another_variant_is_refused_at_the_start(network, puppet):
    puppet.fields["mode_machine"] = 4
    puppet.stream()
    with pytest.raises(ConfigError, match="mode_machine is 4"):
        deploy(StandIn(), Deployment("control", network, Udp(port=0)))
    assert puppet.received == []


@pytest.mark.parametrize("mode", ["listen", "compute", "control"])
def test_mode_that_uses_dds_needs_a_named_interface(mode):
    with pytest.raises(ConfigError, match="--interface"):
        Deployment(mode)


def test_unknown_interface_is_refused_with_the_known_ones():
    with pytest.raises(ConfigError, match=LOOPBACK):
        Network("no-such-port")
