import numpy as np
import pytest

import segue
from segue import g1
from segue.bench.sweep import evaluate
from segue.g1 import robot
from segue.g1.task import Walk
from segue.net.warmup import warm_up

STATE = {"q": robot.DEFAULT_POSE, "dq": np.zeros(29), "quat": [1, 0, 0, 0], "gyro": np.zeros(3)}


def request(prefix=None, prompt="walk", **changes):
    tick = STATE | {"sent": STATE["q"], "velocity": [0.5, 0, 0.3], "clock": [0]} | changes
    history = {key: np.tile(value, (4, 1)) for key, value in tick.items()}
    return segue.Request(history | {"prompt": prompt}, prefix=prefix)


def test_a_chunk_begins_with_the_controllers_own_action():
    controller, chunk = g1.Controller.load(), segue.load("g1").predict(request())
    controller.command = g1.Command("walk", (0.5, 0, 0.3))
    assert chunk.shape == (12, 29)
    np.testing.assert_allclose(chunk[0], controller.step(g1.State(**STATE)), atol=1e-5)


def test_frozen_rows_are_kept_and_change_the_rows_that_follow():
    policy = segue.load("g1")
    free = policy.predict(request())
    plan = free[:3] + 0.2
    chunk = policy.predict(request(segue.Prefix(plan, np.ones(3), delay=3)))
    np.testing.assert_allclose(chunk[:3], plan, atol=1e-6)
    assert abs(chunk[3] - free[3]).max() > 0.02


@pytest.mark.parametrize(
    "bad", [{"velocity": [9, 0, 0]}, {"quat": [0, 0, 0, 0]}, {"gyro": [0, np.nan, 0]}, {"q": [0]}]
)
def test_a_bad_observation_is_refused(bad):
    with pytest.raises(segue.ObservationError):
        segue.load("g1").predict(request(**bad))


def test_targets_that_flip_on_every_tick_are_not_carried_on():
    policy, fluttering = segue.load("g1"), request()
    fluttering.observation["sent"] += np.array([[-0.3], [0.3], [-0.3], [0.3]])
    np.testing.assert_allclose(policy.predict(fluttering), policy.predict(request()), atol=1e-5)


def test_a_server_can_warm_it_up():
    assert warm_up(segue.load("g1"), "g1", max_batch=2).probe is not None


@pytest.mark.parametrize("strategy", ["rtc:every=1", "replace:every=1"])
def test_the_executor_walks_the_robot_over_a_delayed_link(strategy):
    cell, _ = evaluate(Walk(), segue.load("g1"), strategy, 1, range(3))
    assert cell.success_rate == 1
