import gc
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import segue
from tests.scripted import Scripted


class Arm:
    def __init__(self, names=None, state=(0.0,), fail_after=None):
        self.names, self.state, self.fail_after, self.sent = names, np.array(state), fail_after, []

    def observe(self):
        if len(self.sent) == self.fail_after:
            raise OSError("The camera came loose.")
        return {"state": self.state}

    def send(self, action):
        self.sent.append(action.tolist())


def test_joints_are_matched_by_name_both_ways():
    policy = Scripted(
        lambda _, request: request.observation["state"],
        dim=3,
        kind="position",
        names=("a", "b", "c"),
        hz=200,
    )
    arm = Arm(["C", "A", "b"], [3, 1, 2])
    with segue.Executor(policy) as executor:
        segue.drive(executor, arm, 0.05, prompt="wave")
    assert policy.requests[0].observation["state"].tolist() == [1, 2, 3]
    assert policy.requests[0].observation["prompt"] == "wave"
    assert arm.sent[0] == arm.sent[-1] == [3, 1, 2]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a"], r"lacks \['b'\]"),
        (["a", "b", "x"], r"unknown joints \['x'\]"),
        (["a", "b", "B"], "repeats"),
    ],
)
def test_mismatched_joint_is_refused_before_anything_moves(names, message):
    arm = Arm(names)
    with (
        segue.Executor(Scripted(dim=2, names=("a", "b"))) as executor,
        pytest.raises(segue.ConfigError, match=message),
    ):
        segue.drive(executor, arm)
    assert arm.sent == []


def test_robots_own_error_ends_in_a_controlled_stop():
    arm = Arm(fail_after=4)
    with (
        segue.Executor(Scripted(max_step=1, hz=200), timeout=60) as executor,
        pytest.raises(OSError, match="loose"),
    ):
        segue.drive(executor, arm)
    assert np.ravel(arm.sent).tolist() == [1, 2, 3, 4, 3, 2, 1, 0]


def test_dry_run_sends_nothing():
    with segue.Executor(Scripted(hz=200)) as executor:
        segue.drive(executor, arm := Arm(), 0.05, dry_run=True)
    assert executor.stats()["steps"] > 1
    assert arm.sent == []


def test_real_robot_refuses_a_blocking_sync():
    with (
        segue.Executor(Scripted(), segue.Sync()) as executor,
        pytest.raises(segue.ConfigError, match="block=False"),
    ):
        segue.drive(executor, Arm())


DRIVEN = """
import segue
from tests.scripted import STATE, Scripted
class Base:
    observe = lambda self: STATE
    send = lambda self, action: print(action[0], flush=True)
with segue.Executor(Scripted(lambda *_: 4.0, max_step=1, horizon=3000), timeout=600) as executor:
    segue.drive(executor, Base())
"""


def read_until(child, value):
    sent = [float(child.stdout.readline())]
    while sent[-1] != value:
        sent.append(float(child.stdout.readline()))
    return sent


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_ends_in_a_controlled_stop_even_if_repeated(number):
    with subprocess.Popen(
        [sys.executable, "-c", DRIVEN], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        read_until(child, 4)
        child.send_signal(number)
        read_until(child, 3)
        child.send_signal(number)
        assert [float(line) for line in child.stdout] == [2, 1, 0]
        assert child.wait(60) != 0


def test_suspending_brakes_first_and_resumes_from_rest():
    with subprocess.Popen([sys.executable, "-c", DRIVEN], stdout=subprocess.PIPE) as child:
        try:
            read_until(child, 4)
            child.send_signal(signal.SIGTSTP)
            assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
            assert read_until(child, 0)[-4:] == [3, 2, 1, 0]
            child.send_signal(signal.SIGCONT)
            assert read_until(child, 4) == [1, 2, 3, 4]
        finally:
            child.kill()


def test_realtime_options_say_what_the_system_refused(caplog):
    try:
        answers = segue.Realtime(cpus=(4095,), freeze_gc=True).apply()
        assert gc.get_freeze_count() > 0
    finally:
        gc.unfreeze()
    assert answers["freeze_gc"] == "granted"
    assert answers["cpus"].startswith("refused")
    assert "cpus was refused" in caplog.text


def test_joint_observation_that_cannot_be_reordered_is_refused():
    arm = Arm(["b", "a"])
    arm.observe = lambda: {"joints": np.array([10.0, -10.0])}
    executor = segue.Executor(Scripted(dim=2, names=("a", "b")))
    with executor, pytest.raises(segue.ObservationError, match="'joints'"):
        segue.drive(executor, arm)
    assert arm.sent == []
