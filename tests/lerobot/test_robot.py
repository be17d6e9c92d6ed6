import contextlib
import dataclasses
import os
import signal
import threading
from unittest import mock

import numpy as np
import pytest

import segue
from segue.adapters import open_robot
from segue.adapters.lerobot import robot as driver
from segue.cli import main
from segue.control.loop import drive
from tests.lerobot.arm import ARMS, SimArm, simulate_buses
from tests.lerobot.checkpoints import FRONT, JOINTS, MOTORS, STATE, WRIST

STEP = 4.0
GOAL = np.arange(6.0) * 10 + 80
SPEC = segue.Spec(
    hz=100,
    horizon=40,
    actions=segue.ActionSpace(6, "position", max_step=STEP, names=JOINTS),
    observations={STATE: segue.Feature((6,))}
    | dict.fromkeys((FRONT, WRIST), segue.Feature((48, 64, 3), image=True)),
)


class Reach:
    def __init__(self, spec=SPEC):
        self.spec, self.seen = spec, []

    def predict(self, request):
        self.seen.append(request.observation)
        return np.tile(GOAL, (self.spec.horizon, 1))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    ARMS.clear()
    monkeypatch.setattr(driver, "PARK_S", 0.05)
    monkeypatch.setattr(driver, "SETTLE_S", 0.05)


def run(*args, kind="sim_arm", policy=None, rename=None, ticks=30, during=None):
    """Drive for `ticks` commands, and call `during` on the tenth."""
    policy = policy or Reach()
    with open_robot(f"lerobot:{kind}", policy.spec, args, rename) as robot:
        arm, send = ARMS[-1], ARMS[-1].send_action

        def counted(action):
            send(action)
            arm.episode_ended = len(arm.sent) >= ticks
            if during and len(arm.sent) == 10:
                during(arm)

        arm.send_action = counted
        with segue.Executor(
            policy, actions=robot.actions, simulate_delay=1, max_age=60
        ) as executor:
            drive(executor, robot)
    return arm


def largest_step(arm):
    return np.abs(np.diff(arm.path(), axis=0)).max()


def test_arm_ramps_from_where_it_is_and_is_left_holding():
    arm = run()
    assert largest_step(arm) == pytest.approx(STEP)
    np.testing.assert_allclose(arm.path()[-1], GOAL)
    assert arm.torque and not arm.is_connected


def test_joints_are_matched_by_name_in_any_order_and_case():
    theirs, policy = [name.upper().replace(".POS", ".pos") for name in JOINTS], Reach()
    arm = run(f"--robot.joints=[{','.join(reversed(theirs))}]", policy=policy)
    np.testing.assert_allclose(arm.path(theirs)[-1], GOAL)
    np.testing.assert_allclose(policy.seen[0][STATE], arm.path(theirs)[0])


def test_names_without_lerobots_suffix_match():
    spec = dataclasses.replace(SPEC, actions=dataclasses.replace(SPEC.actions, names=MOTORS))
    np.testing.assert_allclose(run(policy=Reach(spec)).path()[-1], GOAL)


def test_tighter_limit_of_the_robot_wins():
    assert largest_step(run("--robot.max_relative_target=1.5")) == pytest.approx(1.5)


def changed(**fields):
    return dataclasses.replace(SPEC, actions=dataclasses.replace(SPEC.actions, **fields))


@pytest.mark.parametrize(
    ("spec", "args", "message"),
    [
        (SPEC, ["--robot.views=[front,top]"], r'needs .*wrist.*--rename-map \'{"top":'),
        (SPEC, [f"--robot.joints=[{','.join(JOINTS[:5])},claw.pos]"], "lacks.*gripper.*claw"),
        (changed(names=None), ["--robot.joints=[a.pos]"], "drives 6 joints"),
        (changed(max_step=None), [], "--max-step"),
        (changed(kind="delta"), [], "'shoulder_pan.pos' as a position"),
        (SPEC, ["--robot.prot=COM3"], "prot"),
        (SPEC, ["--robot.start=high"], "start"),
    ],
)
def test_mismatch_is_named_before_the_robot_is_enabled(spec, args, message):
    with pytest.raises(segue.ConfigError, match=message), open_robot("lerobot:sim_arm", spec, args):
        pass
    assert not any(arm.enabled for arm in ARMS)


@pytest.mark.parametrize("rename", ['{"top": "wrist"}', f'{{"observation.images.top": "{WRIST}"}}'])
def test_rename_map_takes_short_names_and_lerobots(rename):
    policy = Reach()
    run("--robot.views=[front,top]", policy=policy, rename=rename, ticks=1)
    assert policy.seen[0][WRIST].shape == (48, 64, 3)


def interrupt(number):
    return lambda _: os.kill(os.getpid(), number)


def unplug(arm):
    arm.get_observation = mock.Mock(side_effect=ConnectionError("The bus does not answer."))


WAYS_OUT = [
    (None, contextlib.nullcontext()),
    (interrupt(signal.SIGINT), pytest.raises(KeyboardInterrupt)),
    (interrupt(signal.SIGTERM), pytest.raises(KeyboardInterrupt)),
    (unplug, pytest.raises(ConnectionError)),
]


@pytest.mark.parametrize(("during", "outcome"), WAYS_OUT)
@pytest.mark.parametrize(
    ("kind", "args", "parks"),
    [
        ("sim_arm", [], False),
        ("sim_arm", ["--robot.disable_torque_on_disconnect=true"], True),
        ("limp_arm", [], True),
    ],
)
def test_every_way_out_holds_or_parks(during, outcome, kind, args, parks):
    with outcome:
        run(*args, kind=kind, during=during, ticks=12)
    arm, path = ARMS[-1], ARMS[-1].path()
    unconfirmed = during is unplug  # its joints cannot be read
    assert arm.is_connected == (unconfirmed and kind == "limp_arm")
    assert largest_step(arm) <= STEP + 1e-9
    assert arm.torque == (unconfirmed or not parks)
    np.testing.assert_allclose(path[-1], path[0] if parks else path[-2])


def test_second_interrupt_does_not_drop_an_arm_that_is_parking():
    with pytest.raises(KeyboardInterrupt), open_robot("lerobot:limp_arm", SPEC) as robot:
        robot.send(GOAL)
        arm, send = ARMS[-1], ARMS[-1].send_action
        arm.send_action = lambda action: (os.kill(os.getpid(), signal.SIGINT), send(action))
    np.testing.assert_allclose(arm.path()[-1], arm.path()[0])


def test_arm_that_cannot_be_parked_keeps_its_torque():
    release = ["--robot.disable_torque_on_disconnect=true"]
    with pytest.raises(ConnectionError), open_robot("lerobot:sim_arm", SPEC, release) as robot:
        robot.send(GOAL)
        ARMS[-1].send_action = mock.Mock(side_effect=ConnectionError)
    assert ARMS[-1].torque and not ARMS[-1].is_connected


def test_frozen_camera_never_blocks_the_tick_and_shows_in_the_timestamp():
    with open_robot("lerobot:sim_arm", SPEC) as robot:
        camera = ARMS[-1].cameras["wrist"]
        camera.running.clear()
        executor = segue.Executor(
            Reach(), actions=robot.actions, simulate_delay=1, timeout=0.3, max_age=0.2
        )
        with executor, pytest.raises(segue.SegueError, match="stale"):
            drive(executor, robot, 60)
        assert threading.current_thread() not in camera.readers


def test_unknown_type_lists_the_known_ones():
    with pytest.raises(segue.ConfigError, match="so101_follower"), open_robot("lerobot:so1", SPEC):
        pass


BLIND = dataclasses.replace(SPEC, observations={STATE: segue.Feature((6,))})


def test_so101_takes_lerobots_spelling_of_cameras(tmp_path):
    camera = f"{{type: opencv, index_or_path: {tmp_path}/none, width: 640, height: 480, fps: 30}}"
    args = [
        f"--robot.port={tmp_path}/none",
        "--robot.id=a",
        f"--robot.cameras={{ front: {camera}}}",
    ]
    with (
        pytest.raises(segue.ConfigError, match=f"needs .'{WRIST}'.*gives.*{FRONT}"),
        open_robot("lerobot:so101_follower", SPEC, args),
    ):
        pass


@pytest.mark.parametrize("sides", [[""], ["left", "right"]])
def test_real_so101_driver_is_disconnected_with_its_torque_on(monkeypatch, sides):
    buses = simulate_buses(monkeypatch)
    names = [f"{side}_{joint}".lstrip("_") for side in sides for joint in JOINTS]
    actions = segue.ActionSpace(len(names), "position", max_step=1, names=names)
    kind = "bi_so_follower" if sides[0] else "so101_follower"
    ports = [f"--robot.{side and side + '_arm_config.'}port=unused{side}" for side in sides]
    with open_robot(f"lerobot:{kind}", segue.Spec(30, 10, actions), ports) as robot:
        assert robot.observe()[robot.actions.measured].tolist() == [1.0] * len(names)
        robot.send(np.full(len(names), 2.0))
    for each in buses:
        each.sync_write.assert_called_once_with("Goal_Position", dict.fromkeys(MOTORS, 2.0))
        each.disconnect.assert_called_once_with(False)


RELEASE = "disable_torque_on_disconnect"
RAISED = [9.0] * 6


def so101(*args):
    return open_robot("lerobot:so101_follower", BLIND, ["--robot.port=a", *args])


def terminal(monkeypatch, readline):
    monkeypatch.setattr("sys.stdin", mock.Mock(isatty=lambda: True, readline=readline))


@pytest.fixture
def held(monkeypatch):
    """The motors of an SO-101 that a run has left in the air."""
    buses = simulate_buses(monkeypatch)
    with so101() as robot:
        robot.send(np.array(RAISED))
    buses[0].configure_motors.assert_called_once()
    return buses[0].arm


@pytest.mark.parametrize("args", [[], [f"--robot.{RELEASE}=true"]])
@pytest.mark.parametrize("sends", [0, 1])
def test_arm_that_is_found_holding_never_loses_its_torque(held, args, sends):
    held.torque["gripper"] = 0  # as after an overload
    with so101(*args) as robot:
        for _ in range(sends):
            robot.send(np.full(6, 8.0))
    assert all(held.torque.values()) and not held.drops


def test_arm_that_is_found_holding_is_not_calibrated(held):
    held.calibrated = False
    with pytest.raises(segue.ConfigError, match="--let-go"), so101():
        pass
    assert all(held.torque.values()) and not held.drops


def test_let_go_frees_a_held_arm_only_once_it_is_supported(held, monkeypatch):
    words = ["run", "unread", "--robot.type=so101_follower", "--robot.port=a", "--let-go"]
    terminal(monkeypatch, lambda: "")
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert not held.drops
    terminal(monkeypatch, lambda: "\n")
    main(words)
    assert held.drops == [RAISED] and not any(held.torque.values())


@pytest.mark.parametrize("blocked", [False, True])
def test_arm_is_released_only_where_its_joints_read_that_it_is_back(monkeypatch, blocked):
    buses = simulate_buses(monkeypatch)
    with so101(f"--robot.{RELEASE}=true") as robot:
        robot.send(np.array(RAISED))
        buses[0].arm.blocked = blocked
    assert buses[0].arm.drops == ([] if blocked else [[1.0] * 6])
    assert buses[0].sync_write.call_args.args[1] == buses[0].arm.pose


def test_blocked_arm_whose_driver_cuts_the_torque_waits_for_support(monkeypatch):
    asked = []
    terminal(monkeypatch, lambda: asked.append(ARMS[-1].torque))
    with open_robot("lerobot:limp_arm", SPEC) as robot:
        robot.send(GOAL)
        ARMS[-1].send_action = mock.Mock()
    assert asked == [True]


def test_blocked_arm_is_not_disconnected_with_nobody_to_support_it():
    with open_robot("lerobot:limp_arm", SPEC) as robot:
        robot.send(GOAL)
        ARMS[-1].send_action = mock.Mock()
    assert ARMS[-1].torque


def test_arm_whose_torque_cannot_be_read_is_not_left_in_the_air(monkeypatch):
    monkeypatch.setattr(SimArm, "bus", object(), raising=False)
    arm = run(ticks=12)
    np.testing.assert_allclose(arm.path()[-1], arm.path()[0])
    assert not arm.torque


def test_arm_whose_torque_cannot_be_read_is_not_connected_while_it_holds(monkeypatch, tmp_path):
    monkeypatch.setattr(SimArm, "bus", object(), raising=False)
    own = [f"--robot.calibration_dir={tmp_path}"]
    run(*own, ticks=1)
    with open_robot("lerobot:sim_arm", SPEC, own) as robot:
        robot.send(GOAL)
        ARMS[-1].send_action = mock.Mock()  # blocked on its way back
    with pytest.raises(segue.ConfigError, match="--let-go"):
        run(*own)
    assert ARMS[-2].torque and not ARMS[-1].enabled
    terminal(monkeypatch, lambda: "\n")
    driver.let_go("sim_arm", own)
    assert run(*own, ticks=1).sent


def two_arms(*settings):
    names = [f"{side}_{joint}" for side in ("left", "right") for joint in JOINTS]
    spec = segue.Spec(100, 10, segue.ActionSpace(12, "position", max_step=STEP, names=names))
    words = [
        each.replace(" ", "_arm_config.") for each in ("left port=a", "right port=b", *settings)
    ]
    return open_robot("lerobot:bi_so_follower", spec, [f"--robot.{word}" for word in words])


@pytest.mark.parametrize(
    ("settings", "released"),
    [
        ({"left": "false"}, False),
        ({"left": "true"}, False),
        ({"left": "true", "right": "false"}, False),
        ({"left": "true", "right": "true"}, True),
    ],
)
def test_two_arms_are_released_only_if_both_are_asked_to_be(monkeypatch, settings, released):
    buses = simulate_buses(monkeypatch)
    with two_arms(*(f"{side} {RELEASE}={value}" for side, value in settings.items())):
        pass
    assert [bool(bus.arm.drops) for bus in buses] == [released] * 2


def test_each_of_two_arms_has_its_own_step_limit(monkeypatch):
    simulate_buses(monkeypatch)
    with two_arms("right max_relative_target=0.5") as robot:
        assert robot.actions.max_step == (STEP,) * 6 + (0.5,) * 6


def test_wrong_port_is_a_message(tmp_path):
    robot = open_robot("lerobot:so101_follower", BLIND, [f"--robot.port={tmp_path}/none"])
    with pytest.raises(OSError, match="none"), robot:  # which the command prints, with status 2
        pass


def command(saved, *words):
    source = f"lerobot:{saved('smolvla')}"
    main(
        ["run", source, "--robot", "lerobot:sim_arm", "--max-age", "60", "--timeout", "60", *words]
    )


def test_dry_run_does_all_but_send(saved, monkeypatch):
    monkeypatch.setattr(
        SimArm,
        "get_observation",
        mock.create_autospec(SimArm.get_observation, side_effect=SimArm.get_observation),
    )
    release = "--robot.disable_torque_on_disconnect=true"
    command(saved, "--prompt", "stack", "--duration", "0.2", "--dry-run", release)
    assert SimArm.get_observation.call_count > 2 and not ARMS[-1].sent


def test_missing_prompt_stops_the_command_before_the_robot_is_built(saved, capsys):
    with pytest.raises(SystemExit) as stop:
        command(saved)
    assert stop.value.code == 2 and "--prompt" in capsys.readouterr().err and not ARMS
