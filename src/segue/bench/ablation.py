"""Reflexes with one thing changed, which show where the gain comes from."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from segue.core.policy import Policy
from segue.core.spec import Rows
from segue.core.task import Task
from segue.learn.reflex.distillation import distil
from segue.learn.reflex.settings import Distilling
from segue.learn.reflex.teacher import Moment, Teacher
from segue.reflex import Reflex, View
from segue.reflex.view import Floats

Advice = Callable[[Sequence[Moment]], Rows]
"""What each expert would do at each moment of the present tick: `(experts, moments, dim)`."""

UNBOUNDED = (1e9,)


@dataclass(frozen=True)
class Unplanned(View):
    """A small policy that drives alone: its output replaces the planned action."""

    def inputs(self, sensed: Sequence[Floats], plan: Rows, age: int) -> Floats:
        return super().inputs(sensed, np.zeros_like(plan), 0)

    def correction(self, output: Rows, planned: Rows) -> Rows:
        return output - planned


@dataclass(frozen=True)
class Stale(View):
    """Sees the observation that the plan was made from, up to `oldest` ticks ago, and no newer."""

    oldest: int

    @property
    def memory(self) -> int:
        return self.history + self.oldest

    def inputs(self, sensed: Sequence[Floats], plan: Rows, age: int) -> Floats:
        first = max(0, self.oldest - age)
        return super().inputs(list(sensed)[first : first + self.history], plan, age)


@dataclass(frozen=True)
class Advised(Teacher):
    """Labels from the expert that is nearest to the policy's own, and so on the plan's route."""

    advice: Advice

    def label(self, moments: Sequence[Moment], seeds: Sequence[int]) -> NDArray[np.float64]:
        offered = self.advice(moments)
        if len(offered) == 1:
            return offered[0]
        distance = np.linalg.norm(offered - super().label(moments, seeds), axis=-1)
        return offered[distance.argmin(axis=0), np.arange(len(moments))]


def advice_of(task: Any) -> Advice | None:
    """From a task whose `advice()` gives `(experts, episodes, dim)` for its present state."""
    if not hasattr(task, "advice"):
        return None
    return lambda moments: task.advice()[:, [moment.episode for moment in moments]]


def kinetix_advice(task: Task, run: Path) -> Advice:
    """The mean actions of the experts that `segue kinetix --out run` learnt this level from."""
    from segue.bench.kinetix.policies import Workshop
    from segue.bench.kinetix.settings import Sizes

    sizes = msgspec.json.decode((run / "sizes.json").read_bytes(), type=Sizes)
    experts = Workshop(run, sizes).good_experts(task.name.partition("/")[2]).values()

    def advice(moments: Sequence[Moment]) -> Rows:
        states = np.array([moment.observation["state"] for moment in moments])
        return np.array([each.command(each.draw(states, np.zeros(1))) for each in experts])

    return advice


def ablations(
    task: Task, policy: Policy, settings: Distilling, work: Path, advice: Advice | None
) -> Iterator[tuple[str, Reflex]]:
    """Each is distilled afresh, with its own rollouts. Without `advice` there is no ceiling."""
    seen = vars(View.of(policy.spec))
    # A bound around the planned action would tell it the plan.
    free = dataclasses.replace(settings, bound=UNBOUNDED)
    variants = {
        "whole": (settings, None, None),
        "no-plan": (free, Unplanned(**seen), None),
        "stale": (settings, Stale(**seen, oldest=policy.spec.horizon), None),
        **({"expert": (settings, None, Advised(policy, settings.pull, advice))} if advice else {}),
    }
    for name, (chosen, view, teacher) in variants.items():
        yield (
            name,
            distil(policy, work / name, task=task, settings=chosen, view=view, teacher=teacher),
        )
