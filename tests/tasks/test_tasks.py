"""What every task promises."""

import numpy as np
import pytest

from segue import ConfigError
from segue.core.task import Outcome
from segue.tasks import TASKS, make_task


def play(task, seeds, ticks):
    """Each episode's actions depend on its own seed alone."""
    seen, space = [task.reset(seeds)], task.actions
    plans = [np.random.default_rng(s).uniform(space.lower, space.upper, (ticks, 2)) for s in seeds]
    seen += [task.step(actions) for actions in np.stack(plans, 1)]
    return {key: np.stack([each[key] for each in seen], 1) for key in seen[0]}


@pytest.mark.parametrize("name", TASKS)
def test_an_episode_depends_only_on_its_own_seed(name):
    task = make_task(name)
    alone, scene = play(task, [7], 40), task.scene()
    together = play(task, [3, 7, 5], 40)
    assert task.scene(1) == scene
    for key in alone:
        np.testing.assert_array_equal(together[key][1], alone[key][0])
        assert not np.array_equal(together[key][0], alone[key][0])


@pytest.mark.parametrize("name", TASKS)
def test_every_episode_ends_in_time_and_then_stays_as_it_is(name):
    task = make_task(name)
    seen = play(task, [0, 1], task.max_steps)
    outcome, progress = task.outcome.copy(), task.progress.copy()
    assert Outcome.RUNNING not in outcome
    assert ((progress >= 0) & (progress <= 1)).all()
    after = task.step(np.ones((2, 2)))
    assert (task.outcome.tolist(), task.progress.tolist()) == (outcome.tolist(), progress.tolist())
    for key in seen:
        np.testing.assert_array_equal(after[key], seen[key][:, -1])


def test_a_task_is_found_by_name_or_by_reference():
    assert make_task("Demo").name == make_task("segue.tasks.demo:Slalom").name == "demo"
    with pytest.raises(ConfigError, match="no task 'slalom'"):
        make_task("slalom")
    with pytest.raises(ConfigError, match="not a task"):
        make_task("builtins:dict")
