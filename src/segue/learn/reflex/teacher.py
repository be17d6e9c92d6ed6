"""Labels: what the slow policy would do now, with no delay, while keeping to the same plan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segue.control.guard import Guard
from segue.core.observation import conform
from segue.core.policy import Observation, Policy, Prefix, Request, predict_all
from segue.core.spec import Rows
from segue.reflex.view import Floats, prompt_code
from segue.strategies import BID

RAMP = 4
"""The pull of the plan on a label is zero for this tick, and whole from this row on."""

SAMPLES = 8
"""Of a policy that cannot inpaint, the label is the nearest to the plan of this many answers."""

Lesson = dict[str, Floats]
"""One row per example of the reflex's `inputs`, the `planned` action, `prompt` and `label`."""


@dataclass(frozen=True, eq=False)
class Moment:
    """One tick of one episode.

    Args:
        observation: All that the policy reads, with its history.
        plan: With row 0 for this tick.
        inputs: What the reflex sees.
        episode: Its place in the task's batch, in a rollout.
    """

    observation: Observation
    tick: int
    plan: Rows
    inputs: Floats
    episode: int = 0


@dataclass(frozen=True)
class Teacher:
    """The plan's later rows choose the route. This tick's action is left to the observation."""

    policy: Policy
    pull: float

    def lesson(self, moments: Sequence[Moment], generator: np.random.Generator) -> Lesson:
        """A moment whose label is not finite, or has diverged, is left out."""
        space = self.policy.spec.actions
        labels = self.label(moments, generator.integers(2**32, size=len(moments)).tolist())
        streams = {
            "inputs": np.array([moment.inputs for moment in moments]),
            "planned": np.array([moment.plan[0] for moment in moments]),
            "prompt": np.array([prompt_code(each.observation) for each in moments]),
            "label": np.clip(labels, space.lower, space.upper),
        }
        usable = Guard(self.policy.spec).usable(labels[:, None])
        return {name: stream[usable].astype(np.float32) for name, stream in streams.items()}

    def label(self, moments: Sequence[Moment], seeds: Sequence[int]) -> NDArray[np.float64]:
        spec = self.policy.spec
        requests = [
            Request(conform(moment.observation, spec), moment.tick, seed, self._prefix(moment.plan))
            for moment, seed in zip(moments, seeds, strict=True)
        ]
        if spec.inpaints:
            return predict_all(self.policy, requests)[:, 0]
        nearest = BID(samples=SAMPLES)  # one by one, since the plans differ in length
        return np.array([nearest.predict(self.policy, [request])[0, 0] for request in requests])

    def _prefix(self, plan: Rows) -> Prefix | None:
        if not self.pull:
            return None
        if not self.policy.spec.inpaints:  # choosing a sample cannot drag its first row
            return Prefix(plan, np.ones(len(plan)), delay=0)
        weights = self.pull * np.minimum(np.arange(len(plan)) / RAMP, 1)
        # A policy that was trained on clean prefixes reads the weights only past its own delays.
        pinned = getattr(self.policy, "max_delay", None) or 0
        return Prefix(plan, weights, pinned and pinned + 1)


def join(lessons: Sequence[Lesson]) -> Lesson:
    """An empty dict, if there is no example."""
    full = [lesson for lesson in lessons if len(lesson.get("label", ()))]
    return {name: np.concatenate([each[name] for each in full]) for name in full[0]} if full else {}
