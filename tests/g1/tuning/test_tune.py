from dataclasses import replace

import numpy as np
import pytest
import torch

from segue import ConfigError
from segue.g1.teachers import gait
from segue.g1.tuning.arena import CRITIC_INPUTS
from segue.g1.tuning.learner import Learner
from segue.g1.tuning.settings import Tuning
from segue.g1.tuning.tune import tune
from segue.learn.checkpoint import Checkpoint


def test_numpy_teacher_is_the_torch_actor():
    learner, inputs = Learner("cpu"), torch.randn(5, gait.INPUTS)
    expected = learner.actor(inputs).detach().numpy()
    assert gait.forward(learner.weights(), inputs.numpy()) == pytest.approx(expected, abs=1e-5)


def test_rewarded_action_becomes_likelier_on_both_sides():
    torch.manual_seed(0)
    learner, rng, std = Learner("cpu"), np.random.default_rng(0), np.full(gait.ACTIONS, 0.3)
    inputs, nothing = np.zeros((1, 256, gait.INPUTS), "f4"), np.zeros((1, 256))
    before = gait.forward(learner.weights(), inputs[0])
    noise = rng.normal(size=(1, 256, gait.ACTIONS))
    rollout = dict.fromkeys(["fell", "timed_out", "calm"], nothing) | {
        "inputs": inputs,
        "critic": np.zeros((2, 256, CRITIC_INPUTS)),
        "action": before + std * noise,
        "log_prob": -0.5 * (noise**2).sum(-1) - np.log(std).sum(),
        "reward": noise[..., 3],  # bend the left knee
    }
    learner.improve(rollout, std, divergence=0.03)
    change = (gait.forward(learner.weights(), inputs[0]) - before)[0]
    assert set(np.argsort(change)[-2:]) == {3, 9}


def test_run_goes_on_from_its_checkpoint_and_overwrites_no_other_file(tmp_path):
    out, tuning = tmp_path / "teacher", Tuning(ticks=96, imitation_ticks=48, robots=2)
    tune(out, tuning, workers=1)
    first, anchor = gait.load(out), Checkpoint.read(f"{out}.ckpt").tensors["model/anchor.0.weight"]
    tune(out, replace(tuning, ticks=480), workers=1)
    checkpoint = Checkpoint.read(f"{out}.ckpt")
    assert checkpoint.step == 480
    assert torch.equal(checkpoint.tensors["model/anchor.0.weight"], anchor)
    assert not np.array_equal(gait.load(out)["0.weight"], first["0.weight"])
    with pytest.raises(ConfigError, match="another run"):
        tune(out, replace(tuning, seed=1))
    (tmp_path / "teacher.ckpt").unlink()
    with pytest.raises(ConfigError, match="no checkpoint"):
        tune(out, tuning)
