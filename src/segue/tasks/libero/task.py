"""One of LIBERO's tasks, as episodes in lockstep."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import ConfigError
from segue.core.observation import resize, stack
from segue.core.policy import Observation
from segue.core.spec import ActionSpace, Rows
from segue.core.task import Outcome, Scene
from segue.tasks.libero import expert, upstream
from segue.tasks.libero.outline import outline
from segue.tasks.libero.simulator import Poses, Simulator

SUITES = {
    "spatial": (10, 220),
    "object": (10, 280),
    "goal": (10, 300),
    "10": (10, 520),
    "90": (90, 400),
}
"""Each suite's tasks, and the limit on ticks that OpenVLA's and openpi's evaluations use."""
NAMES = [f"{suite}/{number}" for suite, (count, _) in SUITES.items() for number in range(count)]

PUBLISHED = range(10**6, 10**6 + upstream.STATES)
"""The seeds that start from LIBERO's own initial states: the first 50 episodes of `--seed 0`."""
CAMERAS = {"image": "agentview", "wrist_image": "robot0_eye_in_hand"}
RENDER_SIZE = 256
DEMONSTRATION_TICKS = 150
NEAR = 0.05
"""Offsets are also given through tanh(offset / NEAR), which magnifies the last centimetres."""

_simulator = lru_cache(maxsize=10)(Simulator)


@dataclass(frozen=True)
class Layout:
    """How a kind of server wants its cameras and state."""

    family: str
    prefix: str
    image_size: int


def observe(poses: Poses) -> dict[str, NDArray[np.float32]]:
    """`state` is what LIBERO policies usually read. `objects` is known only to a simulator."""
    w, axis = poses.hand_quat[0], poses.hand_quat[1:]
    turn = axis * 2 * np.arccos(np.clip(w, -1, 1)) / max(np.linalg.norm(axis), 1e-12)
    offsets = np.concatenate([poses.item - poses.hand, poses.place - poses.item])
    objects = [offsets, np.tanh(offsets / NEAR), poses.item_up[:2], poses.hand_velocity]
    return {
        "state": np.concatenate([poses.hand, turn, poses.fingers], dtype=np.float32),
        "objects": np.concatenate(objects, dtype=np.float32),
    }


class Libero:
    """A command of 1 moves the hand's target by 5 cm or turns it by 0.5 rad. +1 shuts the gripper.

    Progress is 1 once LIBERO's goal is met, and 0 before.
    """

    hz = 20.0
    actions = ActionSpace(
        7,
        "delta",
        discrete=(6,),
        low=-1,
        high=1,
        names=("x", "y", "z", "roll", "pitch", "yaw", "gripper"),
    )
    episodes_per_shard = 20

    def __init__(self, name: str, layout: Layout | None = None) -> None:
        upstream.check_installation()
        self._suite, number = name.split("/")
        self._number, self._layout = int(number), layout
        self._problem = upstream.problems(f"libero_{self._suite}")[self._number]
        self.name = f"{layout.family if layout else 'libero'}/{name}"
        self.max_steps = SUITES[self._suite][1]

    @property
    def simulator(self) -> Simulator:
        """Built on first use, and shared by every `Libero` of this task in the process."""
        return _simulator(self._problem, self._layout is not None)

    def reset(self, seeds: Sequence[int]) -> Observation:
        self._snapshots, self._seen, self._tick = [], [], 0
        for seed in seeds:
            self._start(int(seed))
            self._snapshots.append(self.simulator.save())
            self._seen.append(self._look())
        self.outcome = np.full(len(seeds), Outcome.RUNNING, np.int8)
        self.progress = np.zeros(len(seeds))
        return stack(self._seen)

    def step(self, actions: Rows) -> Observation:
        simulator = self.simulator
        self._tick += 1
        for index in np.flatnonzero(self.outcome == Outcome.RUNNING):
            simulator.restore(self._snapshots[index])
            if simulator.step(np.asarray(actions[index], float)):
                self.outcome[index], self.progress[index] = Outcome.SUCCESS, 1
            elif self._tick >= self.max_steps:
                self.outcome[index] = Outcome.TIMEOUT
            self._snapshots[index], self._seen[index] = simulator.save(), self._look()
        return stack(self._seen)

    def scene(self, episode: int = 0) -> Scene:
        self.simulator.restore(self._snapshots[episode])
        return outline(self.simulator)

    def demonstrations(self, numbers: Sequence[int]) -> list[dict[str, NDArray[Any]]]:
        """The scripted expert's successful attempts."""
        if self._suite != "spatial" or self._layout:
            raise ConfigError(f"The scripted expert plays libero/spatial only, not {self.name}.")
        episodes = []
        for number in numbers:
            generator = self._start(number)
            bearing = generator.choice(expert.BEARINGS[self._number])
            if shown := expert.demonstrate(self.simulator, bearing, generator, DEMONSTRATION_TICKS):
                rows = [{**observe(poses), "action": np.float32(done)} for poses, done in shown]
                episodes.append(stack(rows))
        return episodes

    def _start(self, seed: int) -> np.random.Generator:
        simulator, generator = self.simulator, np.random.default_rng([seed, self._number])
        if seed in PUBLISHED:
            state = simulator.published[PUBLISHED.index(seed)]
        else:
            state = simulator.draw_state(generator)
        simulator.start(state, int(generator.integers(2**32)))
        return generator

    def _look(self) -> dict[str, Any]:
        seen: dict[str, Any] = observe(self.simulator.poses())
        if layout := self._layout:
            seen = {layout.prefix + "state": seen["state"]}
            for key, camera in CAMERAS.items():
                image = self.simulator.picture(camera, RENDER_SIZE)
                seen[layout.prefix + key] = resize(image, layout.image_size, layout.image_size)
        return {**seen, "prompt": self._problem.instruction}
