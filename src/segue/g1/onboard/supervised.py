"""A controller behind the safety states."""

from typing import TYPE_CHECKING, Any

import numpy as np

from segue.core.errors import ObservationError, PolicyError
from segue.g1 import robot
from segue.g1.command import Command
from segue.g1.onboard.safety import DAMPING, Fault, Limits, Stage, Supervisor

if TYPE_CHECKING:
    from segue.g1.controller import Controller


class Driver:
    """Gives the command that the supervisor's stage calls for."""

    def __init__(self, controller: "Controller", limits: Limits) -> None:
        self.controller, self.supervisor = controller, Supervisor(limits)
        self._ramp_from = controller.default_pose

    def target(self, state: robot.State, delay_s: float = 0.0) -> np.ndarray | None:
        """(29,) PD targets, or None for damping. Call it after `supervisor.advance`."""
        supervisor, controller = self.supervisor, self.controller
        if supervisor.stage is Stage.PASSIVE:
            return None
        if supervisor.stage is Stage.READY:
            if not supervisor.ticks:
                self._ramp_from = state.q.clip(robot.JOINT_LOW, robot.JOINT_HIGH)
            return self._ramp_from + supervisor.ramp * (controller.default_pose - self._ramp_from)
        try:
            target = controller.step(state, delay_s)
            if not np.isfinite(target.sum()):
                raise PolicyError("The policy's output is not finite.")
        except (ObservationError, PolicyError) as error:
            supervisor.trip(Fault("policy", str(error)))
            return None
        return np.minimum(np.maximum(target, robot.TARGET_LOW), robot.TARGET_HIGH)


class Supervised:
    """Stands in for a `Controller` in a simulation, under the checks that `deploy` makes.

    `reset` leads straight to Running. A `State` has no torques, so they are taken from the motors'
    own law, τ = kp·(target − q) − kd·dq, within what a motor can give.
    """

    def __init__(self, controller: "Controller", limits: Limits | None = None) -> None:
        self._controller, self._driver = controller, Driver(controller, limits or Limits())
        self.supervisor = self._driver.supervisor
        self.reset()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._controller, name)

    @property
    def command(self) -> Command:
        return self._controller.command

    @command.setter
    def command(self, command: Command) -> None:
        self._controller.command = command

    @property
    def fault(self) -> Fault | None:
        """Why the robot went to damping, if it did. Only `reset` clears it."""
        return self.supervisor.fault

    def reset(self) -> None:
        self._controller.reset()
        self.supervisor.skip_to_running()
        self._sent: np.ndarray | None = None

    def step(self, state: robot.State, delay_s: float = 0.0) -> np.ndarray:
        """After a fault, the target whose torque is that of damping at this instant."""
        kp, kd = self._controller.kp, self._controller.kd
        sent = state.q if self._sent is None else self._sent
        torque = (kp * (sent - state.q) - kd * state.dq).clip(-robot.EFFORT, robot.EFFORT)
        self.supervisor.advance((state, torque))
        target = self._driver.target(state, delay_s)
        self._sent = state.q + (kd - DAMPING) / kp * state.dq if target is None else target
        return self._sent
