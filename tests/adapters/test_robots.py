import dataclasses
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import segue
from segue import ConfigError, ObservationError
from segue.adapters import cameras, open_robot, robots
from segue.adapters.matching import check_respelling, match_observations
from segue.cli import main

NAMES = ("a", "b", "c")
SPEC = segue.Spec(50, 10, segue.ActionSpace(3, "position", names=NAMES))


class Arm:
    """Joint a is at 1, b at 2 and c at 3, in whatever order."""

    measured, max_step = "q", 0.1

    def __init__(self, names=NAMES, **members):
        self.names, self.calls, self.sent = names, [], []
        vars(self).update(members)

    def connect(self):
        self.calls.append("connect")

    def observe(self):
        return {"q": np.array([NAMES.index(name) + 1.0 for name in self.names])}

    def send(self, action):
        self.sent.append(action)

    def close(self):
        self.calls.append("close")


def opened(arm, spec=SPEC, rename=None):
    sys.modules["own_robot"] = type("Module", (), {"make": lambda: arm})
    return open_robot("own_robot:make", spec, rename=rename)


@given(st.permutations(NAMES))
def test_positions_limits_and_actions_follow_the_names(order):
    limits = {"a": 0.1, "b": 0.2, "c": 0.3}
    arm = Arm(order, max_step=[limits[name] for name in order])
    with opened(arm, rename={"q": "joints"}) as robot:
        assert robot.actions.max_step == (0.1, 0.2, 0.3)
        seen = robot.observe()
        assert robot.actions.measured == "joints" and seen["joints"].tolist() == [1, 2, 3]
        robot.send(np.array([1.0, 2, 3]))
    np.testing.assert_array_equal(arm.sent[0], arm.observe()["q"])


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        (Arm(("a", "b", "z")), r"lacks \['c'\].*--names"),
        (Arm(max_step=None), "--max-step"),
        (Arm(max_step=(1, 2)), "max_step has 2"),
        (Arm(measured=None), "--measured"),
    ],
)
def test_unsafe_robot_is_refused_before_it_is_connected(arm, message):
    with pytest.raises(ConfigError, match=message), opened(arm):
        pass
    assert arm.calls == ["close"]


def test_observation_of_the_wrong_size_is_refused_before_anything_is_sent():
    spec, arm = dataclasses.replace(SPEC, observations={"q": segue.Feature((7,))}), Arm()
    with pytest.raises(ObservationError, match=r"'q' has shape \(3,\)"), opened(arm, spec):
        pass
    assert arm.calls == ["connect", "close"] and not arm.sent


def test_other_per_joint_array_is_never_left_in_the_robots_order():
    arm = Arm(NAMES[::-1], observe=lambda: {"q": np.zeros(3), "speed": np.zeros(3)})
    with pytest.raises(ObservationError, match="'speed'"), opened(arm):
        pass


def test_run_that_is_cut_short_keeps_the_earlier_figures(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    seen = {key: np.ones(each.shape) for key, each in segue.load("demo").spec.observations.items()}
    opened(Arm(None, observe=lambda: seen, send=interrupt))
    (figures := tmp_path / "run.json").write_text("earlier")
    run = ["run", "demo", "--robot", "own_robot:make", "--json", str(figures)]
    for words, status in (([*run, "--record", str(figures)], 2), (run, 130)):
        with pytest.raises(SystemExit, match=str(status)):
            main(words)
    assert (tmp_path / "run.1.json").read_text() == "earlier" and "steps" in figures.read_text()


def test_velocity_is_zeroed_when_the_callers_own_loop_fails():
    actions = segue.ActionSpace(3, ("position", "position", "delta"), names=NAMES)
    with pytest.raises(ZeroDivisionError), opened(arm := Arm(), segue.Spec(50, 10, actions)) as it:
        it.send(np.array([1.0, 2, 0.05]))
        raise ZeroDivisionError
    assert arm.sent[-1].tolist() == [1, 2, 0]


def kill(number):
    os.kill(os.getpid(), number)


def test_sigterm_while_starting_closes_the_robot():
    arm = Arm(observe=lambda: kill(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt), opened(arm):
        pass
    assert arm.calls == ["connect", "close"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_waits_for_close_to_finish(number):
    arm = Arm(close=lambda: (kill(number), arm.calls.append("parked")))
    with pytest.raises(KeyboardInterrupt), opened(arm):
        pass
    assert arm.calls == ["connect", "parked"]


def test_fault_of_the_driver_is_a_message():
    def overload(_):
        raise RuntimeError("Motor 3 is overloaded.")

    with pytest.raises(segue.SegueError, match="Motor 3"), opened(arm := Arm(send=overload)) as it:
        it.send(np.ones(3))
    assert arm.calls[-1] == "close"


def test_missing_camera_is_refused_before_the_robot_is_connected():
    images = dict.fromkeys(("front", "wrist"), segue.Feature((2, 2, 3), image=True))
    spec, arm = dataclasses.replace(SPEC, observations=images), Arm(cameras={"front": list})
    with pytest.raises(ConfigError, match=r"needs \['wrist'\]"), opened(arm, spec):
        pass
    assert arm.calls == ["close"]


class Told:
    spec = dataclasses.replace(SPEC, observations={"q": segue.Feature((3,))})

    def predict(self, request):
        if "prompt" not in request.observation:
            raise ObservationError("Give --prompt.")
        return np.ones((10, 3))


def test_prompt_is_missed_before_connecting_unless_the_robot_has_its_own():
    words = ["run", f"{__name__}:Told", "--robot", "own_robot:make", "--duration", "0.1"]
    opened(arm := Arm())
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert arm.calls == ["close"]
    opened(arm := Arm(prompt="lift"))
    main([*words, "--timeout", "60"])
    assert arm.sent


@pytest.mark.parametrize(("own", "policys"), [(None, NAMES), (NAMES, None), (NAMES, NAMES)])
def test_order_that_is_assumed_is_warned_of(own, policys, caplog):
    spec = segue.Spec(50, 10, segue.ActionSpace(3, "position", names=policys))
    with opened(Arm(own, observe=lambda: {"q": np.zeros(3)}), spec):
        assert ("taken to be" in caplog.text) == (own != policys)


def test_names_may_respell_joints_but_not_reorder_them():
    check_respelling(["a.pos", "b.pos"], ["A", "elbow"])
    with pytest.raises(ConfigError, match="order"):
        check_respelling(["a.pos", "b.pos"], ["B", "elbow"])


def test_mistyped_rename_is_refused_where_the_names_would_match_without_it():
    with pytest.raises(ConfigError, match="ends in 'wirst'"):
        match_observations(["front", "wrist"], ["front", "wrist"], {"front": "wirst"})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--robot lerobot:a --robot.type=b", "two robots"),
        ("--robot.type=a --task=stack", "--prompt 'stack'"),
        ("--robot own_robot:make --names c b a", "one joint's target to another"),
        ("--robot own_robot:make --let-go", "--robot lerobot:TYPE"),
    ],
)
def test_mistaken_command_is_explained(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", f"{__name__}:Told", *words.split()])
    assert message in capsys.readouterr().err


def test_lerobot_folder_without_its_prefix_is_explained(tmp_path):
    (tmp_path / "policy_preprocessor.json").touch()
    with pytest.raises(ConfigError, match="Write lerobot:"):
        segue.load(tmp_path)


def test_blocked_camera_gives_its_last_frame_and_that_frames_age():
    frames, release = iter(range(1000)), threading.Event()

    def grab():
        if number := next(frames):
            release.wait(60)
        return np.full((2, 2, 3), number, np.uint8)

    with opened(Arm(cameras={"front": grab})) as robot:
        first = robot.timestamp
        assert not robot.observe()["front"].any() and robot.timestamp == first
        release.set()
        while not robot.observe()["front"].any():
            release.wait()
        assert robot.observe() and robot.timestamp > first


def test_camera_that_never_answers_is_named(monkeypatch):
    monkeypatch.setattr(cameras, "FIRST_FRAME_S", 0.05)
    with (
        pytest.raises(ObservationError, match="'front'"),
        opened(Arm(cameras={"front": [].pop})),
    ):
        pass


def test_factory_gets_its_settings_as_keywords(monkeypatch):
    monkeypatch.setattr(robots, "import_object", lambda _: Arm)
    words = ["--robot.port=/dev/a=b", "--robot.max-step=0.5", '--robot.names=["c","b","a"]']
    with open_robot("any:thing", SPEC, words) as robot:
        assert (robot._driver.port, robot.actions.max_step) == ("/dev/a=b", (0.5,) * 3)


@pytest.mark.parametrize(
    ("offered", "rename", "sources"),
    [
        (["Front", "wrist"], {}, ["Front", "wrist"]),
        (["front", "wrist"], {"front": "wrist", "wrist": "front"}, ["wrist", "front"]),
        (["front", "wrist", "top"], {"observation.images.top": "wrist"}, ["front", "top"]),
    ],
)
def test_cameras_are_matched_by_name(offered, rename, sources):
    wanted = ["observation.images.front", "observation.images.wrist"]
    assert [match_observations(offered, wanted, rename)[key] for key in wanted] == sources


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ({"side": "front"}, "starts from 'side'"),
        ({"top": "front", "TOP2": "front"}, "two names"),
        ({"top": "front", "top2": "wirst"}, "ends in 'wirst'"),
        ({}, r'needs \[.front.\].*\{"top2":"front"\}'),
    ],
)
def test_wrong_rename_map_is_explained(rename, message):
    with pytest.raises(ConfigError, match=message):
        match_observations(["top", "top2"], ["front"], rename)


def test_limits_on_the_command_line_reach_a_local_bundle():
    class Puck:
        def __init__(self):
            self.sent, self.done = [], False

        def observe(self):
            return {key: np.ones(each.shape) for key, each in observations.items()}

        def send(self, action):
            self.sent.append(action)
            self.done = len(self.sent) > 5

    observations = segue.load("demo").spec.observations
    opened(puck := Puck())
    main(["run", "demo", "--robot", "own_robot:make", "--max-step", "0.001", "--timeout", "60"])
    assert np.abs(np.diff(puck.sent, axis=0)).max() == pytest.approx(0.001)


@pytest.mark.parametrize(
    "words", ["lerobot:any --task demo", "demo --robot lerobot:so101_follower"]
)
def test_missing_lerobot_names_the_extra(words, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["run", *words.split()])
    assert stop.value.code == 2 and 'pip install ".[lerobot]"' in capsys.readouterr().err


def test_robot_side_imports_no_torch():
    code = "import sys, segue.cli.run; sys.exit(any(m in sys.modules for m in ('torch', 'cv2')))"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
