"""One scripted episode, driven through the `Controller` interface."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from segue.core.errors import ConfigError
from segue.g1 import robot
from segue.g1.command import Command
from segue.g1.plant import START, Plant, root_motion

PUSH_TICKS = 25


class Driver(Protocol):
    """A `Controller`, or a stand-in. If it has a `fault`, a true one counts as a fall."""

    @property
    def command(self) -> Command: ...
    @command.setter
    def command(self, command: Command) -> None: ...
    def reset(self) -> None: ...
    def step(self, state: robot.State) -> np.ndarray: ...


DriverFactory = Callable[[], Driver]
"""It is sent to worker processes."""


@dataclass(frozen=True)
class Trial:
    """The robot starts at rest at the origin. `seed` draws its heading and a small error in pose.

    Args:
        commands: Each by the tick at which it is given.
        push: The world-frame force on the pelvis, for `PUSH_TICKS` from `push_tick`.
        label: The behaviour that is asked for, where one is scored.
    """

    seed: int
    ticks: int
    commands: Mapping[int, Command]
    push: tuple[float, float] = (0, 0)
    push_tick: int = 0
    heading: float | None = None
    friction: float = 1
    mass: float = 1
    delay_s: float = 0
    noisy: bool = False
    label: int = -1


@dataclass(frozen=True)
class Run:
    """What happened, with one row for each tick that the robot stayed up.

    Args:
        root: (ticks, 12), as `root_motion`.
        q: (ticks, 29).
        refused: Whether the driver refused a command, which ends the run.
    """

    trial: Trial
    root: np.ndarray
    q: np.ndarray
    refused: bool = False

    @property
    def survival(self) -> float:
        return len(self.q) / self.trial.ticks

    @property
    def stayed_up(self) -> bool:
        return len(self.q) == self.trial.ticks


def play(factory: DriverFactory, trials: Sequence[Trial]) -> list[Run]:
    driver, plant = factory(), Plant()
    return [_play(driver, plant, trial) for trial in trials]


def _play(driver: Driver, plant: Plant, trial: Trial) -> Run:
    rng = np.random.default_rng(trial.seed)
    heading = rng.uniform(-np.pi, np.pi) if trial.heading is None else trial.heading
    start = START.copy()
    start[[3, 6]] = np.cos(heading / 2), np.sin(heading / 2)
    start[7:] += rng.uniform(-0.02, 0.02, robot.DOF)
    plant.set_dynamics(None, trial.friction, trial.mass, trial.delay_s)
    plant.reset(qpos=start)
    driver.command = Command()
    driver.reset()

    qpos, qvel = np.zeros((trial.ticks, 36)), np.zeros((trial.ticks, 35))
    lasted, refused = 0, False
    for tick in range(trial.ticks):
        if tick in trial.commands:
            try:
                driver.command = trial.commands[tick]
            except ConfigError:
                refused = True
                break
        target = driver.step(plant.states(rng if trial.noisy else None)[0])
        pushed = 0 <= tick - trial.push_tick < PUSH_TICKS
        plant.step(target, (*trial.push, 0) if pushed else 0)
        if plant.fallen[0] or getattr(driver, "fault", None):
            break
        qpos[tick], qvel[tick], lasted = plant.qpos[0], plant.qvel[0], tick + 1
    return Run(trial, root_motion(qpos[:lasted], qvel[:lasted]), qpos[:lasted, 7:], refused)
