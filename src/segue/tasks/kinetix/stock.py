"""Kinetix's own engine, unchanged."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import needs_extra
from segue.tasks.kinetix import level_file
from segue.tasks.kinetix.level import CONTROLS, Level

BLOCK = 16
"""Episodes step in blocks of this many, so one compilation serves any number that still run."""


@cache
def _jax() -> Any:
    """JAX on one CPU thread. More threads make this engine slower, and workers fill the cores."""
    os.environ.setdefault("PJRT_NPROC", "1")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "false")
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # Kinetix imports wandb
    with needs_extra("kinetix"):
        import jax
    return jax


@cache
def _start(name: str) -> tuple[Any, Callable[..., Any]]:
    """A level's first state, as Kinetix reads it, and the step of a block of such states."""
    jax = _jax()
    logging.getLogger("absl").setLevel(logging.ERROR)  # a profiler that Kinetix imports complains
    with needs_extra("kinetix"):
        from kinetix.util.saving import load_from_json_file
    state, static, params = load_from_json_file(str(level_file(name).resolve()))
    state = jax.tree.map(lambda leaf: np.asarray(jax.numpy.asarray(leaf)), state)
    return state, _stepper(static, params.replace(dense_reward_scale=0.0))


@cache
def _stepper(static: Any, params: Any) -> Callable[..., Any]:
    from kinetix.environment import ActionType, ObservationType, make_kinetix_env

    jax = _jax()
    kinds = ActionType.CONTINUOUS, ObservationType.SYMBOLIC_FLAT
    env = make_kinetix_env(*kinds, None, params, static, auto_reset=False)

    def step(state: Any, action: Any) -> Any:
        _, state, reward, _, _ = env.step_env(jax.random.key(0), state, action, params)
        return state, reward

    return jax.jit(jax.vmap(step))


class StockEngine:
    def __init__(self, level: Level) -> None:
        with needs_extra("kinetix"):  # the import is slow, and may be hours of training away
            distribution("kinetix-env")
        self._level = level

    def reset(self, seeds: Sequence[int]) -> None:
        self.worlds = self._level.start(count := len(seeds))
        start, self._step = _start(self._level.name)
        self.states = _jax().tree.map(lambda leaf: np.repeat(leaf[None], count, 0), start)

    def step(self, rows: NDArray[np.intp], actions: NDArray[Any]) -> NDArray[np.int8]:
        controls = np.zeros((len(self.worlds), CONTROLS), np.float32)
        controls[rows[:, None], self._level.controls] = actions
        verdicts = np.zeros(len(self.worlds), np.int8)
        leaves, tree = _jax().tree.flatten(self.states)
        for first in range(0, len(rows), BLOCK):
            block = np.resize(rows[first : first + BLOCK], BLOCK)
            before = tree.unflatten([leaf[block] for leaf in leaves])
            after, verdicts[block] = self._step(before, controls[block])
            for leaf, new in zip(leaves, tree.flatten_up_to(after), strict=True):
                leaf[block] = new

        def both(name: str) -> NDArray[Any]:
            parts = self.states.polygon, self.states.circle
            return np.concatenate([getattr(part, name) for part in parts], 1)

        self.worlds["place"], self.worlds["angle"] = both("position") @ (1, 1j), both("rotation")
        self.worlds["velocity"] = both("velocity") @ (1, 1j)
        self.worlds["spin"] = both("angular_velocity")
        return verdicts[rows]
