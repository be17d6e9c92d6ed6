"""The built-in task: a slalom in gusty wind, at 50 Hz.

A puck must pass three swaying pillars, each followed by a gate, before time runs out. Either side
of a pillar will do, so a policy that changes its mind between chunks hits it. The wind cannot be
foreseen, so a policy that keeps to an old plan misses the gates.

The task was designed to show what delay does. It is an illustration, not evidence.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.policy import Observation
from segue.core.spec import ActionSpace, Rows
from segue.core.task import Outcome, Scene, Shape

Floats = NDArray[np.float64]

# Metres and seconds. Stage k runs from x = k·STAGE to its gate: a straight, then a swerve
# with the pillar at its middle.
HZ = 50.0
STAGES = 3
STAGE = 2.0
SWERVE = 1.5
PILLAR_X = STAGE - SWERVE / 2
FINISH = STAGES * STAGE + 0.15
BANK = 0.9
PUCK = 0.06
PILLAR = 0.16
GATE_HALF_WIDTH = 0.32
GATE_HALF_DEPTH = 0.03
SWAY = 0.1
GUST = 0.2
TOP_SPEED = 2.5
LAG_S = 0.08
LEAVES = 8
FIRST_EXPERT_SEED = 2**62  # far from any seed that a policy is scored on


def wander(seed: int, stream: int, low_hz: float, high_hz: float) -> Floats:
    """Smooth noise of unit variance for each tick: a sum of sines in the given band."""
    rng = np.random.default_rng([seed, stream])
    hz, phase = rng.uniform(low_hz, high_hz, 6), rng.random(6)
    seconds = np.arange(Slalom.max_steps + 1)[:, None] / HZ
    return np.sin(2 * np.pi * (hz * seconds + phase)).sum(-1) / np.sqrt(3)


class Slalom:
    """The action is the velocity that the puck should have, `(forward, left)`, in m/s."""

    name = "demo"
    hz = HZ
    actions = ActionSpace(2, "delta", low=-TOP_SPEED, high=TOP_SPEED, names=("forward", "left"))
    max_steps = 300

    def reset(self, seeds: Sequence[int]) -> Observation:
        draws = np.array([np.random.default_rng(seed).uniform(-1, 1, (5, 5)) for seed in seeds])
        start, lanes, self._sway_phase, self._sway_rate, self._leaves = draws.transpose(1, 0, 2)
        # A random start keeps the obstacles from lining up with any replanning period.
        self.position = start[:, :2] * (0.3, 0.1)
        self.velocity = np.zeros_like(self.position)
        self._start_x = self.position[:, 0].copy()
        self._lanes = 0.12 * lanes
        self._winds = GUST * np.array([wander(seed, 1, 0.05, 0.4) for seed in seeds])
        self._episodes = np.arange(len(seeds))
        self._ticks = np.zeros(len(seeds), int)
        self.outcome = np.full(len(seeds), Outcome.RUNNING, np.int8)
        self.progress = np.zeros(len(seeds))
        return self._observe()

    def step(self, actions: Rows) -> Observation:
        running = self.outcome == Outcome.RUNNING
        wanted = np.clip(actions, -TOP_SPEED, TOP_SPEED) + self.wind[:, None] * (0, 1)
        self.velocity[running] += (wanted - self.velocity)[running] / (LAG_S * HZ)
        self.position[running] += self.velocity[running] / HZ
        self._ticks += running
        x = self.position[:, 0]
        ends = [self._collides(), x >= FINISH, self._ticks >= self.max_steps]
        ended = np.select(ends, [Outcome.COLLISION, Outcome.SUCCESS, Outcome.TIMEOUT])
        self.outcome = np.where(running, ended, self.outcome).astype(np.int8)
        done = (x - self._start_x) / (FINISH - self._start_x)
        self.progress = np.clip(done, self.progress, 1)
        return self._observe()

    @property
    def wind(self) -> Floats:
        """The sideways speed that the air adds to the puck's."""
        return self._winds[self._episodes, self._ticks]

    @property
    def stage(self) -> NDArray[np.int64]:
        return np.clip(self.position[:, 0] // STAGE, 0, STAGES).astype(np.int64)

    def gate(self, number: NDArray[np.int64]) -> Floats:
        """The y of the gate at x = number·STAGE."""
        return self._lanes[self._episodes, number]

    def pillar(self, stage: NDArray[np.int64]) -> tuple[Floats, Floats]:
        """The y and the speed of a stage's pillar, which sways about the gate before it."""
        rate = 2.5 + 0.5 * self._sway_rate[self._episodes, stage]
        angle = rate * self._ticks / HZ + np.pi * self._sway_phase[self._episodes, stage]
        return self.gate(stage) + SWAY * np.sin(angle), SWAY * rate * np.cos(angle)

    def _collides(self) -> NDArray[np.bool_]:
        x, y = self.position.T
        stage = np.minimum(self.stage, STAGES - 1)
        to_pillar = np.hypot(x - stage * STAGE - PILLAR_X, y - self.pillar(stage)[0]) - PILLAR
        gate = np.clip(np.rint(x / STAGE), 1, STAGES).astype(np.int64)
        to_wall = np.hypot(
            np.maximum(abs(x - gate * STAGE) - GATE_HALF_DEPTH, 0),
            np.maximum(GATE_HALF_WIDTH - abs(y - self.gate(gate)), 0),
        )
        return np.minimum.reduce([to_pillar, to_wall, BANK - abs(y)]) < PUCK

    def _observe(self) -> Observation:
        """`course` is what lies ahead, from the puck: this stage's obstacles, then the next's."""
        (x, y), stage = self.position.T, self.stage
        (near, near_speed), (far, far_speed) = self.pillar(stage), self.pillar(stage + 1)
        to_gate, gate = (stage + 1) * STAGE - x, self.gate(stage + 1)
        course = [to_gate, near - y, near_speed, gate - y, far - y, far_speed]
        return {
            "position": self.position.astype(np.float32),
            "velocity": self.velocity.astype(np.float32),
            "wind": self.wind[:, None].astype(np.float32),
            "course": np.stack(course, 1, dtype=np.float32),
        }

    def scene(self, episode: int = 0) -> Scene:
        left, right = -0.45, FINISH + 0.35
        shapes = [Shape("goal", _box(FINISH, -BANK, right, BANK))]
        shapes += self._blown_leaves(episode, left, right)
        for stage in range(STAGES):
            y = float(self.pillar(np.full_like(self._ticks, stage))[0][episode])
            shapes.append(Shape("obstacle", [(stage * STAGE + PILLAR_X, y)], PILLAR))
            x, y = (stage + 1) * STAGE, float(self._lanes[episode, stage + 1])
            for side in (-1, 1):
                edge = y + side * GATE_HALF_WIDTH
                wall = _box(x - GATE_HALF_DEPTH, edge, x + GATE_HALF_DEPTH, side * BANK)
                shapes.append(Shape("obstacle", wall))
        shapes.append(Shape("robot", [tuple(self.position[episode].tolist())], PUCK))
        return Scene((left, -BANK, right, BANK), shapes)

    def _blown_leaves(self, episode: int, left: float, right: float) -> Iterator[Shape]:
        """Specks that show the wind. Nothing collides with them."""
        blown = self._winds[episode, : self._ticks[episode]].sum() / HZ
        for index, x in enumerate(np.linspace(left + 0.3, right - 0.6, LEAVES)):
            y = (self._leaves[episode, 0] + 0.69 * index + blown) % (2 * BANK) - BANK
            yield Shape("object", [(float(x), float(y))], 0.014)

    def advice(self) -> Rows:
        """What the expert would do now in each episode, for each side of the pillars."""
        sides = (np.full((len(self._ticks), STAGES + 1), side) for side in (-1, 1))
        return np.array([Expert(self, ()).steer(each, 0.0) for each in sides])

    def demonstrations(self, numbers: Sequence[int]) -> list[dict[str, NDArray[Any]]]:
        """The scripted expert's successful episodes."""
        seeds = [FIRST_EXPERT_SEED + number for number in numbers]
        observation, expert = self.reset(seeds), Expert(self, seeds)
        ticks: list[Observation] = []
        while (self.outcome == Outcome.RUNNING).any():
            action = expert.act(len(ticks))
            ticks.append({**observation, "action": action})
            observation = self.step(action)
        streams = {key: np.stack([tick[key] for tick in ticks], 1) for key in ticks[0]}
        return [
            {key: stream[episode, : self._ticks[episode]] for key, stream in streams.items()}
            for episode in np.flatnonzero(self.outcome == Outcome.SUCCESS)
        ]


class Expert:
    """Follows a curve past a random side of each pillar, with a slightly unsteady hand."""

    CRUISE = 1.6
    BERTH = 0.45
    GAIN = 5.0
    TREMOR = 0.05
    LOOK = 0.1

    def __init__(self, task: Slalom, seeds: Sequence[int]) -> None:
        self._task = task
        sides = [np.random.default_rng([seed, 2]).choice([-1, 1], STAGES + 1) for seed in seeds]
        self._sides = np.array(sides)
        self._tremor = self.TREMOR * np.array([wander(seed, 3, 0.3, 2.5) for seed in seeds])

    def act(self, tick: int) -> NDArray[np.float32]:
        return self.steer(self._sides, self._tremor[:, tick])

    def steer(self, sides: NDArray[np.int64], tremor: Floats | float) -> NDArray[np.float32]:
        task = self._task
        x, y = (task.position + LAG_S * task.velocity).T  # where the puck would coast to
        here, ahead = self._route(x, sides), self._route(x + self.LOOK, sides)
        slope = (ahead - here) / self.LOOK
        forward = self.CRUISE / np.hypot(1, slope)
        left = slope * forward + self.GAIN * (here - y) - task.wind + tremor
        action = np.stack([forward, left], 1)
        return np.clip(action, -TOP_SPEED, TOP_SPEED).astype(np.float32)

    def _route(self, x: Floats, sides: NDArray[np.int64]) -> Floats:
        """The y to be at: briskly out to the pillar's side, then gently in to the next gate."""
        stage = np.clip(x // STAGE, 0, STAGES).astype(np.int64)
        along = np.maximum((x - stage * STAGE - PILLAR_X) / SWERVE + 0.5, 0)
        side = np.take_along_axis(sides, stage[:, None], 1)[:, 0]
        beside = self._task.pillar(stage)[0] + side * self.BERTH
        gate = self._task.gate(stage + (along > 0.5))
        return gate + (beside - gate) * np.sin(np.pi * along) ** np.where(along < 0.5, 1, 2)


def _box(x0: float, y0: float, x1: float, y1: float) -> list[tuple[float, float]]:
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]
