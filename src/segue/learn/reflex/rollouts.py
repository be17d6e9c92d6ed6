"""Examples from a task's episodes, played through the executor."""

import dataclasses
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from segue.control.clocks import PATIENT_S
from segue.control.executor import Executor
from segue.control.senses import Senses
from segue.core.observation import episode
from segue.core.task import Outcome, Task
from segue.learn.reflex.teacher import Lesson, Moment, Teacher, join
from segue.reflex import Reflex, View
from segue.reflex.view import Floats
from segue.strategies import Strategy
from segue.strategies.sync import never_blocking


def roll_out(
    task: Task,
    teacher: Teacher,
    view: View,
    strategy: Strategy,
    reflex: Reflex | None,
    delay: int,
    seeds: Sequence[int],
    stride: int,
) -> Lesson:
    """Play with `reflex`, if there is one yet, and label the ticks that it would correct."""
    policy, batch = _Carrying(teacher.policy, reflex), (len(seeds),)
    strategy = dataclasses.replace(never_blocking(strategy), reflex=reflex is not None)
    senses, generator = Senses(policy.spec, batch, PATIENT_S), np.random.default_rng(seeds)
    sensed: deque[Floats] = deque(maxlen=view.memory)
    lessons, tick = [], 0
    with Executor(policy, strategy, simulate_delay=delay, seed=seeds, timeout=PATIENT_S) as run:
        observation = task.reset(seeds)
        while (running := task.outcome == Outcome.RUNNING).any():
            run.retire(~running)
            action = run.step(observation)
            senses.see(observation)
            sensed.extend([view.sense(observation, batch)] * (1 if sensed else view.memory))
            plan, age = run.plan or (action, 0)
            drawn = generator.integers(stride, size=batch) == 0
            if age and (chosen := np.flatnonzero(running & drawn).tolist()):
                seen, inputs = senses.capture(observation, None), view.inputs(sensed, plan, age)
                moments = [Moment(episode(seen, i), tick, plan[i], inputs[i], i) for i in chosen]
                lessons.append(teacher.lesson(moments, generator))
            observation, tick = task.step(action), tick + 1
    return join(lessons)


class _Carrying:
    """`policy` with another reflex. The policy itself is left as it was."""

    def __init__(self, policy: Any, reflex: Reflex | None) -> None:
        self._policy, self.reflex = policy, reflex

    def __getattr__(self, name: str) -> Any:
        return getattr(self._policy, name)
