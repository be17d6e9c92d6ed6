"""A MuJoCo G1 behind the robot's own topics."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from segue.core.errors import FormatError
from segue.g1 import robot
from segue.g1.mjcf import TIMESTEP
from segue.g1.onboard.bus import Bus
from segue.g1.onboard.layout import COMMAND, ODOMETRY, STATE, Layout
from segue.g1.onboard.link import MODE_MACHINE, MODE_PR
from segue.g1.onboard.safety import DAMPING, SETTLE_TICKS
from segue.g1.plant import Plant

HOIST_S = 3.0
"""A robot that has gone limp is hung up again after this long."""
MOST_STEPS = 20
"""The physics steps by which one late turn catches up. Any more time than that is lost."""
_LEAST_KP = 1e-4


class Simulator:
    """Hangs from a gantry, which lets go once the policy runs.

    A command does not name its sender's state. Ready ends by holding one pose, so the policy is
    known by the first stiff target that differs from a held one.

    Attributes:
        message: The state that is being published. `wireless_remote` is left to the caller.
        push: (3,) a force on the pelvis.
    """

    def __init__(self, bus: Bus, plant: Plant, seed: int = 0) -> None:
        self.plant, self.push = plant, np.zeros(3)
        self.commands, self.states = bus.reader(COMMAND, depth=64), bus.writer(STATE)
        self._odometry = bus.writer(ODOMETRY[0])
        self.message, self._command, self._pose = (
            Layout(STATE),
            Layout(COMMAND),
            Layout(ODOMETRY[0]),
        )
        self.message.fields["mode_machine"], self.message.fields["mode_pr"] = MODE_MACHINE, MODE_PR
        self._rng = np.random.default_rng(seed)
        self._target = np.zeros(robot.DOF)
        self.steps = self.free_steps = self.falls = self.obeyed = self.ignored = 0
        self._held = self._limp_steps = 0
        self._stiff = self._down = False
        plant.set_gains(0, DAMPING)
        plant.gantry = True

    def step(self, steps: int = 1) -> None:
        """Obey the commands that have come, advance by physics steps, and publish the state."""
        for payload in self.commands.take():
            self._obey(payload)
        plant = self.plant
        for _ in range(steps):  # one by one, since the harness is a stiff spring
            plant.step(self._target, self.push, substeps=1)
        self.steps += steps
        if not plant.gantry:
            self._watch(steps)
        self.publish()

    def publish(self) -> None:
        plant, fields = self.plant, self.message.fields
        motors, imu = fields["motor_state"][: robot.DOF], fields["imu_state"]
        q, dq, quat, gyro = (each[0] for each in plant.measure(self._rng))
        motors["q"], motors["dq"], motors["tau_est"] = q, dq, plant.torque[0]
        imu["quaternion"], imu["gyroscope"] = quat, gyro
        imu["rpy"] = (*robot.roll_pitch(robot.gravity(quat)), robot.heading(quat))
        fields["tick"] = round(self.steps * TIMESTEP * 1e3) % 2**32
        pose = self._pose.fields
        pose["position"], pose["velocity"] = plant.qpos[0, :3], plant.qvel[0, :3]
        self._odometry.write(self._pose.pack())
        self.states.write(self.message.pack())

    def run(self) -> Iterator[float]:
        """Keep up with the wall clock, yielding the simulated time after each state."""
        reached_s = time.monotonic()
        while True:
            time.sleep(max(reached_s + TIMESTEP - time.monotonic(), 0))
            behind = max(int((time.monotonic() - reached_s) / TIMESTEP), 1)
            self.step(min(behind, MOST_STEPS))
            reached_s += behind * TIMESTEP
            yield self.steps * TIMESTEP

    def stats(self) -> dict[str, Any]:
        return {
            "simulated_s": self.steps * TIMESTEP,
            "off_the_gantry_s": self.free_steps * TIMESTEP,
            "falls_while_driven": self.falls,
            "commands": self.obeyed,
            "ignored_commands": self.ignored,
        }

    def _obey(self, payload: bytes) -> None:
        fields, own = self._command.fields, self.message.fields
        motors = fields["motor_cmd"][: robot.DOF]
        try:
            self._command.unpack(payload)
        except FormatError:
            self.ignored += 1
            return
        numbers = np.array([motors[name] for name in ("q", "dq", "tau", "kp", "kd")], float)
        if (
            fields["mode_machine"] != own["mode_machine"]
            or fields["mode_pr"] != MODE_PR
            or not np.isfinite(numbers).all()
        ):
            self.ignored += 1
            return
        q, dq, tau, kp, kd = numbers * (motors["mode"] == 1)
        self._stiff, kp = bool(kp.any()), np.maximum(kp, _LEAST_KP)
        target = q + (kd * dq + tau) / kp  # the plant's motors take only a position
        if self._stiff and np.array_equal(target, self._target):
            self._held += 1
        else:
            self.plant.gantry &= not (self._stiff and self._held >= SETTLE_TICKS // 2)
            self._held = 0
        self._target = target
        self.plant.set_gains(kp, kd)
        self.obeyed += 1

    def _watch(self, steps: int) -> None:
        plant = self.plant
        self.free_steps += steps
        self._limp_steps = 0 if self._stiff else self._limp_steps + steps
        if self._stiff and not self._down:
            self._down = bool(plant.fallen[0] or robot.tilt(plant.qpos[0, 3:7]) > 1)
            self.falls += self._down
        if self._limp_steps * TIMESTEP >= HOIST_S:
            plant.reset()
            plant.gantry, self._down, self._limp_steps = True, False, 0
