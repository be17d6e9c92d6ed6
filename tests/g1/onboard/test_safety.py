"""The state machine alone, under any sequence of events."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segue.core.errors import ConfigError
from segue.g1 import robot
from segue.g1.command import Command
from segue.g1.onboard.safety import (
    DAMPING,
    SETTLE_TICKS,
    TORQUE_LIMIT,
    Fault,
    Limits,
    Stage,
    Strain,
    Supervisor,
)
from segue.g1.onboard.supervised import Supervised
from tests.g1.stand_in import StandIn

ZEROS = np.zeros(robot.DOF)


def standing(quat=(1, 0, 0, 0), q=robot.DEFAULT_POSE, dq=ZEROS):
    return robot.State(q, dq, quat, np.zeros(3))


SOUND, FALLEN, STALE = (
    (standing(), ZEROS),
    (standing((0.7, 0.7, 0, 0)), ZEROS),
    Fault("stale", "Old."),
)
EVENTS = st.tuples(
    st.sampled_from([SOUND] * 10 + [FALLEN, STALE]),
    st.sampled_from([None, "ready", "ready", "run", "run", "stop"]),
    st.sampled_from([1, 1, 15]),
)


@given(st.lists(EVENTS, min_size=10, max_size=40))
def test_only_a_request_leaves_passive_and_any_hazard_returns_to_it(events):
    supervisor, ready_for = Supervisor(Limits(ramp_s=0.04)), 0
    for sensed, request, repeats in events:
        for _ in range(repeats):
            before, fault = supervisor.stage, supervisor.fault
            supervisor.advance(sensed, request)
            if sensed is not SOUND or request == "stop":
                assert supervisor.stage is Stage.PASSIVE
                assert supervisor.fault is fault if before is Stage.PASSIVE else supervisor.fault
            elif (before, request) == (Stage.PASSIVE, "ready"):
                assert supervisor.stage is Stage.READY
            elif (before, request) == (Stage.READY, "run") and ready_for >= 2 + SETTLE_TICKS:
                assert supervisor.stage is Stage.RUNNING
            else:
                assert supervisor.stage is before and bool(supervisor.refusal) == bool(request)
            ready_for = ready_for + 1 if supervisor.stage is Stage.READY else 0


@given(st.lists(st.booleans(), min_size=20, max_size=120))
def test_overruns_are_a_fault_exactly_when_five_fall_within_fifty_ticks(late):
    supervisor = Supervisor(Limits())
    for count, overran in enumerate(late, 1):
        supervisor.timed("overruns" if overran else None)
        supervisor.advance(SOUND)
        assert bool(supervisor.hazard) == (sum(late[:count][-50:]) >= 5)


@given(st.floats(-np.pi, np.pi), st.floats(-np.pi, np.pi), st.floats(0, np.pi))
def test_fall_is_a_lean_past_the_limit_whatever_the_heading(yaw, towards, lean):
    leaning = np.r_[
        np.cos(lean / 2), np.sin(lean / 2) * np.array([np.cos(towards), np.sin(towards), 0])
    ]
    quat = robot.multiply(np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]), leaning)
    supervisor = Supervisor(Limits())
    supervisor.advance((standing(quat), ZEROS))
    assert bool(supervisor.hazard) == (lean > np.pi / 3) or np.isclose(lean, np.pi / 3)


@given(st.integers(0, robot.DOF - 1), st.booleans(), st.sampled_from([0.04, 0.06, 2]))
def test_ready_is_refused_while_a_joint_reads_outside_its_range(joint, above, past):
    q, supervisor = robot.DEFAULT_POSE.copy(), Supervisor(Limits())
    q[joint] = robot.JOINT_HIGH[joint] + past if above else robot.JOINT_LOW[joint] - past
    supervisor.advance((standing(q=q), ZEROS), "ready")
    if past < Limits.joint_margin:
        assert supervisor.stage is Stage.READY
    else:
        assert supervisor.stage is Stage.PASSIVE and robot.JOINTS[joint] in supervisor.refusal


@pytest.mark.parametrize(("pattern", "trips"), [("#####.", True), ("#" * 25 + "." * 25, False)])
def test_chattering_jam_trips_but_repeated_shoves_do_not(pattern, trips):
    strain = Strain(Limits())
    torques = [robot.EFFORT * (mark == "#") for mark in pattern * 30]
    assert any(strain.check(robot.DEFAULT_POSE, torque) for torque in torques) == trips


def test_every_motor_can_reach_its_torque_limit():
    assert (TORQUE_LIMIT < robot.EFFORT).all()


@pytest.mark.parametrize(
    "setting", [{"stale_s": np.nan}, {"torque_s": np.inf}, {"tilt_deg": 180}, {"overruns": 51}]
)
def test_limit_that_could_never_trip_is_refused(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        Limits(**setting)


def test_supervised_controller_is_the_plain_one_until_a_fault_and_damps_until_reset():
    plain, supervised = StandIn(), Supervised(StandIn())
    supervised.command = Command("walk")
    assert np.array_equal(supervised.step(standing()), plain.step(standing()))
    assert supervised.fault is None and supervised.command.text == "walk"
    supervised.step(FALLEN[0])
    moving = standing(dq=np.ones(robot.DOF))
    torque = robot.KP * (supervised.step(moving) - moving.q) - robot.KD * moving.dq
    assert np.allclose(torque, -DAMPING) and supervised.fault.kind == "fall"
    supervised.reset()
    assert supervised.fault is None


def test_supervised_controller_notices_a_blocked_motor():
    supervised, blocked = Supervised(StandIn()), standing(q=robot.DEFAULT_POSE + np.eye(29)[3] * 2)
    for _ in range(200):
        supervised.step(blocked)
    assert supervised.fault.kind == "torque" and "left_knee" in supervised.fault.detail
