"""A level as a task, with the paper's action noise."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from segue.core.policy import Observation
from segue.core.spec import Rows
from segue.core.task import Outcome, Scene, Shape
from segue.tasks.kinetix.level import BLUE, GREEN, POLYGONS, RED, Level, Records, load_level

NOISE = 0.1
"""The standard deviation of what is added to each action. Nothing else is random."""
MAX_STEPS = 256
Role = Literal["robot", "obstacle", "object", "goal"]
ROLES: dict[int, Role] = {GREEN: "object", BLUE: "goal", RED: "obstacle"}


class Engine(Protocol):
    worlds: Records

    def reset(self, seeds: Sequence[int]) -> None: ...

    def step(self, rows: NDArray[np.intp], actions: NDArray[Any]) -> NDArray[np.int8]:
        """Advance `rows` by one tick. Each gives 1 if solved, −1 if failed, and otherwise 0."""


class Kinetix:
    """Bring green to blue without touching red, at 30 Hz."""

    hz = 30.0
    max_steps = MAX_STEPS

    def __init__(self, family: str, level: str, engine: Callable[[Level], Engine]) -> None:
        self.name = f"{family}/{level}"
        self.level = load_level(level)
        self.actions = self.level.actions
        self._engine = engine(self.level)

    def reset(self, seeds: Sequence[int]) -> Observation:
        shape = (self.max_steps, self.actions.dim)
        self._noise = np.stack([np.random.default_rng(s).normal(0, NOISE, shape) for s in seeds], 1)
        self._engine.reset(seeds)
        self._tick = 0
        self.outcome = np.full(len(seeds), Outcome.RUNNING, np.int8)
        self.progress = np.zeros(len(seeds))
        return self._observe()

    def step(self, actions: Rows) -> Observation:
        if (rows := np.flatnonzero(self.outcome == Outcome.RUNNING)).size:
            verdicts = self._engine.step(rows, (actions + self._noise[self._tick])[rows])
            self._tick += 1
            if self._tick == self.max_steps:
                self.outcome[rows] = Outcome.TIMEOUT
            self.outcome[rows[verdicts < 0]] = Outcome.COLLISION
            self.outcome[rows[verdicts > 0]] = Outcome.SUCCESS
            self.progress[rows[verdicts > 0]] = 1
        return self._observe()

    def scene(self, episode: int = 0) -> Scene:
        world, shapes = self._engine.worlds[episode], []
        for index in np.flatnonzero(self.level.bodies["active"]):
            body, flat = self.level.bodies[index], index < POLYGONS
            corners = body["vertices"][: body["n_vertices"]] if flat else np.zeros(1)
            points = world["place"][index] + np.exp(1j * world["angle"][index]) * corners
            role = ROLES.get(body["role"], "robot" if body["inverse_mass"] else "obstacle")
            outline = [(point.real, point.imag) for point in points.tolist()]
            shapes.append(Shape(role, outline, 0.0 if flat else float(body["radius"])))
        return Scene((0, 0, 5, 5), shapes)

    def _observe(self) -> Observation:
        return {"state": self.level.observe(self._engine.worlds)}
