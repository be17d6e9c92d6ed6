"""The teachers behind the `Controller` interface, so that the same protocols score them."""

from pathlib import Path

import numpy as np

from segue.g1 import goals, robot
from segue.g1.behaviours import BEHAVIOURS
from segue.g1.command import Command
from segue.g1.teachers import gait
from segue.g1.teachers.public import Falcon, UnitreeVelocity
from segue.g1.teachers.team import Syllabus, Team

_LABELS = {
    wording: label
    for label, behaviour in enumerate(BEHAVIOURS)
    for wording in (*behaviour.wordings, *behaviour.held_out)
}


class StandIn:
    """Knows every wording of the catalogue, and is told velocities and heights directly."""

    kp, kd, default_pose = robot.KP, robot.KD, robot.DEFAULT_POSE

    def __init__(self) -> None:
        self.command = Command()
        self.reset()

    def reset(self) -> None:
        self._sent: np.ndarray | None = None
        self._label, self._tick, self._arrived = -1, 0, False

    def step(self, state: robot.State, delay_s: float = 0.0) -> np.ndarray:
        label = _LABELS[self.command.text]
        self._label, self._tick = label, self._tick + 1 if label == self._label else 0
        behaviour = BEHAVIOURS[label]
        if behaviour.clip and self._tick >= behaviour.ticks:
            label = _LABELS["stand"]
        goal = np.array([behaviour.goal or goals.goal()])
        if self.command.velocity is not None:
            goal[0, goals.VELOCITY] = self.command.velocity
        if self.command.destination is not None:
            goal[0, goals.VELOCITY] = self._towards(state, np.array(self.command.destination))
        if self.command.height is not None:
            goal[0, goals.HEIGHT] = self.command.height
        sent = state.q if self._sent is None else self._sent
        seen = robot.observation(state.q, state.dq, state.quat, state.gyro, sent)[None]
        target = self._act(seen, np.array([self._sent is None]), label, goals.feasible(goal))[0]
        self._sent = target
        return target

    def _towards(self, state: robot.State, destination: np.ndarray) -> np.ndarray:
        error = robot.to_heading_frame(destination - state.position, robot.heading(state.quat))
        distance = np.linalg.norm(error)
        self._arrived = bool(distance < (0.3 if self._arrived else 0.05))
        turn = 2 * np.arctan2(error[1], error[0]) * (distance > 0.4)
        velocity = np.clip([*(1.5 * error), turn], [-0.3, -0.3, -1], [0.8, 0.3, 1])
        return velocity * (not self._arrived)

    def _act(self, seen: np.ndarray, fresh: np.ndarray, label: int, goal: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Teachers(StandIn):
    """What the policy learns from: the tuned gait teacher, and TWIST2 for clips."""

    def __init__(self, path: str | Path | None = None) -> None:
        super().__init__()
        self._team = Team(1, Syllabus.build(gait.load(path)))

    def _act(self, seen: np.ndarray, fresh: np.ndarray, label: int, goal: np.ndarray) -> np.ndarray:
        return self._team.act(seen, fresh, np.array([label]), np.array([self._tick]), goal)


class PublicFalcon(StandIn):
    """FALCON as published. It stands through a clip."""

    def __init__(self) -> None:
        super().__init__()
        self._falcon = Falcon(1)

    def _act(self, seen: np.ndarray, fresh: np.ndarray, label: int, goal: np.ndarray) -> np.ndarray:
        return self._falcon.act(seen, Falcon.command(goal, seen, goal[:, goals.HEIGHT]), fresh)


class PublicUnitree(StandIn):
    """Unitree's policy as published. It follows velocities and nothing else."""

    def __init__(self) -> None:
        super().__init__()
        self._unitree = UnitreeVelocity(1)

    def _act(self, seen: np.ndarray, fresh: np.ndarray, label: int, goal: np.ndarray) -> np.ndarray:
        return self._unitree.act(seen, goal[:, goals.VELOCITY], fresh)


STAND_INS = {"teachers": Teachers, "falcon": PublicFalcon, "unitree": PublicUnitree}
