"""From a command, the clock and the robot's position to the network's condition and goals."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from segue.core.errors import ConfigError, ObservationError
from segue.g1 import goals, robot, steering
from segue.g1.behaviours import BEHAVIOURS
from segue.g1.command import Command
from segue.g1.packed import Description
from segue.g1.text import Interpreter
from segue.g1.vocabulary import Vocabulary

SPEEDS = {each.name: each.goal[:3] for each in BEHAVIOURS if each.goal}


@dataclass(frozen=True)
class Order:
    """A command whose text has been understood, as behaviours' numbers."""

    command: Command
    label: int
    blend_label: int

    @classmethod
    def of(cls, command: Command, policy: Description, interpreter: Interpreter) -> "Order":
        if not isinstance(command, Command):
            raise ConfigError(f"A command must be a g1.Command, not {command!r}.")
        label = interpreter.match(command.text)
        other = label if command.blend_text is None else interpreter.match(command.blend_text)
        posture = (
            command.height,
            command.vertical_velocity,
            command.left_wrist,
            command.right_wrist,
        )
        posed = any(each is not None for each in posture)
        if (
            posed or command.velocity or command.destination
        ) and not policy.architecture.state_slots:
            raise ConfigError("This policy predicts no states, so only text can steer it.")
        for behaviour in (policy.behaviours[label], policy.behaviours[other]):
            if posed and not behaviour.steerable:
                raise ConfigError(
                    f"{behaviour.name!r} plays a clip, whose height and wrists cannot be steered."
                )
        if command.blend in (0, 1):
            label = other = other if command.blend else label
        return cls(command, label, other)


class Pilot:
    """Keeps a clip's clock, and whether the destination has been reached.

    A clip plays once and hands over to "stand". It never plays under a velocity, not even zero.
    With a destination, it begins on arrival, and the robot stays wherever it ends.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.label, self.arrived = vocabulary.stand, False
        self._order: Order | None = None
        self._ticks: dict[int, int] = {}

    def advance(self, order: Order, state: robot.State) -> dict[str, np.ndarray]:
        """This tick's `mixture`, `goal` and `gain`."""
        command = order.command
        if self._order is None or command.destination != self._order.command.destination:
            self.arrived = False
        self._order = order
        velocity = self._velocity(order, state)
        self._ticks = {
            label: 0 if velocity else self._ticks.get(label, -1) + 1
            for label in (order.label, order.blend_label)
        }
        ticks = self._ticks[order.label], self._ticks[order.blend_label]
        self.label, inputs = condition(self.vocabulary, order, velocity, ticks)
        return inputs

    def _velocity(self, order: Order, state: robot.State) -> tuple[float, ...] | None:
        command = order.command
        if command.destination is None:
            return tuple(command.velocity) if command.velocity and any(command.velocity) else None
        if state.position is None:
            raise ObservationError("A destination needs odometry, but State.position is None.")
        ahead, left = robot.to_heading_frame(
            command.destination - state.position, robot.heading(state.quat)
        )
        within = steering.REARM_M if self.arrived else steering.ARRIVE_M
        known = self.vocabulary.behaviours
        clip = known[order.label].seconds or known[order.blend_label].seconds
        self.arrived = math.hypot(ahead, left) < within or bool(self.arrived and clip)
        cruise = steering.CRUISE.get(self.vocabulary.names[order.label], steering.WALK_SPEED)
        return None if self.arrived else steering.approach(ahead, left, cruise)


def condition(
    vocabulary: Vocabulary, order: Order, velocity: tuple[float, ...] | None, ticks: tuple[int, int]
) -> tuple[int, dict[str, np.ndarray]]:
    """The behaviour that really runs, and the inputs. `ticks` is the age of each of the texts."""
    command = order.command
    halted = not velocity and (command.velocity or command.destination) is not None
    parts = []
    for label, age in zip((order.label, order.blend_label), ticks, strict=True):
        known = vocabulary.behaviours[label]
        if velocity and not known.steerable:
            label = vocabulary.walk
        elif command.velocity is not None and not known.steerable:
            label = vocabulary.stand
        elif halted and known.steerable:
            label = vocabulary.at_rest[label]
        elif known.seconds and age * robot.DT >= known.seconds:
            label = vocabulary.stand
        parts.append((label, age if vocabulary.behaviours[label].seconds else 0))
    return parts[0][0], _inputs(vocabulary, command, velocity, tuple(parts))


@lru_cache(maxsize=64)
def _inputs(
    vocabulary: Vocabulary,
    command: Command,
    velocity: tuple[float, ...] | None,
    parts: tuple[tuple[int, int], ...],
) -> dict[str, np.ndarray]:
    """Cached, since most ticks repeat the last."""
    labels, ticks = np.array(parts).T
    if command.height is not None or command.vertical_velocity is not None:
        # The policy has learnt to change height on the move only under a steered velocity.
        own, other = (np.array(SPEEDS.get(vocabulary.names[each], (0, 0, 0))) for each in labels)
        if not velocity and (mixed := own + command.blend * (other - own)).any():
            velocity = tuple(mixed)
        if velocity:
            command = replace(command, height=_walking_height(command), vertical_velocity=None)
    goal, gain = steering.goals(command, velocity)
    both = vocabulary.mixture(labels, ticks * robot.DT, steering.steered(gain).repeat(2, 0))
    mixture = both[:1] + np.float32(command.blend) * (both[1:] - both[:1])
    return {"mixture": mixture, "goal": goal, "gain": gain}


def _walking_height(command: Command) -> float | None:
    """Any lower than `LOWEST_WALK` and the robot staggers backward, so a rate becomes a height."""
    if command.height is not None:
        return max(command.height, goals.LOWEST_WALK)
    return goals.LOWEST_WALK if (command.vertical_velocity or 0) < 0 else None
