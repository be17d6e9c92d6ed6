from dataclasses import replace

import numpy as np
import pytest

from segue import ConfigError
from segue.g1 import Command, robot
from segue.g1.behaviours import BEHAVIOURS
from segue.g1.evaluation import protocols, scores
from segue.g1.evaluation.settings import NAMES
from segue.g1.evaluation.trials import Run, Trial, play

PUSHED = Trial(0, 650, {0: Command("walk")}, (300, 0), 100)


def run_of(trial, ticks=None, vx=0.0, height=0.75):
    root = np.zeros((trial.ticks if ticks is None else ticks, 12))
    root[:, 2], root[:, 6] = height, vx
    return Run(trial, root, np.zeros((len(root), 29)))


class Statue:
    command = fault = None

    def reset(self):
        pass

    def step(self, state):
        return robot.DEFAULT_POSE


def test_protocols_have_the_papers_sizes():
    made = {name: protocols.PROTOCOLS[name](np.random.default_rng(0), 1) for name in NAMES}
    forces = [round(np.hypot(*trial.push)) for trial in made["pushes"]]
    assert forces == np.repeat([100, 200, 300, 400, 500], 20).tolist()
    assert [len(made[name]) for name in ("destinations", "transitions")] == [45, 100]
    asked = [trial.commands[protocols.TEXT_TICK].text for trial in made["text"]]
    assert sorted(asked) == sorted(text for one in BEHAVIOURS for text in one.held_out)


def test_survival_counts_the_time_before_a_fall_and_standing_still_misses_the_speed():
    found = scores.judge(scores.walking_pushes([run_of(PUSHED), run_of(PUSHED, 130)]))
    assert found["push_survival"].value == pytest.approx(0.6)
    assert found["push_never_fell"].value == found["push_recovery"].value == 0.5
    assert found["push_speed"].met is False


def test_recovery_needs_half_a_second_without_a_break():
    run = run_of(PUSHED)
    run.root[::25, 9] = 1.5
    assert not scores.recovered(run)
    run.root[300, 9] = 0
    assert scores.recovered(run)


def test_passing_through_or_falling_at_a_destination_does_not_reach_it():
    trial = Trial(0, 10, {0: Command("walk", destination=(3, 4))})
    there, through, fell = run_of(trial), run_of(trial), run_of(trial, 9)
    there.root[-1, :2], through.root[5, :2], fell.root[-1, :2] = (3, 4.1), (3, 4), (3, 4)
    found = scores.destinations([there, through, fell])
    assert found["destinations_reached"].value == pytest.approx(1 / 3)
    assert found["final_distance"].value == pytest.approx(5.1 / 3)


def test_transition_needs_both_behaviours():
    trial = Trial(0, 325, {0: Command("walk"), 125: Command("jog")})
    tick = np.arange(325)
    runs = [run_of(trial, vx=vx) for vx in (np.where(tick < 125, 0.6, 1.5), 0.6, 1.5)]
    assert [scores.transitions([run])["transitions"].value for run in runs] == [1, 0, 0]


def test_jerk_of_a_cubic_is_its_third_derivative():
    q = np.tile((np.arange(50)[:, None] * robot.DT) ** 3, 29)
    assert scores.jerk(replace(run_of(PUSHED), q=q)) == pytest.approx(6)


def test_refusal_fall_and_wrong_motion_are_all_mismatches():
    stand, walk = (Trial(0, 360, {}, label=label) for label in (0, 1))
    classifier = scores.fit_classifier([run_of(stand), run_of(walk, vx=0.6)])
    runs = [run_of(walk, vx=0.5), run_of(walk), run_of(walk, 180, 0.6)]
    runs.append(replace(run_of(walk, 50), refused=True))
    runs[0].q[::2] = 0.001
    found = scores.text(runs, [runs[0]] * 4, classifier)
    assert [scores.seen_as(classifier, run) for run in runs] == [1, 0, scores.FELL, scores.REFUSED]
    assert found["text_match"].value == 0.25
    assert found["text_survival"].value == pytest.approx(2.5 / 3)


def test_fall_safety_stop_and_refusal_each_end_a_run():
    class Stopped(Statue):
        fault = "torque"

    class Deaf(Statue):
        def __setattr__(self, name, command):
            if command.text == "walk":
                raise ConfigError("Unknown.")

    fell, stopped, refused = (play(kind, [PUSHED])[0] for kind in (Statue, Stopped, Deaf))
    assert 20 < len(fell.q) < 150
    assert (len(stopped.q), stopped.refused, refused.refused) == (0, False, True)
