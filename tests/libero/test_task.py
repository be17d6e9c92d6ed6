import numpy as np
import pytest

from segue import AssetError, ConfigError
from segue.bench.sweep import episode_seeds
from segue.core.task import Outcome
from segue.tasks import make_task
from segue.tasks.libero import expert, upstream
from segue.tasks.libero.task import PUBLISHED, Libero


def test_an_episode_depends_only_on_its_own_seed_and_actions():
    task = make_task("libero/spatial/4")
    actions = np.random.default_rng(0).uniform(-1, 1, (6, 2, 7))
    actions[3:, :, 3:6] = 0  # the controller then keeps its last goal
    task.reset([7, 8])
    together = [task.step(rows) for rows in actions][-1]
    task.reset([7])
    alone = [task.step(rows[:1]) for rows in actions][-1]
    for key in ("state", "objects"):
        np.testing.assert_array_equal(alone[key][0], together[key][0])
        assert not np.allclose(together[key][0], together[key][1])


def test_the_default_seed_plays_the_published_states():
    assert episode_seeds(0, 50) == PUBLISHED
    task = make_task("libero/spatial/0")
    observation = task.reset([PUBLISHED[3]])
    assert observation["prompt"].startswith("pick up the black bowl between the plate")
    bowl = observation["state"][0, :2] + observation["objects"][0, :2]
    np.testing.assert_allclose(bowl, task.simulator.published[3, 10:12], atol=1e-4)


def test_a_still_arm_times_out():
    task = make_task("libero/spatial/0")
    task.max_steps = 2
    task.reset([0])
    for outcome in (Outcome.RUNNING, Outcome.TIMEOUT):
        task.step(np.zeros((1, 7)))
        assert task.outcome[0] == outcome


@pytest.mark.parametrize("number", range(10))
def test_the_expert_solves_each_spatial_task(number):
    task = make_task(f"libero/spatial/{number}")
    task.reset([PUBLISHED[0]])
    while task.outcome[0] == Outcome.RUNNING:
        task.step(expert.act(task.simulator.poses(), expert.BEARINGS[number][-1])[None])
    assert (task.outcome[0], task.progress[0]) == (Outcome.SUCCESS, 1)
    assert {shape.role for shape in task.scene().shapes} == {"robot", "object", "goal", "obstacle"}


def test_a_demonstration_is_the_same_each_time():
    first, second = make_task("libero/spatial/0").demonstrations([3, 3])
    assert first.keys() == {"state", "objects", "action"}
    np.testing.assert_array_equal(first["action"], second["action"])
    assert np.abs(first["action"]).max() <= 1


def test_other_suites_have_no_expert():
    with pytest.raises(ConfigError, match="libero/spatial only"):
        make_task("libero/goal/0").demonstrations([0])


@pytest.mark.parametrize(
    ("family", "prefix", "size"), [("openpi", "observation/", 224), ("splitinfer", "", 256)]
)
def test_cameras_come_in_each_servers_layout(family, prefix, size):
    observation = make_task(f"libero-{family}/spatial/0").reset([0])
    assert observation.keys() == {"prompt"} | {
        prefix + key for key in ("image", "wrist_image", "state")
    }
    assert observation[prefix + "state"].shape == (1, 8)
    for key in ("image", "wrist_image"):
        image = observation[prefix + key]
        assert (image.shape, image.dtype) == ((1, size, size, 3), np.uint8)
        assert image.std() > 10


def test_pictures_are_liberos_own_turned_by_half_a_turn():
    task = make_task("libero-splitinfer/spatial/0")
    ours = task.reset([0])["image"][0]
    theirs = task.simulator.env.sim.render(256, 256, camera_name="agentview")
    np.testing.assert_array_equal(ours, np.rot90(theirs, 2))


def test_missing_assets_say_how_to_get_them(monkeypatch, tmp_path):
    monkeypatch.setenv("SEGUE_ASSETS", str(tmp_path))
    with pytest.raises(AssetError, match="hf download lerobot/libero-assets"):
        Libero("spatial/0")


@pytest.mark.parametrize("kept", ["scenes", "scenes/*.xml"])
def test_a_missing_file_says_how_to_get_it(monkeypatch, tmp_path, kept):
    problem = upstream.problems("libero_spatial")[0]
    make_task("libero/spatial/0").reset([0])  # LIBERO is now imported
    (tmp_path / "scenes").mkdir()
    for path in filter(lambda path: path.is_file(), upstream.check_installation().glob(kept)):
        (tmp_path / "scenes" / path.name).write_bytes(path.read_bytes())
    monkeypatch.setattr("libero.libero._assets_path_cache", str(tmp_path))
    with pytest.raises(AssetError, match="hf download"):
        problem.build()
