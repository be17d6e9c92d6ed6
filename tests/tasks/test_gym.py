import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from segue import ConfigError, MissingExtraError
from segue.core.task import Outcome
from segue.tasks import make_task


class Panel(gymnasium.Env):
    """Succeeds when its switch is at 2."""

    observation_space = spaces.Dict(arm=spaces.Dict(q=spaces.Box(-9, 9, (2,))))
    action_space = spaces.Dict(
        arm=spaces.Box(-1, 1, (2,)), rest=spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)])
    )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return {"arm": {"q": np.zeros(2, np.float32)}}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return (
            {"arm": {"q": action["arm"]}},
            0.0,
            False,
            False,
            {"is_success": action["rest"][0] == 2},
        )


gymnasium.register("Panel-v0", Panel, max_episode_steps=3)


def test_each_episode_equals_the_environment_on_its_own():
    task, env = make_task("gym:Pendulum-v1,g=3.0"), gymnasium.make("Pendulum-v1", g=3.0)
    assert (task.hz, task.max_steps, task.actions.kind) == (20, 200, "delta")
    np.testing.assert_array_equal(task.reset([1, 7])["state"][1], env.reset(seed=7)[0])
    stepped = task.step(np.array([[0.0], [9.0]]))
    np.testing.assert_array_equal(stepped["state"][1], env.step(np.float32([2]))[0])


def test_return_decides_success_and_an_ended_episode_stays_as_it_is():
    task = make_task("gym:CartPole-v1, max_episode_steps=60, threshold=60")
    state = task.reset([0, 1])["state"]
    for _ in range(task.max_steps):
        balance = state[0, 2] + state[0, 3] > 0
        before, state = state, task.step(np.array([[balance], [1.0]]))["state"]
    assert task.outcome.tolist() == [Outcome.SUCCESS, Outcome.COLLISION]
    assert task.actions.discrete == (0,) and 0 < task.progress[1] < 0.5
    np.testing.assert_array_equal(state[1], before[1])


def test_nested_spaces_are_flattened():
    task = make_task("gym:Panel-v0,hz=10")
    task.reset([0, 1])
    assert task.actions.discrete == (2, 3, 4)
    for _ in range(3):
        seen = task.step(np.array([[0.5, -3, 1.8, 0, 1], [0, 0, 0.2, 1, 1]]))
    assert seen["arm/q"][0].tolist() == [0.5, -1]
    assert task.outcome.tolist() == [Outcome.SUCCESS, Outcome.TIMEOUT]


def test_id_imports_the_package_that_it_names():
    assert make_task("gym:gym_pusht/PushT-v0").actions.kind == "position"


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("Pendulam-v1", ConfigError, "Did you mean"),
        ("Pendulum-v1,gravity=3", ConfigError, "gravity"),
        ("Pendulum-v1,fast", ConfigError, "NAME=VALUE"),
        ("Pendulum-v1,hz=0", ConfigError, "hz"),
        ("Panel-v0", ConfigError, "hz=30"),
        ("gym_absent/Thing-v0", MissingExtraError, "gym_absent"),
    ],
)
def test_mistake_is_named(text, error, message):
    with pytest.raises(error, match=message):
        make_task(f"gym:{text}")
