import numpy as np

from segue.g1 import goals, robot
from segue.g1.behaviours import BEHAVIOURS
from segue.g1.data.script import STAND, WALK


def test_no_wording_is_shared_or_both_trained_and_held_out():
    wordings = [text for one in BEHAVIOURS for text in (*one.wordings, *one.held_out)]
    assert [text for text in wordings if wordings.count(text) > 1] == []
    assert len(BEHAVIOURS) >= 16
    assert all(len(one.wordings) >= 20 and len(one.held_out) == 8 for one in BEHAVIOURS)
    assert (BEHAVIOURS[STAND].name, BEHAVIOURS[WALK].name) == ("stand", "walk")


def test_mirror_of_a_behaviour_has_the_mirrored_goal():
    named = {one.name: one for one in BEHAVIOURS}
    for one in filter(lambda one: one.goal, BEHAVIOURS):
        goal = np.array(one.goal)
        arms = robot.mirror(np.r_[np.zeros(15), goal[goals.ARMS]])[robot.ARMS]
        assert np.array_equal(named[one.mirror].goal, np.r_[goal[:4] * [1, -1, -1, 1], arms])
        assert np.array_equal(goals.feasible(goal[None])[0], goal)
