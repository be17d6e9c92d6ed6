from dataclasses import replace

import numpy as np
import pytest

from segue.g1 import robot
from segue.g1.data.rollout import record
from segue.g1.data.script import Script, emphasis
from segue.g1.data.settings import Collection
from segue.g1.teachers import gait
from segue.g1.teachers.team import Syllabus

SMALL = Collection(robots=4, episode=90, hard_pushes=0.5, seed=3)


@pytest.fixture(scope="module")
def syllabus():
    return Syllabus.build(gait.load())


def run(collection, syllabus, student=None):
    return record(collection, syllabus, student, np.ones(len(syllabus.behaviours)), 0)


def sloppy_student(syllabus):
    def make(count):
        teacher = gait.Gait(count, syllabus.weights)
        return lambda seen, fresh, label, clock, steered, goal: (
            teacher.act(seen, goal, fresh) + 0.03
        )

    return make


def test_label_is_clean_and_the_next_observation_shows_what_was_executed(syllabus):
    episodes = run(replace(SMALL, noise=2, hard_pushes=1, episode=140), syllabus)
    for episode in episodes:
        sent = episode["observation"][1:, robot.OBS_SENT]
        assert sent == pytest.approx(episode["executed"][:-1], abs=2e-3)
    assert max(np.abs(one["action"] - one["executed"]).max() for one in episodes) > 0.05
    assert any(one["pushed"].any() for one in episodes)


def test_shooting_leaves_the_students_states_and_random_stream_untouched(syllabus):
    alone = run(SMALL, syllabus, sloppy_student(syllabus))
    branched = run(replace(SMALL, shoot_every=10), syllabus, sloppy_student(syllabus))
    assert len(branched) > len(alone)
    for plain, same in zip(alone, [one for one in branched if not one["shot"][0]], strict=True):
        assert all(np.array_equal(plain[name], same[name]) for name in plain)


def test_shot_is_the_students_history_then_the_teachers_own_rollout(syllabus):
    episodes = run(replace(SMALL, shoot_every=40, robots=1), syllabus, sloppy_student(syllabus))
    student, shot = episodes[0], episodes[1]
    assert shot["origin_ok"].tolist() == [False] * 5 + [True] * 20
    assert np.array_equal(shot["observation"][:6], student["observation"][35:41])
    assert shot["observation"][6:, robot.OBS_SENT] == pytest.approx(shot["action"][5:-1])
    assert 0 < np.abs(shot["root"][6] - student["root"][41])[:3].max() < 0.01


def test_branches_in_which_the_teacher_falls_are_dropped(syllabus):
    def kneeling(count):
        return lambda *_: robot.symmetric_pose([0, 0, 0, 2.5, 0, 0], [0] * 7)

    collection = replace(SMALL, shoot_every=4, robots=1, episode=60)
    episodes = run(collection, syllabus, kneeling)
    shots = [one for one in episodes if one["shot"][0]]
    assert episodes[0]["fell"][-1]
    assert 0 < len(shots) < 10
    assert all(len(one["root"]) == 25 and one["root"][:, 2].min() > 0.3 for one in shots)


def test_sampler_favours_the_behaviour_that_falls(syllabus):
    falls, ticks = np.zeros((2, len(syllabus.behaviours)))
    falls[8], ticks[:] = 100, 10_000
    script = Script(1500, np.random.default_rng(0), syllabus.behaviours, emphasis(falls, ticks))
    script.reset(np.arange(1500), False)
    counts = np.bincount(script.label)
    assert counts[8] > 2 * counts[9:14].mean()
