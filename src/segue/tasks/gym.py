"""Any Gymnasium environment as a task: `gym:Pendulum-v1`, or `gym:ID,NAME=VALUE,…`."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from segue.core.checks import check_int, check_positive
from segue.core.errors import ConfigError, MissingExtraError, needs_extra
from segue.core.observation import leaves, snapshot, stack
from segue.core.policy import Observation
from segue.core.settings import name_and_value
from segue.core.spec import ActionSpace, Rows
from segue.core.task import Outcome, Scene

with needs_extra("gym"):
    import gymnasium
    from gymnasium import spaces

USUAL_STEPS = 1000
"""The length of an episode in an environment that sets no limit."""


class GymTask:
    """One copy of the environment for each episode.

    An episode succeeds once `info["is_success"]` or `info["success"]` is true. Where there is
    neither, it succeeds if its return reaches the environment's `reward_threshold`. An observation
    that is one array is named `state`, or `image` if it is one.

    Args:
        text: The id, then settings. `hz` is the control rate, by default the environment's. `kind`
            is by default `delta` where an action's bounds lie on both sides of zero, and else
            `position`. `threshold` is the return that counts as success. The rest go to
            `gymnasium.make`.
    """

    def __init__(self, text: str) -> None:
        self.name = f"gym:{text}"
        self._id, *settings = (part.strip() for part in text.split(","))
        self._settings = dict(name_and_value(text, "A Gymnasium task") for text in settings)
        hz, kind, threshold = (self._settings.pop(key, None) for key in ("hz", "kind", "threshold"))
        self._envs = [self._make()]
        env: Any = self._envs[0]
        period_s = getattr(env.unwrapped, "dt", None)
        if hz is None:
            hz = 1 / period_s if period_s else env.metadata.get("render_fps")
        if hz is None:
            raise ConfigError(f"{self._id} does not give its rate. Write {self.name},hz=30")
        check_positive("hz", hz)
        self.hz = float(hz)
        self.max_steps = env.spec.max_episode_steps or USUAL_STEPS
        check_int("max_episode_steps", self.max_steps)
        if not isinstance(threshold, int | float | None):
            raise ConfigError(f"threshold must be a number, not {threshold!r}.")
        self._threshold = env.spec.reward_threshold if threshold is None else threshold
        self._space = env.action_space
        self.actions = _action_space(self._space, kind)

    def reset(self, seeds: Sequence[int]) -> Observation:
        self._envs += [self._make() for _ in range(len(seeds) - len(self._envs))]
        starts = (env.reset(seed=int(seed)) for env, seed in zip(self._envs, seeds, strict=False))
        self._seen = [_named(observation) for observation, _ in starts]
        self.outcome = np.full(len(seeds), Outcome.RUNNING, np.int8)
        self.progress, self._returns, self._tick = np.zeros(len(seeds)), np.zeros(len(seeds)), 0
        return stack(self._seen)

    def step(self, actions: Rows) -> Observation:
        self._tick += 1
        bounded = np.clip(actions, self.actions.lower, self.actions.upper)
        for index in np.flatnonzero(self.outcome == Outcome.RUNNING).tolist():
            action = _action(self._space, iter(bounded[index]))
            observation, reward, terminated, truncated, info = self._envs[index].step(action)
            self._seen[index] = _named(observation)
            self._returns[index] += float(reward)
            self._judge(index, terminated, truncated or self._tick >= self.max_steps, info)
        return stack(self._seen)

    def scene(self, episode: int = 0) -> Scene:
        return Scene((0, 0, 1, 1), ())

    def _judge(self, index: int, terminated: bool, truncated: bool, info: Mapping) -> None:
        success, threshold = info.get("is_success", info.get("success")), self._threshold
        if success is None and threshold is not None:
            success = (terminated or truncated) and self._returns[index] >= threshold
            share = min(1.0, self._returns[index] / threshold) if threshold > 0 else 0.0
            self.progress[index] = max(self.progress[index], share)
        if success:
            self.outcome[index], self.progress[index] = Outcome.SUCCESS, 1.0
        elif terminated or truncated:
            self.outcome[index] = Outcome.COLLISION if terminated else Outcome.TIMEOUT

    def _make(self) -> Any:
        package, slash, _ = self._id.partition("/")
        try:
            # An id such as gym_pusht/PushT-v0 is registered by importing the package that it names.
            registered = {spec.namespace for spec in gymnasium.registry.values()}
            if slash and package.isidentifier() and package not in registered:
                importlib.import_module(package)
            return gymnasium.make(self._id, **self._settings)
        except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
            raise MissingExtraError(f"{self.name} needs another package: {error}") from error
        except (gymnasium.error.Error, TypeError, ValueError) as error:
            raise ConfigError(f"Cannot make {self.name}: {error}") from error


def _bounds(space: Any) -> list[tuple[float, float, bool]]:
    """For each number of a flat action: the least, the greatest, and whether it is whole."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [each for part in parts for each in _bounds(part)]
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        low, high = np.asarray(space.start), np.asarray(np.add(space.start, count) - 1)
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        raise ConfigError(f"A chunk holds numbers, so it cannot drive the action space {space}.")
    whole = np.dtype(space.dtype).kind != "f"
    return [(float(a), float(b), whole) for a, b in zip(low.flat, high.flat, strict=True)]


def _action_space(space: Any, kind: str | None) -> ActionSpace:
    low, high, whole = zip(*_bounds(space), strict=True)
    kinds = ["delta" if a < 0 < b else "position" for a, b in zip(low, high, strict=True)]
    kind = kind or (kinds[0] if len(set(kinds)) == 1 else None)
    return ActionSpace(len(low), kind or kinds, np.flatnonzero(whole).tolist(), low, high)


def _action(space: Any, numbers: Any) -> Any:
    """Take from an iterator of numbers the ones that `space` needs."""
    if isinstance(space, spaces.Dict):
        return {key: _action(part, numbers) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_action(part, numbers) for part in space)
    values = np.fromiter(numbers, float, int(np.prod(space.shape))).reshape(space.shape)
    return (values if space.dtype.kind == "f" else np.rint(values)).astype(space.dtype)[()]


def _named(observation: Any) -> dict[str, Any]:
    if isinstance(observation, tuple):
        observation = {f"state{index}": part for index, part in enumerate(observation)}
    elif not isinstance(observation, Mapping):
        array = np.atleast_1d(observation)
        observation = {"image" if array.dtype == np.uint8 and array.ndim == 3 else "state": array}
    return dict(leaves(snapshot(observation)))
