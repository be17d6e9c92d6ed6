"""Collection, cloning and DAgger, at a toy size."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from segue import ConfigError, FormatError, g1
from segue.cli import main
from segue.g1 import goals, motion, robot
from segue.g1.data.collect import collect
from segue.g1.data.settings import Collection
from segue.g1.packed import Packed
from segue.g1.teachers import gait
from segue.g1.training import loss
from segue.g1.training.ablations import paired
from segue.g1.training.fit import HELD_OUT, fit
from segue.g1.training.reaching import Reaching
from segue.g1.training.replay import Replay, open_datasets, usable_rows
from segue.g1.training.settings import Fitting
from segue.learn.dataset import Dataset
from segue.learn.shards import DatasetWriter
from tests.g1 import tiny

BRIEF = Fitting(steps=4, batch=16)
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teachers")
    collect(folder, Collection(ticks=1, robots=8, episode=200, hard_pushes=0.5))
    return folder


def replay(data, size=tiny.PAPER_LIKE):
    datasets, vocabulary = open_datasets([data])
    return Replay(datasets, [1], size, vocabulary, CPU)


def test_a_window_is_whole_and_hides_no_switch_or_new_push(data):
    dataset = Dataset(data)
    rows = usable_rows(dataset, 15)
    cut = dataset.windows(rows, {"since": range(16), "pushed": range(16)})
    assert (np.diff(cut["since"]) == 1).all()
    assert (np.diff(cut["pushed"].astype(int)) <= 0).all()
    assert cut["pushed"].any()
    assert len(rows) < len(dataset.rows(after=15))


def test_mirrored_windows_are_still_true_to_the_robot(data):
    source = replay(data)
    windows = source.draw(np.random.default_rng(0), 400)
    now, seen = windows.motion[:, 3].numpy(), windows.history[:, -1].numpy()
    lean = robot.roll_pitch(seen[:, robot.OBS_GRAVITY])
    assert abs(now[:, 1:3] - lean).mean() < 0.02
    np.testing.assert_allclose(now[:, 9:12], seen[:, 93:], atol=0.01)
    left, right = (now[:, motion.position_columns(hip)[1]] for hip in (1, 7))
    assert (left > right).all()
    sent = abs(windows.executed[:, 2].numpy() - seen[:, robot.OBS_SENT]).max(1)
    assert (sent < 0.01).mean() > 0.95  # an episode's first row has no earlier action
    recorded = {row.tobytes() for row in Dataset(data).column("action")}
    assert 0.2 < np.mean([row.tobytes() in recorded for row in windows.action[:, 3].numpy()]) < 0.9
    assert 0 < (~windows.mixture.any(1)).sum() < 60


def test_a_fresh_arm_goal_gets_the_action_that_the_teacher_would_take():
    reaching, rng = Reaching(), np.random.default_rng(0)
    seen = np.zeros((50, robot.OBS_DIM))
    seen[:, robot.ARMS] = goals.draw_arms(rng, 50)
    wrists, targets = reaching.draw(rng, seen[:, robot.ARMS], np.arange(2))
    rows = np.linalg.norm(wrists.reshape(50, 1, 2, 3) - reaching.wrists, axis=-1).argmin(1)
    goal = np.tile(goals.goal(), (50, 1))
    goal[:, goals.ARMS] = reaching.poses[rows, [0, 1]].reshape(50, 14)
    wanted = gait.to_target(np.zeros((50, gait.ACTIONS)), seen, goal)[:, robot.ARMS]
    np.testing.assert_allclose(targets[:, 0], wanted, atol=1e-6)


def test_streams_held_whole_give_the_same_windows_as_the_files(data):
    streamed, held = replay(data), replay(data)
    held.resident = held._load()
    one, other = (each.draw(np.random.default_rng(0), 300) for each in (streamed, held))
    for name in ("history", "motion", "action", "executed"):
        assert torch.equal(getattr(one, name), getattr(other, name))


@pytest.mark.parametrize("size", [tiny.PAPER_LIKE, replace(tiny.GROUPED, state_slots=0)])
def test_training_lowers_the_held_out_loss(data, size, tmp_path):
    _, before = fit(size, [data], Fitting(steps=1, batch=16, lr=1e-9), tmp_path / "a")
    _, after = fit(size, [data], Fitting(steps=30, batch=16), tmp_path / "b")
    assert after < 0.9 * before


def test_normalisation_never_sees_a_held_out_episode(data, tmp_path):
    dataset = Dataset(data)
    unseen = next(dataset.split(HELD_OUT)[1].episodes())["action"]
    episodes = [
        each | {"action": each["action"] + 100 * np.array_equal(each["action"], unseen)}
        for each in dataset.episodes()
    ]
    DatasetWriter(tmp_path / "data", dataset.metadata).write("all", episodes)
    model, _ = fit(tiny.GROUPED, [tmp_path / "data"], BRIEF, tmp_path)
    assert model.units.action.std.max() < 2


def test_an_interrupted_run_ends_on_the_same_weights(data, tmp_path, monkeypatch):
    whole, _ = fit(tiny.GROUPED, [data], BRIEF, tmp_path / "whole")
    calls, draw = iter(range(2)), loss.draw_levels
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(loss, "draw_levels", lambda *given: (next(calls), draw(*given))[1])
        fit(tiny.GROUPED, [data], BRIEF, tmp_path / "cut")
    resumed, _ = fit(tiny.GROUPED, [data], BRIEF, tmp_path / "cut")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_a_run_is_not_resumed_from_another_starting_policy(data, tmp_path):
    model, _ = fit(tiny.GROUPED, [data], BRIEF, tmp_path / "first")
    fit(model, [data], BRIEF, tmp_path / "second")
    with pytest.raises(ConfigError, match="starting policy"):
        fit(model, [data], BRIEF, tmp_path / "second")


def test_a_dataset_from_another_robot_is_refused(data, tmp_path):
    foreign = shutil.copytree(data, tmp_path / "h1")
    index = foreign / "dataset.json"
    index.write_text(index.read_text().replace(robot.NAME, "unitree_h1"))
    with pytest.raises(FormatError, match="recorded on unitree_h1"):
        fit(tiny.GROUPED, [foreign], BRIEF, tmp_path)
    with pytest.raises(ConfigError, match="at least one dataset"):
        fit(tiny.GROUPED, [], BRIEF, tmp_path)


def test_dagger_trains_on_whole_branches_from_the_students_states(data, tmp_path):
    sizes = "--rounds 1 --ticks 1 --robots 4 --episode 60 --steps 2 --batch 16 --workers 1"
    main(["g1", "dagger", "g1", str(data), "--out", str(tmp_path), *sizes.split()])
    gathered = Dataset(tmp_path / "round-1" / "data")
    rows = usable_rows(gathered, 15)
    assert gathered.column("shot")[rows].any()
    assert gathered.column("origin_ok")[rows].all()
    before, after = (
        Packed.open(each).bundle.arrays for each in ("g1", tmp_path / "round-1/policy")
    )
    np.testing.assert_array_equal(before["units.action.std"], after["units.action.std"])
    assert not np.array_equal(before["shortcut_up.weight"], after["shortcut_up.weight"])
    assert "walk" in g1.Controller.load(tmp_path / "round-1/policy").behaviours


def test_a_paired_interval_ignores_what_the_seeds_share():
    effect = paired([11, 22, 33], [10, 20, 30])
    assert (effect.mean, effect.difference) == (22, 2)
    assert effect.ci95 == pytest.approx((-0.484, 4.484), abs=1e-3)
