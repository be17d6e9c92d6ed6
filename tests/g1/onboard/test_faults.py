"""Each fault, over real DDS on loopback: damping in that very tick, and until re-armed."""

from contextlib import closing

import numpy as np
import pytest

from segue.g1 import robot
from segue.g1.onboard.layout import COMMAND, Layout
from segue.g1.onboard.link import SELECT, START, A, B
from segue.g1.onboard.loop import DAMPING_REPEATS
from segue.g1.onboard.safety import Fault, Limits, Stage
from tests.g1.onboard.rig import Rig, damped, stiff

KNEE, L2 = robot.JOINTS.index("left_knee"), 1 << 5


def assert_latched(rig, commands, kind):
    assert len(commands) == 1 and damped(commands[0])
    assert rig.supervisor.fault.kind == kind
    rig.puppet.heal()
    rig.controller.during_step = lambda: None
    afterwards = rig.ticks(55) + rig.click(A)
    assert len(afterwards) == 57 and all(map(damped, afterwards))
    assert rig.journal.faults == {kind: 1}
    rig.tell(b"{}")
    rig.arm()


def lean(degrees):
    return [np.cos(np.radians(degrees) / 2), 0, np.sin(np.radians(degrees) / 2), 0]


def test_fall_damps(rig):
    rig.arm()
    rig.puppet.imu["quaternion"] = lean(59)
    assert all(map(stiff, rig.ticks(3)))
    rig.puppet.imu["quaternion"] = lean(61)
    assert_latched(rig, rig.tick(), "fall")


@pytest.mark.parametrize(
    ("field", "value", "kind", "seconds"),
    [("tau_est", -130, "torque", Limits.torque_s), ("q", -0.2, "joint", Limits.joint_s)],
)
def test_sustained_strain_damps_and_a_brief_one_does_not(rig, field, value, kind, seconds):
    rig.arm()
    rig.puppet.motors[field][KNEE] = value
    assert all(map(stiff, rig.ticks(round(seconds * robot.HZ))))
    commands = rig.tick()
    assert "left_knee" in rig.supervisor.fault.detail
    assert_latched(rig, commands, kind)


@pytest.mark.parametrize("frozen", [False, True], ids=["silent", "frozen"])
def test_stale_state_damps(rig, frozen):
    rig.arm()
    how = {"payload": rig.puppet.message.pack()} if frozen else {"silent": True}
    assert all(map(stiff, rig.ticks(4, **how)))
    rig.time_s += 0.001
    assert_latched(rig, rig.tick(**how), "stale")


def flipped_bit(puppet):
    payload = bytearray(puppet.payload())
    payload[76] ^= 1
    return bytes(payload)


@pytest.mark.parametrize(
    "spoil",
    [
        flipped_bit,
        lambda puppet: puppet.motors["dq"].fill(np.nan),
        lambda puppet: puppet.motors["tau_est"].fill(np.inf),
        lambda puppet: puppet.imu["quaternion"].fill(0),
    ],
    ids=["crc", "speed", "torque", "quaternion"],
)
def test_corrupt_state_damps(rig, spoil):
    rig.arm()
    assert_latched(rig, rig.tick(spoil(rig.puppet)), "corrupt")


def test_ankles_in_motor_coordinates_damp(rig):
    rig.arm()
    rig.puppet.fields["mode_pr"] = 1
    assert_latched(rig, rig.tick(), "mode")


def test_non_finite_output_damps(rig):
    rig.arm()
    rig.tell(b'{"text": "emit nan"}')
    assert_latched(rig, rig.tick(), "policy")


def test_repeated_overruns_damp(rig):
    rig.arm()

    def dawdle():
        rig.time_s += 0.021

    rig.controller.during_step = dawdle
    for _ in range(Limits.overruns):
        rig.time_s -= robot.DT * bool(rig.journal.overruns)  # a late tick is followed at once
        assert stiff(*rig.tick())
    assert_latched(rig, rig.tick(), "overruns")


def test_command_that_is_ready_after_the_watchdog_fired_is_not_sent(rig):
    rig.arm()
    rig.controller.during_step = lambda: setattr(rig, "time_s", rig.time_s + 0.1)
    assert_latched(rig, rig.tick(), "hang")


def test_stall_in_the_write_itself_is_followed_by_damping_in_that_tick(rig):
    rig.arm()

    def stall(*command):
        del rig.motors.drive
        rig.time_s += 3
        rig.motors.drive(*command)

    rig.motors.drive = stall
    late, *rest = rig.tick()
    assert stiff(late)
    assert_latched(rig, rest, "hang")


def test_delay_past_the_clean_slots_damps_under_its_own_name_already_in_ready(network, puppet):
    with closing(Rig(network, puppet, link_delay_s=0.015)) as rig:
        rig.ticks(7)
        rig.click(START)
        for _ in range(Limits.overruns):
            assert all(map(stiff, rig.ticks(1) + rig.ticks(2, silent=True)))
        assert damped(*rig.tick()) and rig.supervisor.fault.kind == "delay"


def test_nothing_stiff_is_sent_to_a_joint_that_reads_outside_its_range(rig):
    rig.puppet.motors["q"][KNEE] = -2
    assert all(map(damped, rig.ticks(7) + rig.click(START) + rig.ticks(3)))
    assert "left_knee reads -2.00" in rig.journal.notices[-1]


@pytest.mark.parametrize(("degrees", "bent", "why"), [(16, 0, "16°"), (0, 0.55, "left_knee")])
def test_policy_starts_only_upright_and_near_the_default_pose(rig, degrees, bent, why):
    rig.puppet.imu["quaternion"] = lean(degrees)
    rig.puppet.motors["q"][KNEE] = robot.DEFAULT_POSE[KNEE] + bent
    rig.ticks(7)
    assert all(map(stiff, rig.click(START) + rig.ticks(15) + rig.click(A)))
    assert why in rig.journal.notices[-1]
    rig.puppet.heal()
    rig.ticks(2)
    assert rig.supervisor.stage is Stage.READY and not rig.controller.steps
    rig.click(A)
    assert rig.supervisor.stage is Stage.RUNNING


@pytest.mark.parametrize("buttons", [SELECT, L2 | B, SELECT | START])
def test_stop_button_damps(rig, buttons):
    rig.arm()
    rig.puppet.press(buttons)
    assert_latched(rig, rig.tick(), "stop")


def test_stop_packet_damps_ahead_of_waiting_requests(rig):
    rig.arm()
    rig.loop.requests.extend(["run", "ready"])
    rig.tell(b"STOP\n")
    assert_latched(rig, rig.tick(), "stop")


def test_lost_watchdog_damps_and_bars_arming(rig):
    rig.arm()
    rig.watchdog.check = lambda: Fault("watchdog", "Gone.")
    assert all(map(damped, rig.tick() + rig.click(START)))
    assert rig.supervisor.fault.kind == "watchdog"


def test_watchdog_is_told_before_the_first_stiff_command_and_until_after_the_last(rig):
    rig.ticks(7)
    assert not any(rig.beats)
    rig.beats.clear()
    rig.puppet.press(START)
    assert stiff(*rig.tick()) and rig.beats == [True, True]
    rig.loop.stop()
    rig.ticks(DAMPING_REPEATS)
    assert rig.beats[2:] == [True] * (DAMPING_REPEATS - 1) + [False]


def rival_of(rig):
    writer, payload = rig.puppet.bus.writer(COMMAND), Layout(COMMAND).pack()

    def tick():
        rig.deliver(writer, rig.senses.rivals, payload)
        return rig.tick()

    return tick


def test_nothing_is_published_while_another_controller_publishes(rig):
    tick = rival_of(rig)
    commands = [command for _ in range(10) for command in tick()]
    rig.puppet.press(START)
    assert commands + tick() == []
    assert "debug mode" in rig.supervisor.refusal
    rig.puppet.press(0)
    rig.arm()


def test_controller_that_appears_later_gets_damping_and_then_silence(rig):
    rig.arm()
    tick = rival_of(rig)
    commands = [tick() for _ in range(DAMPING_REPEATS + 5)]
    assert all(damped(*each) for each in commands[:DAMPING_REPEATS])
    assert not any(commands[DAMPING_REPEATS:])
    assert rig.supervisor.fault.kind == "rival"


@pytest.mark.parametrize("variant", [0, 2, 4, 6, 11])
def test_nothing_is_published_to_another_variant(rig, variant):
    rig.puppet.fields["mode_machine"] = variant
    assert rig.ticks(10) + rig.click(START) == []
    assert rig.supervisor.stage is Stage.PASSIVE


def test_only_a_fresh_press_of_start_alone_leaves_passive(rig):
    rig.puppet.press(START)
    commands = rig.ticks(20)
    rig.puppet.press(0)
    commands += rig.tick() + rig.click(A) + rig.click(L2 | START)
    assert commands and all(map(damped, commands))


def test_ready_ramps_smoothly_from_the_measured_pose_in_two_seconds(network, puppet):
    with closing(Rig(network, puppet, limits=Limits(quiet_s=0.1))) as rig:
        rig.ticks(7)
        commands = rig.click(START) + rig.ticks(50) + rig.click(A) + rig.ticks(47)
        assert rig.supervisor.stage is Stage.READY and all(map(stiff, commands))
    away = np.array([command["q"] for command in commands]) - robot.DEFAULT_POSE
    assert np.allclose(away[0], 0.1, atol=1e-6) and np.allclose(away[100], 0, atol=1e-6)
    assert np.abs(np.diff(away, axis=0)).max() < 0.0016


@pytest.mark.parametrize("shadow", [False, True], ids=["listen", "compute"])
def test_modes_short_of_control_publish_nothing(network, puppet, shadow):
    with closing(Rig(network, puppet, control=False, shadow=shadow)) as rig:
        assert rig.ticks(7) + rig.click(START) + rig.ticks(15) + rig.click(A) == []
        assert rig.controller.steps == 26 * shadow
