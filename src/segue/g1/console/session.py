"""One simulated robot under its policy, which a person may push, pause and reset."""

import math
import time
from collections import deque
from typing import TYPE_CHECKING

import numpy as np

from segue.g1 import robot
from segue.g1.plant import Plant

if TYPE_CHECKING:
    from segue.g1.controller import Controller

PUSH_TICKS = 25
LYING_TICKS = 75
"""A robot that has fallen is stood up again after this long."""


class Session:
    """One thread calls `tick`. Any other may call `push` and `reset`, and set `paused`.

    Attributes:
        force: (3,) the push that is acting, in the world frame.
        policy_s: The policy's time in each of the last ticks, and `physics_s` likewise.
    """

    def __init__(self, controller: "Controller", plant: Plant) -> None:
        self.controller, self.plant = controller, plant
        self.paused = False
        self.ticks = self.falls = 0
        self.force = np.zeros(3)
        self.policy_s: deque[float] = deque(maxlen=5 * robot.HZ)
        self.physics_s: deque[float] = deque(maxlen=5 * robot.HZ)
        self._began_s: deque[float] = deque(maxlen=2 * robot.HZ)
        self._push, self._push_until = np.zeros(3), 0
        self._lying, self.resetting = 0, True
        plant.set_gains(controller.kp, controller.kd)

    @property
    def heading(self) -> float:
        return float(robot.heading(self.plant.qpos[0, 3:7]))

    @property
    def hz(self) -> float:
        """Ticks per second of wall time, lately."""
        began_s = self._began_s
        return (len(began_s) - 1) / (began_s[-1] - began_s[0]) if len(began_s) > 1 else 0.0

    def push(self, newtons: float, direction: float) -> None:
        """For half a second, towards `direction`: an angle from the robot's heading."""
        angle = self.heading + direction
        self._push = newtons * np.array([math.cos(angle), math.sin(angle), 0])
        self._push_until = self.ticks + PUSH_TICKS

    def reset(self) -> None:
        self.resetting = True

    def tick(self) -> None:
        plant = self.plant
        if self.resetting or self._lying > LYING_TICKS:
            plant.reset()
            self.controller.reset()
            self.force = np.zeros(3)
            self._lying, self._push_until, self.resetting = 0, 0, False
        if self.paused:
            self._began_s.clear()
            return
        state = plant.states()[0]
        self._began_s.append(began_s := time.perf_counter())
        target = state.q if self._lying else self.controller.step(state)
        acted_s = time.perf_counter()
        self.force = self._push * (self.ticks < self._push_until)
        plant.step(target, self.force)
        self.physics_s.append(time.perf_counter() - acted_s)
        self.ticks += 1
        if self._lying or plant.fallen[0]:
            self.falls += not self._lying
            self._lying += 1
        else:
            self.policy_s.append(acted_s - began_s)
