"""The shipped policy, on the simulated robot."""

import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from segue import ConfigError, FormatError, ObservationError, g1
from segue.g1 import motion, robot, text
from segue.g1.packed import SHIPPED
from segue.g1.plant import Plant
from segue.g1.settings import Sampling

AT_REST = g1.State(robot.DEFAULT_POSE, np.zeros(29), [1, 0, 0, 0], np.zeros(3))


@pytest.fixture
def controller():
    return g1.Controller.load()


def drive(controller, command, ticks, plant=None):
    """The root's motion, a row per tick."""
    plant, rows = plant or Plant(), []
    controller.command = command
    for _ in range(ticks):
        plant.step(controller.step(plant.states()[0]))
        assert not plant.fallen[0]
        rows.append(plant.root()[0])
    return np.array(rows)


@pytest.mark.parametrize("words", ["walk", "jog", "stand", "turn left", "raise both hands"])
def test_a_velocity_wins_over_any_locomotion_text(controller, words):
    root = drive(controller, g1.Command(words, velocity=(0.3, -0.2, -0.5)), 200)
    np.testing.assert_allclose(root[75:, [6, 7, 11]].mean(0), (0.3, -0.2, -0.5), atol=0.15)


@pytest.mark.parametrize("vy", [-0.37, 0.4])
def test_a_fast_diagonal_run_does_not_run_away(controller, vy):
    root = drive(controller, g1.Command("walk", velocity=(1.4, vy, 0)), 250)
    assert root[100:, 6].mean() == pytest.approx(1.4, abs=0.2)


def test_a_zero_velocity_stops_a_jog(controller):
    plant = Plant()
    assert drive(controller, g1.Command("jog"), 120, plant)[-25:, 6].mean() > 1.1
    root = drive(controller, g1.Command("jog", velocity=(0, 0, 0)), 150, plant)
    assert np.ptp(root[-40:, :2], axis=0).max() < 0.03
    assert controller.behaviour == "stand"


def test_it_walks_to_a_destination_behind_it_and_stays(controller):
    root = drive(controller, g1.Command("walk", destination=(-1.5, 1)), 450)
    assert controller.arrived
    assert np.linalg.norm(root[-1, :2] - (-1.5, 1)) < 0.15


def test_height_and_wrists_are_steered(controller):
    plant, wrist = Plant(), (0.3, 0.25, 0.3)
    assert drive(controller, g1.Command(height=0.62), 120, plant)[-1, 2] == pytest.approx(
        0.62, abs=0.03
    )
    drive(controller, g1.Command(left_wrist=wrist), 150, plant)
    left, right = plant.bodies(robot.WRISTS)[0, :, :3]
    assert np.linalg.norm(left - wrist) < 0.15
    assert right[2] < 0.1


def test_a_blend_lies_between_its_two_texts(controller):
    blends = [g1.Command("walk", blend_text="jog", blend=share) for share in (0, 0.5, 1)]
    speeds = [drive(controller.fork(), blend, 150)[75:, 6].mean() for blend in blends]
    assert speeds[0] + 0.1 < speeds[1] < speeds[2] - 0.1


def test_a_clip_plays_once_however_often_it_is_asked_for(controller):
    plant = Plant()
    drive(controller, g1.Command("carry a box"), 150, plant)
    assert controller.behaviour == "carry a box"
    drive(controller, g1.Command("Carry a box!"), 60, plant)
    assert controller.behaviour == "stand"


def test_the_predicted_future_is_where_the_robot_goes(controller):
    plant = Plant()
    drive(controller, g1.Command("walk"), 100, plant)
    first = drive(controller, g1.Command("walk"), 1, plant)[0]
    future, later = controller.future, drive(controller, g1.Command("walk"), 15, plant)[-1]
    moved = robot.to_heading_frame(later[:2] - first[:2], first[5])
    np.testing.assert_allclose(future.root[-1], [*moved, later[2]], atol=0.05)
    assert future.bodies[:, :2, 2].max() < 0.25 < future.bodies[:, 2:, 2].min()


def test_the_bundle_matches_pytorch_on_real_states(controller):
    reference, plant = g1.Controller.load(eager=True), Plant()
    controller.command = reference.command = g1.Command("walk", (0.8, 0.2, 0.5), height=0.7)
    for _ in range(25):
        state = plant.states()[0]
        target = controller.step(state, 0.007)
        np.testing.assert_allclose(reference.step(state, 0.007), target, atol=1e-5, rtol=0)
        reference.executed(target)
        plant.step(target)


def test_a_users_cost_steers_the_robot():
    def sidle(future):
        return 0.5 * (future[..., motion.VY] - 0.4).square().sum()

    steered = g1.Controller.load(costs=[sidle])
    root = drive(steered, g1.Command("walk", velocity=(0.3, 0, 0)), 150)
    assert root[50:, 7].mean() > 0.08


def test_rolling_walks_and_finishing_early_changes_nothing():
    late = g1.Controller.load(sampling=Sampling(rolling=True))
    early, plant = late.fork(), Plant()
    late.command = early.command = g1.Command("walk")
    for _ in range(75):
        state = plant.states()[0]
        target = late.step(state)
        np.testing.assert_array_equal(early.step(state), target)
        early.finish()
        plant.step(target)
    assert plant.qpos[0, 0] > 0.4
    assert not plant.fallen[0]


@pytest.mark.parametrize("ticks", [1, 2, 3])
@pytest.mark.parametrize(("text", "speed"), [("walk", 0.6), ("jog", 1.5)])
def test_a_delay_that_is_told_leaves_the_gait_at_its_speed(controller, text, speed, ticks):
    controller.command, plant, speeds = g1.Command(text), Plant(), []
    on_the_way = [controller.default_pose] * ticks
    for _ in range(200):
        on_the_way.append(controller.step(plant.states()[0], ticks * robot.DT))
        plant.step(on_the_way.pop(0))
        speeds.append(plant.root()[0, 6])
    assert np.mean(speeds[100:]) == pytest.approx(speed, rel=0.15)


def test_the_executed_target_is_what_the_next_step_sees(controller):
    told, plain = controller, controller.fork()
    told.executed(told.step(AT_REST) + 0.3)
    plain.step(AT_REST)
    assert abs(told.step(AT_REST) - plain.step(AT_REST)).max() > 0.01
    told.reset()
    np.testing.assert_array_equal(told.step(AT_REST), controller.fork().step(AT_REST))


def test_submitted_text_is_matched_off_the_calling_thread(controller, monkeypatch):
    release, match = threading.Event(), text.Interpreter.match
    caller = threading.current_thread()

    def slow(self, words):
        assert threading.current_thread() is caller or release.wait(60)
        return match(self, words)

    monkeypatch.setattr(text.Interpreter, "match", slow)
    overtaken = controller.submit(g1.Command("jog"))
    controller.step(AT_REST)
    controller.command = g1.Command("squat")
    release.set()
    overtaken.result(60)
    assert controller.command.text == "squat"
    controller.submit(g1.Command("walk")).result(60)
    assert controller.command.text == "walk"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"velocity": (9, 0, 0)}, "vx must be from -0.8 to 1.6, not 9"),
        ({"velocity": (0, np.nan, 0)}, "vy must be"),
        ({"velocity": (1, 0)}, "3 numbers"),
        ({"height": "low"}, "a number"),
        ({"destination": (np.inf, 0)}, "destination must be"),
        ({"destination": (1, 0), "velocity": (1, 0, 0)}, "not both"),
        ({"blend": 0.5}, "no blend_text"),
        ({"text": " "}, "must be words"),
        ({"text": "walk " * 100}, "at most 300"),
        ({"text": "carry a box", "height": 0.6}, "plays a clip"),
    ],
)
def test_a_bad_command_is_refused_and_the_old_one_stays(controller, fields, message):
    with pytest.raises(ConfigError, match=message):
        controller.command = g1.Command(**fields)
    assert controller.command == g1.Command()


def test_bad_steps_are_refused(controller):
    with pytest.raises(ConfigError, match="clean"):
        controller.step(AT_REST, controller.max_delay_s + 0.001)
    spoilt = g1.State(AT_REST.q, AT_REST.dq, AT_REST.quat, AT_REST.gyro)
    spoilt.dq[3] = np.nan
    with pytest.raises(ObservationError, match="not finite"):
        controller.step(spoilt)
    controller.command = g1.Command(destination=(1, 0))
    with pytest.raises(ObservationError, match="odometry"):
        controller.step(AT_REST)


def test_a_damaged_or_foreign_bundle_is_refused(tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "policy")
    manifest = folder / "bundle.json"
    manifest.write_text(manifest.read_text().replace(robot.NAME, "unitree_h1"))
    with pytest.raises(ConfigError, match="unitree_h1"):
        g1.Controller.load(folder)
    (folder / "act.onnx").write_bytes(b"")
    with pytest.raises(FormatError, match="checksum"):
        g1.Controller.load(folder)


def test_shipped_behaviours_need_no_torch_simulator_or_encoder():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "mujoco", "tokenizers", "pooch"]))
from segue import g1
controller = g1.Controller.load()
for name in controller.behaviours:
    controller.command = g1.Command(name)
    target = controller.step(g1.State(controller.default_pose, [0] * 29, [1, 0, 0, 0], [0] * 3))
print(len(controller.behaviours), target.shape)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=300
    )
    assert done.stdout == "19 (29,)\n", done.stderr
