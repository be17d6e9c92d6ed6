"""A controller that needs no bundle: it sways one arm, and fails when told to."""

import threading
from types import SimpleNamespace

import numpy as np

from segue.core.errors import ConfigError
from segue.g1 import robot
from segue.g1.command import Command
from segue.g1.vocabulary import Known

ELBOW = robot.JOINTS.index("left_elbow")


class StandIn:
    kp, kd, default_pose = robot.KP, robot.KD, robot.DEFAULT_POSE
    behaviours = ("stand", "walk", "squat", "emit nan", "raise", "hang")
    description = SimpleNamespace(behaviours=tuple(Known(name, (name,)) for name in behaviours))
    max_delay_s = 0.04

    def __init__(self):
        self._command = Command()
        self.steps = self.resets = 0
        self.delays, self.states = [], []
        self.during_step = lambda: None

    @property
    def command(self):
        return self._command

    @command.setter
    def command(self, command):
        if not self.knows(command.text):
            raise ConfigError(f"{command.text!r} is far from all that the policy knows.")
        self._command = command

    def knows(self, text):
        return text in self.behaviours

    def fork(self):
        return StandIn()

    def reset(self):
        self.resets += 1

    def finish(self):
        pass

    def step(self, state, delay_s=0.0):
        assert 0 <= delay_s <= self.max_delay_s
        self.steps += 1
        self.delays.append(delay_s)
        self.states.append(state)
        self.during_step()
        if self.command.text == "raise":
            raise ZeroDivisionError("a bug in the controller")
        if self.command.text == "hang":
            threading.Event().wait(600)
        target = self.default_pose.copy()
        target[ELBOW] += np.nan if self.command.text == "emit nan" else 0.1 * np.sin(self.steps / 9)
        return target
