"""The levels on Kinetix's own engine, and the quick engine beside it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import segue
from segue.bench.sweep import episode_seeds, evaluate
from segue.core.task import Outcome
from segue.loading import policy_for
from segue.tasks import make_task, members
from segue.tasks.kinetix import NAMES, level_file
from segue.tasks.kinetix.level import load_level


@pytest.mark.parametrize("level", NAMES)
def test_quick_engine_follows_the_stock_one(level):
    stock, quick = make_task(f"kinetix/{level}"), make_task(f"kinetix-quick/{level}")
    stock.reset(range(16)), quick.reset(range(16))
    actions = np.random.default_rng(0).uniform(-1, 1, (4, 16, stock.actions.dim)).repeat(4, 0)
    start = stock.level.observe(stock.level.start(1))
    for action in actions:
        ours, theirs = quick.step(action)["state"], stock.step(action)["state"]
    # Rounding tips the odd contact one way or the other, so this is the typical episode.
    assert (
        np.median(abs(ours - theirs).max(1)) < 0.05 < 0.15 < np.median(abs(theirs - start).max(1))
    )
    assert np.mean(quick.outcome == stock.outcome) > 0.8


def test_observation_is_all_that_changes_in_kinetixs_own():
    task = make_task("kinetix/catcher_v3")
    before = task.reset([0])["state"][0]
    import jax
    from kinetix.environment import SymbolicObservations
    from kinetix.util.saving import load_from_json_file

    _, static, params = load_from_json_file(str(level_file("catcher_v3").resolve()))

    def flat():
        state = jax.tree.map(lambda leaf: leaf[0], task._engine.states)
        return np.array(SymbolicObservations(params, static).get_obs(state))

    first = flat()
    for _ in range(12):
        after = task.step(np.full((1, 4), 0.7))["state"][0]
    last = flat()
    assert len(last) == 679
    ours, theirs = after[abs(after - before) > 1e-4], last[abs(last - first) > 1e-4]
    assert len(ours) > 20 and np.allclose(ours, theirs, atol=1e-5)


def test_shipped_policy_solves_its_level_on_the_stock_engine():
    task, policy = make_task("kinetix/hard_lunar_lander"), segue.load("kinetix/hard_lunar_lander")
    assert evaluate(task, policy, "rtc:every=1", 1, episode_seeds(0, 16)).cell.success_rate > 0.7


@settings(max_examples=10)
@given(st.sampled_from(NAMES), st.lists(st.integers(0, 2**40), min_size=2, max_size=5))
def test_episode_depends_only_on_its_own_seed(level, seeds):
    def last(seeds):
        task = make_task(f"kinetix-quick/{level}")
        task.reset(seeds)
        for _ in range(task.max_steps):
            state = task.step(np.full((len(seeds), task.actions.dim), 0.5))["state"]
        assert (task.outcome != Outcome.RUNNING).all() and np.isfinite(state).all()
        return state[-1].tolist(), task.outcome[-1]

    assert last(seeds) == last(seeds[-1:])


def test_scene_shows_the_goal_and_the_object():
    task = make_task("kinetix-quick/h17_unicycle")
    task.reset([0])
    shapes = {shape.role: shape for shape in task.scene().shapes}
    assert shapes["object"].radius > 0 and min(x for x, _ in shapes["goal"].points) > 4


def test_unknown_level_lists_the_twelve():
    assert len(members("Kinetix")) == 12
    with pytest.raises(segue.ConfigError, match="kinetix/catapult"):
        make_task("kinetix/catapalt")


def test_other_file_of_a_levels_name_is_refused(tmp_path, monkeypatch):
    (folder := tmp_path / "kinetix" / "levels").mkdir(parents=True)
    (folder / "catapult.json").write_bytes(level_file("trampoline").read_bytes())
    monkeypatch.setenv("SEGUE_ASSETS", str(tmp_path))
    with pytest.raises(segue.AssetError, match="not the paper's level"):
        load_level.__wrapped__("catapult")


@pytest.mark.parametrize("level", NAMES)
def test_both_shipped_policies_fit_their_level(level):
    task = make_task(f"kinetix-quick/{level}")
    for family, strategy in (("kinetix", "rtc+reflex"), ("kinetix-prefix", "rtc")):
        policy = segue.load(policy_for(task.name, family))
        cell = evaluate(task, policy, strategy, 1, episode_seeds(50, 32)).cell
        assert cell.success_rate > (0.05 if level == "trampoline" else 0.6)
