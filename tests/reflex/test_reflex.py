import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import segue
from segue.bench.slowed import Slowed
from segue.bench.sweep import episode_seeds, evaluate
from segue.bundle.folder import write_with_reflex
from segue.reflex import Reflex, attach
from segue.strategies import parse_strategy
from segue.tasks import make_task
from tests.net.rigs import hosted
from tests.reflex.made import SEEN, Follower, echo

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    "text", ["rtc:every=4+reflex", "RTC+Reflex:every=4", " rtc:every=4 +reflex"]
)
def test_reflex_is_a_suffix_of_any_strategy(text):
    assert parse_strategy(text) == segue.RTC(every=4, reflex=True)
    assert parse_strategy("segue:Blend:steps=2+reflex") == segue.Blend(steps=2, reflex=True)


def test_a_policy_without_one_is_told_how_to_get_it():
    with pytest.raises(segue.ConfigError, match=r"has no reflex.*segue distil"):
        segue.Executor(Follower(), segue.Blend(reflex=True))


def test_one_made_for_another_policy_is_refused():
    reflex, other = echo(Follower()).reflex, Follower(gain=1.5)
    assert attach(Follower(), reflex).reflex is reflex
    other.reflex = reflex
    with pytest.raises(segue.ConfigError, match="made for another policy"):
        segue.Executor(other, segue.Blend(reflex=True))
    with pytest.raises(segue.ConfigError, match="made for another policy"):
        attach(Follower(history=2), reflex)


def test_one_made_for_other_weights_of_the_same_shape_is_refused():
    demo = segue.load("demo")
    reflex, demo.fingerprint = demo.reflex, "retrained"
    with pytest.raises(segue.ConfigError, match="made for another policy"):
        attach(demo, reflex)


def test_a_policy_is_closed_if_its_reflex_is_refused_and_only_then(monkeypatch):
    closed, reflex = [], echo(Follower()).reflex
    monkeypatch.setattr(Follower, "close", lambda self: closed.append(self.gain), raising=False)
    assert segue.load("tests.reflex.made:Follower", reflex=reflex).reflex is reflex
    with pytest.raises(segue.ConfigError, match="made for another policy"):
        segue.load("tests.reflex.made:Follower", reflex=reflex, gain=2)
    assert closed == [2]


def test_the_strategys_flag_given_to_load_is_named():
    with pytest.raises(segue.ConfigError, match=r"RTC\(reflex=True\)"):
        segue.load("demo", reflex=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("broken", [np.nan, np.inf])
def test_a_failed_sensor_turns_it_off_even_if_it_never_moved_in_training(broken):
    reflex, inputs = echo(Follower()).reflex, np.full((2, 10), 0.5, np.float32)
    inputs[1, 3] = broken
    assert reflex.propose(inputs, np.zeros((2, 2)))[:, 0] == pytest.approx([0.5, 0])
    assert [reflex.propose(each, np.zeros(2))[0] for each in inputs] == pytest.approx([0.5, 0])


def test_it_reads_no_image():
    camera = {"camera": segue.Feature((4, 4, 3), image=True)}
    assert echo(Follower(observations=SEEN | camera)).reflex.view.sizes == {"state": 1}
    with pytest.raises(segue.ConfigError, match="not images"):
        segue.reflex.View.of(Follower(observations=camera).spec)


def test_the_file_survives_reformatting_and_nothing_else(tmp_path):
    reflex, path = echo(Follower()).reflex, tmp_path / "reflex.json"
    reflex.save(path)
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content, indent=2, sort_keys=True), "utf-8-sig")
    assert segue.load("tests.reflex.made:Follower", reflex=tmp_path).reflex.bound.tolist() == [1, 1]
    for text, message in [
        (json.dumps(content | {"version": 2}), "Upgrade Segue"),
        (json.dumps(content | {"reflex": content["reflex"] | {"columns": [1]}}), "checksum"),
        (json.dumps(content)[:-9], "damaged"),
        ("[]", "not a reflex"),
    ]:
        path.write_text(text)
        with pytest.raises(segue.FormatError, match=message):
            Reflex.load(path)


def test_format_1_still_opens():
    reflex = Reflex.load(STORED / "reflex-1.json")
    inputs = np.float32([0.5, *[0] * 9])
    assert reflex.propose(inputs, np.zeros(2)) == pytest.approx([0.5, 0.5])


def test_a_bundle_keeps_its_fingerprint_and_its_card_when_it_gains_one(tmp_path):
    folder = shutil.copytree(STORED / "bundle-1", tmp_path / "bundle")
    (folder / "README.md").write_text("card")
    plain = segue.load(folder)
    assert plain.reflex is None
    write_with_reflex(plain.bundle, echo(plain).reflex.encode(), folder)
    loaded = segue.load(folder)
    assert (loaded.fingerprint, loaded.reflex.checksum) == (
        plain.fingerprint,
        plain.reflex.checksum,
    )
    assert (folder / "README.md").read_text() == "card"


def test_the_shipped_one_recovers_most_of_what_delay_costs():
    task, policy, seeds = make_task("demo"), segue.load("demo"), episode_seeds(7, 96)
    plain, corrected = (evaluate(task, policy, s, 14, seeds).cell for s in ("rtc", "rtc+reflex"))
    assert plain.success_rate < 0.65 and corrected.success_rate > 0.85
    assert Slowed(policy).reflex is policy.reflex


ROBOT = """
import sys
import segue
from segue.core.observation import episode
from segue.tasks.demo import Slalom

seen = episode(Slalom().reset([0]), 0)
policy = segue.load(sys.argv[1], timeout=60)
with segue.Executor(policy, segue.RTC(reflex=True), simulate_delay=2) as run:
    print([run.step(seen).tolist() for _ in range(3)])
assert not {"torch", "onnxruntime", "safetensors"} & sys.modules.keys()
"""


def test_it_reaches_the_robot_from_the_server_and_runs_on_numpy_alone(monkeypatch):
    monkeypatch.delenv("SEGUE_API_KEY", raising=False)
    policy = segue.load("demo")
    with hosted(policy) as server:
        command = [sys.executable, "-c", ROBOT, server.url]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    seen = {key: value[0] for key, value in make_task("demo").reset([0]).items()}
    for reflex in (True, False):
        with segue.Executor(policy, segue.RTC(reflex=reflex), simulate_delay=2) as executor:
            local = [executor.step(seen) for _ in range(3)]
        assert np.allclose(json.loads(done.stdout), local, atol=1e-5) == reflex
