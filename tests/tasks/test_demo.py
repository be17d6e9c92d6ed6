import numpy as np
import pytest
from shapely import Point, Polygon

from segue.core.task import Outcome
from segue.tasks.demo import FINISH, PILLAR_X, PUCK, Expert, Slalom

SEEDS = range(100)


def drive(act):
    task = Slalom()
    task.reset(SEEDS)
    for tick in range(task.max_steps):
        task.step(act(tick))
    return task


def test_the_expert_succeeds_and_takes_both_routes():
    episodes = Slalom().demonstrations(SEEDS)
    assert len(episodes) == len(SEEDS)
    at_pillar = [one["course"][np.argmax(one["position"][:, 0] > PILLAR_X), 1] for one in episodes]
    assert 0.35 < np.mean(np.array(at_pillar) > 0) < 0.65


def test_the_wind_demands_feedback():
    """The expert's actions for a calm day fail on the same course once the wind blows."""
    calm, plan = Slalom(), []
    calm.reset(SEEDS)
    calm._winds[:] = 0
    expert = Expert(calm, SEEDS)
    for tick in range(calm.max_steps):
        plan.append(expert.act(tick))
        calm.step(plan[-1])
    assert (calm.outcome == Outcome.SUCCESS).all()
    assert np.mean(drive(plan.__getitem__).outcome == Outcome.SUCCESS) < 0.6


def test_dawdling_times_out_and_charging_collides():
    idle = drive(lambda tick: np.zeros((len(SEEDS), 2)))
    charging = drive(lambda tick: np.tile([2.0, 0.0], (len(SEEDS), 1)))
    assert np.mean(idle.outcome == Outcome.TIMEOUT) > 0.8
    assert idle.progress.max() == 0
    assert np.mean(charging.outcome == Outcome.COLLISION) > 0.9
    assert 0.1 < np.median(charging.progress) < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_the_puck_collides_exactly_where_the_scene_shows_a_touch(seed):
    task = Slalom()
    task.reset(SEEDS)
    task.position[:] = np.random.default_rng(seed).uniform(
        (0, -0.7), (FINISH, 0.7), (len(SEEDS), 2)
    )
    task.step(np.zeros((len(SEEDS), 2)))
    for episode, outcome in enumerate(task.outcome):
        puck = Point(task.position[episode])
        gaps = [
            puck.distance(Point(one.points[0]) if one.radius else Polygon(one.points)) - one.radius
            for one in task.scene(episode).shapes
            if one.role == "obstacle"
        ]
        assert (outcome == Outcome.COLLISION) == (min(gaps) < PUCK)
