import copy
from dataclasses import replace
from itertools import count

import pytest
import torch
from torch import nn

from segue import ConfigError, FormatError
from segue.learn.checkpoint import Checkpoint
from segue.learn.muon import Muon
from segue.learn.settings import Training
from segue.learn.trainer import train

SHORT = Training(steps=12, warmup=2)


def problem(die_at=None):
    """A regression that draws from both NumPy's generator and torch's."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 32), nn.Dropout(0.1), nn.Linear(32, 32), nn.Linear(32, 1))
    calls = count()

    def loss(generator):
        if next(calls) == die_at:
            raise KeyboardInterrupt
        x = torch.from_numpy(generator.standard_normal((32, 4), dtype="f4"))
        return (model(x) - x.sum(1, keepdim=True)).square().mean()

    return model, loss


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_a_killed_run_ends_on_the_same_weights(tmp_path, optimizer):
    settings = replace(SHORT, optimizer=optimizer)
    straight, loss = problem()
    losses = train(straight, loss, settings, tmp_path / "straight")
    with pytest.raises(KeyboardInterrupt):
        train(*problem(die_at=7), settings, tmp_path / "killed", save_every_s=0)
    resumed, loss = problem()
    assert train(resumed, loss, settings, tmp_path / "killed") == losses[7:]
    torch.testing.assert_close(resumed.state_dict(), straight.state_dict(), rtol=0, atol=0)
    assert train(*problem(), settings, tmp_path / "killed") == []


def test_it_learns(tmp_path):
    losses = train(*problem(), Training(steps=60, warmup=5, lr=1e-2), tmp_path / "run")
    assert losses[-1] < losses[0] / 10


def test_another_runs_checkpoint_is_left_alone(tmp_path):
    train(*problem(), SHORT, path := tmp_path / "run", recipe={"data": "a"})
    before = path.read_bytes()
    with pytest.raises(ConfigError, match="data = 'a', not 'b'"):
        train(*problem(), SHORT, path, recipe={"data": "b"})
    with pytest.raises(ConfigError, match="steps = 12, not 13"):
        train(*problem(), replace(SHORT, steps=13), path, recipe={"data": "a"})
    assert path.read_bytes() == before


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-9] + b"123456789"])
def test_a_damaged_checkpoint_is_a_format_error(tmp_path, damage):
    train(*problem(), replace(SHORT, steps=1), path := tmp_path / "run")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FormatError, match="damaged"):
        Checkpoint.read(path)


def test_divergence_stops_before_it_is_saved(tmp_path):
    model, loss = problem()
    scales = iter([1.0, 1.0, float("nan")])
    with pytest.raises(ConfigError, match="diverged at step 2"):
        train(model, lambda g: loss(g) * next(scales), SHORT, tmp_path / "run", save_every_s=0)
    assert Checkpoint.read(tmp_path / "run").step == 2


def test_an_unknown_device_is_named(tmp_path):
    with pytest.raises(ConfigError, match="'gpu'"):
        train(*problem(), replace(SHORT, device="gpu"), tmp_path / "run")


def test_the_rate_rises_holds_and_falls():
    settings = Training(steps=100, warmup=4, flat=0.5, lr=1.0)
    rates = [settings.rate(step) for step in (0, 3, 50, 75, 99)]
    assert rates == pytest.approx([0.25, 1, 1, 0.5, 0.02])


def test_muon_agrees_with_torchs():
    torch.manual_seed(0)
    ours = [nn.Parameter(torch.zeros(shape)) for shape in ((48, 32), (48, 32), (32, 64))]
    theirs = copy.deepcopy(ours)
    optimisers = (
        Muon(ours, 0.01, 0.1, torch.float32),
        torch.optim.Muon(theirs, 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).norm() < 0.03 * other.norm()
