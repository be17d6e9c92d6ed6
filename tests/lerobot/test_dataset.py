"""Datasets that LeRobot itself wrote."""

import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset

import segue
from segue.adapters.lerobot.dataset import import_dataset
from segue.bench.sweep import episode_seeds
from segue.cli import main
from tests.adapters.guide import PATIENT, commands
from tests.lerobot import pusht
from tests.lerobot.arm import ARMS
from tests.lerobot.checkpoints import CENTRE, FRONT, JOINTS, STATE, WRIST

LENGTHS = (9, 5, 7)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    joints = {"dtype": "float32", "shape": (6,), "names": JOINTS}
    camera = {"shape": (96, 128, 3), "names": ["height", "width", "channels"]}
    features = {"action": joints, STATE: joints}
    features |= {FRONT: camera | {"dtype": "video"}, WRIST: camera | {"dtype": "image"}}
    root = tmp_path_factory.mktemp("recorded") / "cups"
    data, ticks = LeRobotDataset.create("tests/cups", 30, features, root), iter(range(100))
    for length in LENGTHS:
        for _, tick in zip(range(length), ticks, strict=False):
            state, image = np.float32(CENTRE + tick), np.full((96, 128, 3), 10 * tick, np.uint8)
            frame = {"action": state + 1, STATE: state, FRONT: image, WRIST: image}
            data.add_frame(frame | {"task": "stack the cups"})
        data.save_episode(parallel_encoding=False)
    data.finalize()
    return root


def test_every_frame_stays_with_its_tick(recorded, tmp_path):
    data, ticks = import_dataset(recorded, tmp_path / "data"), np.arange(sum(LENGTHS))
    assert tuple(data.lengths) == LENGTHS and data.streams[FRONT][0] == (72, 96, 3)
    np.testing.assert_array_equal(data.column("action"), CENTRE + ticks[:, None] + 1)
    for camera in (FRONT, WRIST):
        np.testing.assert_allclose(data.column(camera).mean((1, 2, 3)), 10 * ticks, atol=3)


def test_policy_that_segue_trains_on_it_drives_a_lerobot_arm(recorded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, export = commands("lerobot.md", {"my-dataset": recorded})[2:]
    small = "--steps 2 --batch 4 --width 16 --depth 1 --horizon 4 --passes 1 --held-out 0"
    main(train + small.split())
    main(export)
    main(["run", "cups", "--robot", "lerobot:sim_arm", "--duration", "0.1", *PATIENT])
    steps = np.abs(np.diff(ARMS[-1].path(), axis=0))
    assert steps.max() == pytest.approx((sum(LENGTHS) - 1) / 15)


def test_diffusion_policy_from_lerobots_trainer_runs_closed_loop_under_delay(tmp_path):
    pusht.train(tmp_path, episodes=4, steps=40)
    policy = segue.load(f"lerobot:{tmp_path / 'run'}", rename=pusht.RENAME, steps=3)
    assert (policy.spec.hz, policy.spec.actions.measured) == (10, "pusher")
    seams = {}
    for guidance in ("none", "exact"):
        cell, gaps = pusht.measure(policy, guidance, 3, episode_seeds(0, 1))
        seams[guidance] = np.mean(gaps)
        assert cell.hold_steps == 0
    assert seams["exact"] < seams["none"]
