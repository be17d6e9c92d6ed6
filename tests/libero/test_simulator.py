import numpy as np
import pytest

from segue.tasks import make_task
from segue.tasks.libero import expert, upstream
from segue.tasks.libero.simulator import SETTLE_TICKS, WAIT
from segue.tasks.libero.task import SUITES, observe


def test_a_grasp_ends_where_it_does_in_liberos_own_step():
    simulator = make_task("libero/spatial/4").simulator
    simulator.start(simulator.published[0], seed=1)
    actions, done = [], False
    while not done and len(actions) < 220:
        actions.append(expert.act(simulator.poses(), expert.DRAWER[0]))
        done = simulator.step(actions[-1])
    ours, state = simulator.data.qpos.copy(), observe(simulator.poses())["state"]

    simulator.place(simulator.published[0], seed=1)
    steps = [simulator.env.step(action) for action in [WAIT] * SETTLE_TICKS + actions]
    assert [met for _, _, met, _ in steps] == [False] * (len(steps) - 1) + [True]
    np.testing.assert_allclose(ours, simulator.data.qpos, atol=1e-6)

    from robosuite.utils.transform_utils import quat2axisangle

    seen = steps[-1][0]
    turn = quat2axisangle(seen["robot0_eef_quat"])
    np.testing.assert_allclose(
        state, np.r_[seen["robot0_eef_pos"], turn, seen["robot0_gripper_qpos"]], atol=1e-5
    )


@pytest.mark.parametrize("suite", SUITES)
def test_every_task_has_fifty_states_with_the_arm_near_its_rest_pose(suite):
    problems = upstream.problems(f"libero_{suite}")
    assert len(problems) == SUITES[suite][0]
    rest = [0, -0.16, 0, -2.44, 0, 2.23, 0.79]
    for problem in problems:
        np.testing.assert_allclose(problem.initial_states()[:, 1:8], [rest] * 50, atol=0.15)


def test_an_instruction_leaves_out_the_scene():
    assert upstream.problems("libero_10")[2].instruction == (
        "turn on the stove and put the moka pot on it"
    )


def test_drawn_states_are_new_but_spread_like_the_published_ones():
    simulator, generator = make_task("libero/spatial/4").simulator, np.random.default_rng(0)
    drawn = np.array([simulator.draw_state(generator) for _ in range(500)])
    assert np.abs(drawn[:, None] - simulator.published).max(-1).min() > 1e-3
    np.testing.assert_allclose(drawn.std(0), simulator.published.std(0), rtol=0.15, atol=1e-9)
