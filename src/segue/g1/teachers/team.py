"""All the teachers as one: each robot is driven by the one that knows its behaviour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from segue.g1 import robot
from segue.g1.behaviours import BEHAVIOURS, Behaviour
from segue.g1.teachers import clips, gait
from segue.g1.teachers.public import Twist2


@dataclass(frozen=True)
class Syllabus:
    """All that the teachers know. It can be sent to worker processes.

    Args:
        weights: Of the gait teacher.
        behaviours: A label is an index into these.
        references: For each label that is a clip, its `clips.reference`.
    """

    weights: gait.Weights
    behaviours: Sequence[Behaviour]
    references: Mapping[int, np.ndarray] = field(repr=False)

    @classmethod
    def build(
        cls, weights: gait.Weights, added: Sequence[tuple[Behaviour, np.ndarray]] = ()
    ) -> "Syllabus":
        """The shipped behaviours, then those `added`, each with its clip."""
        shipped = [(one, clips.load(one.clip) if one.clip else None) for one in BEHAVIOURS]
        lessons = [*shipped, *added]
        references = {
            label: clips.reference(clip)[: behaviour.ticks]
            for label, (behaviour, clip) in enumerate(lessons)
            if clip is not None
        }
        return cls(weights, [behaviour for behaviour, _ in lessons], references)


class Team:
    """Every teacher watches every tick, so that any can take over without a reset."""

    def __init__(self, count: int, syllabus: Syllabus) -> None:
        self.syllabus = syllabus
        self.gait, self.tracker = gait.Gait(count, syllabus.weights), Twist2(count)

    def act(
        self,
        observation: np.ndarray,
        fresh: np.ndarray,
        label: np.ndarray,
        tick: np.ndarray,
        goal: np.ndarray,
    ) -> np.ndarray:
        """(count, 29) PD targets. `tick` counts from the start of each robot's behaviour."""
        target = self.gait.act(observation, goal, fresh)
        reference = np.zeros((len(label), Twist2.REFERENCE))
        reference[:, 2], reference[:, 6:] = robot.START_HEIGHT, observation[:, robot.OBS_Q]
        tracking = np.isin(label, list(self.syllabus.references))
        for index in np.flatnonzero(tracking):
            rows = self.syllabus.references[label[index]]
            reference[index] = rows[min(tick[index], len(rows) - 1)]
        target[tracking] = self.tracker.act(observation, reference, fresh, tracking)
        return target.clip(robot.TARGET_LOW, robot.TARGET_HIGH)
