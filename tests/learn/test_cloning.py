from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch

import segue
from segue import ActionSpace, ConfigError, Request
from segue.cli import main
from segue.learn.checkpoint import Checkpoint
from segue.learn.cloning import clone, load_policy, typical_observation
from segue.learn.dataset import Dataset
from segue.learn.demonstrations import demonstration_writer
from segue.learn.settings import Cloning, Training

TINY = Cloning(width=32, depth=1, horizon=4, passes=4, batch=64)


@pytest.fixture
def data(tmp_path):
    """A joint far from zero that moves by `speed` each tick."""
    episodes = []
    for start, speed in np.random.default_rng(0).uniform((90, -1), (110, 1), (40, 2)):
        joint = start + speed * np.arange(41)[:, None]
        episodes.append({"joint": joint[:-1], "speed": np.full(40, speed), "action": joint[1:]})
    demonstration_writer(tmp_path / "data", 10, ActionSpace(1, "position")).write("a", episodes)
    return Dataset(tmp_path / "data")


@pytest.mark.parametrize("sampler", ["flow", "diffusion"])
def test_a_policy_learns_the_rows_that_follow_its_observation(tmp_path, data, sampler):
    settings = replace(TINY, sampler=sampler, history=2, relative_to="joint", jitter=0.001)
    trained, _ = clone(data, tmp_path / "run", settings, Training(steps=250, lr=1e-2, warmup=10))
    request = Request({"joint": np.array([[99.4], [100.0]]), "speed": np.full(2, 0.6)})
    chunk = load_policy(tmp_path / "run")[0].predict(request)
    np.testing.assert_allclose(chunk[:, 0], [100.6, 101.2, 101.8, 102.4], atol=0.25)
    np.testing.assert_array_equal(chunk, trained.predict(request))


def test_fine_tuning_teaches_a_policy_to_continue_the_committed_rows(tmp_path):
    """Nothing observed says which way the joint moves, so only a prefix can."""
    episodes = [{"idle": np.zeros(20), "action": np.full((20, 1), way)} for way in (-1.0, 1.0)]
    demonstration_writer(tmp_path / "data", 10, ActionSpace(1, "delta")).write("a", episodes)
    data, training = Dataset(tmp_path / "data"), Training(steps=120, lr=1e-2, warmup=10)
    clone(data, tmp_path / "base", replace(TINY, held_out=0), training)
    tuning = Cloning(max_delay=2, batch=64, held_out=0)
    clone(data, tmp_path / "tuned", tuning, training, start=tmp_path / "base")
    policy = load_policy(tmp_path / "tuned")[0]
    for way in (-1.0, 1.0):
        prefix = segue.RTC().prefix(np.full((2, 1), way), 1)
        chunks = policy.predict_batch([Request({"idle": 0}, 0, seed, prefix) for seed in range(16)])
        assert (np.abs(chunks[:, 1:] - way) < 0.5).mean() > 0.8


def test_fine_tuning_starts_from_the_earlier_policy_and_keeps_its_network(tmp_path, data):
    base, _ = clone(data, tmp_path / "base", TINY, Training(steps=20))
    barely, start = Training(steps=1, lr=1e-9), tmp_path / "base"
    tuned, _ = clone(data, tmp_path / "tuned", Cloning(max_delay=2), barely, start)
    request = Request(typical_observation(base))
    np.testing.assert_allclose(tuned.predict(request), base.predict(request), 1e-6)
    with pytest.raises(ConfigError, match="width = 32, and fine-tuning cannot make it 64"):
        clone(data, tmp_path / "wider", Cloning(width=64), barely, start)
    with pytest.raises(ConfigError, match="is from a run with"):
        clone(data, start, Cloning(max_delay=2), barely, start)
    other = demonstration_writer(tmp_path / "faster", 20, ActionSpace(1, "position"))
    other.write("a", [{"joint": np.zeros((9, 1)), "speed": np.zeros(9), "action": np.ones((9, 1))}])
    with pytest.raises(ConfigError, match="hz = 10"):
        clone(Dataset(tmp_path / "faster"), tmp_path / "x", Cloning(held_out=0), barely, start)


@pytest.mark.parametrize(("asked", "passes"), [(None, 4), (10, 10)])
def test_fine_tuning_keeps_the_passes_unless_others_are_asked_for(tmp_path, data, asked, passes):
    clone(data, tmp_path / "base", TINY, Training(steps=1))
    settings = Cloning(passes=asked, held_out=0)
    clone(data, tmp_path / "tuned", settings, Training(steps=1), tmp_path / "base")
    assert load_policy(tmp_path / "tuned")[0].steps == passes


def test_scales_come_from_the_training_episodes_alone(tmp_path, data):
    policy, _ = clone(data, tmp_path / "run", replace(TINY, held_out=0.5), Training(steps=1))
    speeds, scale = data.split(0.5)[0].column("speed"), policy.normalization.observations["speed"]
    assert (*scale.mean, *scale.std) == pytest.approx((speeds.mean(), speeds.std()))


def test_an_unfinished_run_is_not_exported(tmp_path, data):
    clone(data, tmp_path / "run", TINY, Training(steps=2))
    replace(Checkpoint.read(tmp_path / "run"), step=1).write(tmp_path / "run")
    with pytest.raises(ConfigError, match="step 1 of 2"):
        load_policy(tmp_path / "run")


def test_three_commands_take_a_task_to_a_mixer_bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in (
        "collect --task demo --episodes 3 --out data",
        "train data --out run --model mixer --width 16 --depth 1 --horizon 4 --passes 2 --steps 3",
        "export run --out bundle",
    ):
        main(command.split())
    eager = load_policy("run")[0]
    request = Request(typical_observation(eager), seed=3)
    fast = segue.load("bundle")
    np.testing.assert_allclose(fast.predict(request), eager.predict(request), atol=1e-5)
    np.testing.assert_array_equal(segue.load("run").predict(request), eager.predict(request))
    assert fast.info["policy"]["model"] == "mixer"


def test_a_camera_stream_is_trained_on(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(6, 16, 16, 3), dtype=np.uint8)
    writer = demonstration_writer(tmp_path / "data", 10, ActionSpace(2, "delta"))
    writer.write("a", [{"camera": pixels, "action": np.ones((6, 2))}])
    settings = replace(TINY, batch=2, held_out=0)
    policy, loss = clone(Dataset(tmp_path / "data"), tmp_path / "run", settings, Training(steps=2))
    chunks = [policy.predict(Request({"camera": image})) for image in pixels[:2]]
    assert loss is None
    assert not np.array_equal(*chunks)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("collect --out x", "Give either --task"),
        ("collect --out x --npz mine.npz --hz 10", "--kind"),
        ("collect --out x --task demo --episodes 0", "episodes must be"),
        ("train nowhere --out x", "not a dataset"),
        ("train data --out x --steps 0", "steps must be"),
        ("train data --out x --relative-to elbow", "'elbow'"),
        ("train data --out data", "folder"),
        ("export nothing --out x", "no checkpoint"),
        ("export data/a.safetensors --out x", "not a checkpoint"),
    ],
)
def test_a_mistake_is_named(tmp_path, data, monkeypatch, capsys, command, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert message in capsys.readouterr().err
    assert not (tmp_path / "x").exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_policy_is_trained_and_run_on_a_gpu(tmp_path, data):
    settings = replace(TINY, history=2, relative_to="joint", jitter=0.001, max_delay=2)
    clone(data, tmp_path / "run", settings, Training(steps=250, lr=1e-2, warmup=10, device="cuda"))
    request = Request({"joint": np.array([[99.4], [100.0]]), "speed": np.full(2, 0.6)})
    cpu, gpu = (segue.load(tmp_path / "run", device=each) for each in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.predict(request)[:, 0], [100.6, 101.2, 101.8, 102.4], atol=0.3)
    np.testing.assert_allclose(gpu.predict(request), cpu.predict(request), atol=1e-4)
    with closing(segue.load(tmp_path / "run", isolate=True, device="cuda")) as served:
        np.testing.assert_allclose(served.predict(request), cpu.predict(request), atol=1e-4)
