import zipfile

import numpy as np
import pytest
import zarr
from gym_pusht.envs.pusht import pymunk_to_shapely
from shapely import Polygon, union_all

from segue.tasks.pusht import HUMAN, PushT


def test_the_observed_corners_outline_the_simulators_block():
    task = PushT()
    outline = Polygon(task.reset([4])["block"].reshape(8, 2))
    block = task._envs[0].block
    truth = union_all(pymunk_to_shapely(block, block.shapes).geoms)
    assert outline.intersection(truth).area == pytest.approx(outline.area, rel=1e-4)
    assert outline.area == pytest.approx(truth.area, rel=1e-4)


def test_a_human_demonstration_replays_to_a_high_best_reward():
    task = PushT()
    (episode,) = task.demonstrations([0])
    with np.load(HUMAN.path()) as file:
        start = file["state"][0].tolist()
    task.reset([0])
    env = task._envs[0]
    env.agent.position, env.block.angle, env.block.position = start[:2], start[4], start[2:4]
    for action in episode["action"][:-1]:
        seen = task.step(action[None])
    np.testing.assert_allclose(seen["block"][0], episode["block"][-1], atol=4)
    best = task.progress[0]
    assert best > 0.8
    for _ in range(20):
        task.step(np.array([[256.0, 256.0]]))  # straight through the block
    assert task.progress[0] >= best


def test_the_upstream_archive_converts_to_plain_arrays(tmp_path):
    """The archive holds a version 2 Zarr store, with groups for the data and the episode ends."""
    arrays = {
        "data/state": np.arange(20, dtype="f4").reshape(4, 5),
        "data/action": np.ones((4, 2), "f4"),
        "meta/episode_ends": np.array([1, 4]),
    }
    store = tmp_path / "pusht" / "pusht_cchi_v7_replay.zarr"
    root = zarr.open_group(str(store), mode="w")
    for name, array in arrays.items():
        root[name] = array
    with zipfile.ZipFile(tmp_path / "pusht.zip", "w") as archive:
        for path in store.rglob("*"):
            archive.write(path, path.relative_to(tmp_path))
    HUMAN.convert([tmp_path / "pusht.zip"], tmp_path / "plain.npz")
    with np.load(tmp_path / "plain.npz") as plain:
        for name, array in arrays.items():
            np.testing.assert_array_equal(plain[name.split("/")[1]], array)
