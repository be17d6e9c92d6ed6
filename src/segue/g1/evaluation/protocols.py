"""The trials of each protocol. `share` shortens a protocol; 1 is its full size."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle

import numpy as np

from segue.g1 import goals, robot
from segue.g1.behaviours import BEHAVIOURS
from segue.g1.command import RANGES, Command
from segue.g1.evaluation.classifier import WINDOW
from segue.g1.evaluation.trials import Trial

Rng = np.random.Generator

FORCES = (100, 200, 300, 400, 500)
TEXT_TICK = 50  # when the wording under test is given
SWITCH_TICK = 125  # of a transition
TRANSITIONS = (("stand", "walk"), ("walk", "jog"), ("stand", "squat"), ("squat", "stand"))
_LOCOMOTION = [behaviour.name for behaviour in BEHAVIOURS if behaviour.plain]


def _count(full: int, share: float) -> int:
    return math.ceil(full * share)


def _seed(rng: Rng) -> int:
    return int(rng.integers(2**63))


def _pushes(text: str, rng: Rng, share: float) -> list[Trial]:
    """Each force from the same evenly spaced directions, at the same ticks."""
    count = _count(20, share)
    angles = 2 * np.pi * np.arange(count) / count
    draws = [(angle, int(rng.integers(90, 111)), _seed(rng)) for angle in angles]
    return [
        Trial(seed, 650, {0: Command(text)}, (f * np.cos(a), f * np.sin(a)), tick, heading=0)
        for f in FORCES
        for a, tick, seed in draws
    ]


def walking_pushes(rng: Rng, share: float) -> list[Trial]:
    return _pushes("walk", rng, share)


def standing_pushes(rng: Rng, share: float) -> list[Trial]:
    return _pushes("stand", rng, share)


def destinations(rng: Rng, share: float) -> list[Trial]:
    """Points 2 to 5 m away, all round, with 15 s for each."""
    count, trials = _count(45, share), []
    for index, text in zip(range(count), cycle(("walk", "jog", "stand"))):
        bearing, distance = 2 * np.pi * (index + rng.random()) / count, rng.uniform(2, 5)
        point = (distance * np.cos(bearing), distance * np.sin(bearing))
        trials.append(Trial(_seed(rng), 750, {0: Command(text, destination=point)}, heading=0))
    return trials


def text(rng: Rng, share: float) -> list[Trial]:
    """Each held-out wording, from a stand or a walk, and then back to standing."""
    trials = []
    for label, behaviour in enumerate(BEHAVIOURS):
        wordings = rng.permutation(behaviour.held_out)[: _count(len(behaviour.held_out), share)]
        for wording, before in zip(wordings.tolist(), cycle(("stand", "walk"))):
            commands = {0: Command(before), TEXT_TICK: Command(wording), 300: Command("stand")}
            trials.append(Trial(_seed(rng), 360, commands, label=label))
    return trials


def classifier_lessons(rng: Rng, share: float) -> list[Trial]:
    """Teacher runs to fit the classifier on: other seeds, and mildly varied dynamics."""
    return [
        Trial(
            _seed(rng),
            TEXT_TICK + WINDOW,
            {0: Command(before), TEXT_TICK: Command(behaviour.name)},
            friction=rng.uniform(0.7, 1.2),
            mass=rng.uniform(0.9, 1.1),
            noisy=True,
            label=label,
        )
        for label, behaviour in enumerate(BEHAVIOURS)
        for before in ("stand", "walk") * _count(3, share)
    ]


def transitions(rng: Rng, share: float) -> list[Trial]:
    return [
        Trial(_seed(rng), 325, {0: Command(first), SWITCH_TICK + int(wait): Command(second)})
        for first, second in TRANSITIONS
        for wait in rng.integers(25, size=_count(25, share))  # any phase of the stride
    ]


def _draw_velocity(rng: Rng) -> tuple[float, ...]:
    return tuple(rng.uniform(*RANGES[axis]) for axis in ("vx", "vy", "wz"))


def velocity(rng: Rng, share: float) -> list[Trial]:
    """Commands from the whole range that `Command` admits, under each locomotion text."""
    return [
        Trial(_seed(rng), 300, {0: Command(name, velocity=_draw_velocity(rng))})
        for _, name in zip(range(_count(48, share)), cycle(_LOCOMOTION))
    ]


def height(rng: Rng, share: float) -> list[Trial]:
    heights = rng.uniform(goals.HEIGHT_LOW, goals.HEIGHT_HIGH, _count(10, share))
    return [Trial(_seed(rng), 200, {0: Command("stand", height=wanted)}) for wanted in heights]


def robustness(rng: Rng, share: float) -> list[Trial]:
    """Four commands in a row, of any behaviour or velocity, on a plant that is off nominal."""

    def command() -> Command:
        if rng.random() < 0.25:
            return Command("walk", velocity=_draw_velocity(rng))
        return Command(BEHAVIOURS[rng.integers(len(BEHAVIOURS))].name)

    base = Trial(0, 650, {}, delay_s=robot.DT, noisy=True)
    return [
        replace(
            base,
            seed=_seed(rng),
            commands={tick: command() for tick in (25, 180, 335, 490)},
            friction=rng.uniform(0.5, 1.2),
            mass=rng.uniform(0.9, 1.1),
        )
        for _ in range(_count(100, share))
    ]


PROTOCOLS: dict[str, Callable[[Rng, float], list[Trial]]] = {
    "pushes": walking_pushes,
    "standing-pushes": standing_pushes,
    "destinations": destinations,
    "text": text,
    "transitions": transitions,
    "velocity": velocity,
    "height": height,
    "robustness": robustness,
}
