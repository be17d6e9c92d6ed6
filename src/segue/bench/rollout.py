"""Playing a task's episodes through the executor."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.control.clocks import PATIENT_S
from segue.control.executor import Executor
from segue.control.loop import drive
from segue.core.errors import ConfigError
from segue.core.observation import episode
from segue.core.policy import Observation, Policy, name_of
from segue.core.spec import Rows
from segue.core.task import Outcome, Task
from segue.strategies import Strategy, Sync
from segue.strategies.sync import never_blocking


@dataclass(frozen=True)
class Episodes:
    """One entry per episode, and the `stats()` of each executor that ran them."""

    outcome: NDArray[np.int8]
    progress: NDArray[np.float64]
    steps: NDArray[np.int64]
    holds: NDArray[np.int64]
    seconds: NDArray[np.float64]
    change: NDArray[np.float64]
    """The mean L2 change between consecutive commands, over the continuous dimensions."""
    throughput: NDArray[np.float64]
    """Progress per minute. An episode that fails is charged at least the whole time limit."""
    stats: list[dict[str, Any]]

    @staticmethod
    def of(task: Task, hz: float, stats: dict[str, Any], **figures: Any) -> "Episodes":
        """As the task now stands, with each episode's steps, holds, seconds and change."""
        columns = {name: np.atleast_1d(figure) for name, figure in figures.items()}
        outcome, progress, seconds = task.outcome.copy(), task.progress.copy(), columns["seconds"]
        limit_s = np.where(outcome == Outcome.SUCCESS, 0, task.max_steps / hz)
        throughput = 60 * progress / np.maximum(seconds, limit_s)
        return Episodes(outcome, progress, **columns, throughput=throughput, stats=[stats])

    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: column for name, column in vars(self).items() if name != "stats"}

    @staticmethod
    def join(parts: Sequence["Episodes"]) -> "Episodes":
        names = parts[0].columns()
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return Episodes(**arrays, stats=[stats for part in parts for stats in part.stats])


def check_fit(task: Task, policy: Policy) -> None:
    ours, theirs = policy.spec.actions, task.actions
    same_actions = ours.dim == theirs.dim and (ours.is_position == theirs.is_position).all()
    if not (same_actions and math.isclose(policy.spec.hz, task.hz)):
        raise ConfigError(
            f"The task {task.name!r} takes {theirs.dim} {theirs.kind} actions at {task.hz:g} Hz, "
            f"but {name_of(policy)!r} gives {ours.dim} {ours.kind} at {policy.spec.hz:g} Hz."
        )


def play_batch(
    task: Task, policy: Policy, strategy: Strategy, delay: int, seeds: Sequence[int]
) -> Episodes:
    """All episodes in lockstep, on the virtual clock."""
    strategy, arm = never_blocking(strategy), ~task.actions.is_discrete
    actions, live, held = [], [], []
    left = len(seeds)
    with Executor(
        policy, strategy, simulate_delay=delay, seed=seeds, timeout=PATIENT_S
    ) as executor:
        observation = task.reset(seeds)
        while count := np.count_nonzero(running := task.outcome == Outcome.RUNNING.value):
            if count < left:
                left = int(count)
                executor.retire(~running)
            actions.append(action := executor.step(observation))
            live.append(running)
            held.append(executor.holding)
            observation = task.step(action)
    alive = np.array(live, bool).reshape(-1, len(seeds))
    steps, holds = alive.sum(axis=0), alive[held].sum(axis=0)
    moves = np.diff(np.reshape(actions, (*alive.shape, len(arm))), axis=0)
    change = (np.sqrt(np.einsum("ted,ted,d->te", moves, moves, arm)) * alive[1:]).sum(
        axis=0
    ) / np.maximum(steps - 1, 1)
    figures = {"steps": steps, "holds": holds, "seconds": steps / task.hz, "change": change}
    return Episodes.of(task, task.hz, executor.stats(), **figures)


def first_commands(task: Task, policy: Policy, seed: int) -> Rows:
    """The policy's first chunk for an episode, as it would be sent."""
    observation = task.reset([seed])
    with Executor(policy, Sync(block=False), simulate_delay=0, seed=[seed]) as executor:
        return np.array([executor.step(observation) for _ in range(policy.spec.horizon)])


class TaskRobot:
    """One episode of a task in a robot's place. Its scenes and outcome go to the trace."""

    simulated = True

    def __init__(self, task: Task, seed: int, executor: Executor) -> None:
        self._task, self._executor = task, executor
        self._observation = task.reset([seed])
        self._result: Episodes | None = None
        self._draw()

    @property
    def done(self) -> bool:
        return self._result is not None

    def observe(self) -> Observation:
        return episode(self._observation, 0)

    def send(self, action: Rows) -> None:
        if self.done:
            return
        self._observation = self._task.step(action[None])
        self._draw()
        if (outcome := Outcome(self._task.outcome[0])) != Outcome.RUNNING:
            self._executor.annotate("outcome", outcome.name.lower())
            self._result = self.result()

    def result(self) -> Episodes:
        """The episode up to its end, without the braking that follows it."""
        if self._result is not None:
            return self._result
        stats, hz = self._executor.stats(), self._executor.spec.hz
        return Episodes.of(
            self._task,
            hz,
            stats,
            steps=stats["steps"],
            holds=stats["hold_steps"],
            seconds=stats["rollout_wall_time_s"] + 1 / hz,
            change=stats["arm_action_changes"]["mean"],
        )

    def _draw(self) -> None:
        if self._executor.recording:
            self._executor.annotate(self._task.scene())


def record_episode(
    task: Task,
    policy: Policy,
    strategy: Strategy,
    seed: int,
    path: str | os.PathLike[str] | None,
    delay: int | None = None,
) -> Episodes:
    """One episode, traced to `path`: on the virtual clock with a `delay`, else in real time."""
    if delay is None:
        with Executor(policy, strategy, seed=seed, record=path, timeout=60) as executor:
            drive(executor, robot := TaskRobot(task, seed, executor))
        return robot.result()
    strategy = never_blocking(strategy)
    with Executor(
        policy, strategy, simulate_delay=delay, seed=seed, record=path, timeout=PATIENT_S
    ) as executor:
        robot = TaskRobot(task, seed, executor)
        while not robot.done:
            robot.send(executor.step(robot.observe()))
    return robot.result()
