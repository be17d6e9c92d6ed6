"""One shard: robots that follow a script under disturbances, and the streams that they leave.

Row t is the state before action t.

    observation  (93,)    `robot.observation`, with sensor noise
    action       (29,)    the teacher's PD target: the label
    executed     (29,)    the target that was sent: the teacher's or the student's, plus noise
    root         (12,)    `Plant.root`
    bodies       (30, 6)  `Plant.bodies`
    velocity     (3,)     linear velocity in the pelvis frame
    label                 an index into the dataset's behaviours
    clock                 seconds since that behaviour began
    steered      (3,)     whether the goal's velocity, height and arms were drawn at random
    goal         (4,)     the teacher's vx, vy, wz and height
    since                 ticks since the label or the goal changed
    pushed                whether a force acts
    fell                  on an episode's last row: whether a fall ended it
    shot                  whether the episode is a branch
    origin_ok             False on the student's rows that precede a branch
"""

import copy
from collections.abc import Callable
from typing import Protocol

import numpy as np

from segue.g1 import robot
from segue.g1.data.script import Script
from segue.g1.data.settings import Collection
from segue.g1.plant import Plant
from segue.g1.pushes import Pushes
from segue.g1.teachers.team import Syllabus, Team

NOISE_SCALE = robot.per_joint([0.55, 0.35, 0.55, 0.35, 0.44, 0.44], [0.2] * 3, [0.15] * 7)
MAX_TILT = np.radians(60)
DOOMED = 10  # ticks before a fall, which teach nothing

Rows = dict[str, np.ndarray]


class Student(Protocol):
    def __call__(
        self,
        observation: np.ndarray,
        fresh: np.ndarray,
        label: np.ndarray,
        clock: np.ndarray,
        steered: np.ndarray,
        goal: np.ndarray,
        /,
    ) -> np.ndarray:
        """(count, 29) PD targets. `fresh` marks the robots whose episode starts now."""


StudentFactory = Callable[[int], Student]
"""Makes a student for so many robots. It is sent to worker processes."""


def record(
    collection: Collection,
    syllabus: Syllabus,
    student: StudentFactory | None,
    weights: np.ndarray,
    number: int,
) -> list[Rows]:
    """The episodes of shard `number`. `weights` says how much each behaviour is favoured."""
    count, rng = collection.robots, np.random.default_rng([collection.seed, number])
    plant, team = Plant(count), Team(count, syllabus)
    branch = Plant(count) if collection.shoot_every else None
    driver = student(count) if student else None
    script = Script(count, rng, syllabus.behaviours, weights)
    pushes = Pushes(count, rng, force=(130, 520), wait=(55, 130))
    sensor_noise, action_noise = np.zeros((2, count))
    wander, age = np.zeros((count, robot.DOF)), np.zeros(count, int)
    rows: list[Rows] = []
    shots: list[Rows] = []
    fresh = np.ones(count, bool)

    for tick in range(collection.episode):
        if (robots := np.flatnonzero(fresh)).size:
            rough = rng.random(robots.size) < collection.hard_pushes
            plant.randomise(rng, robots, nominal=0.35)
            plant.reset(robots)
            script.reset(robots, rough)
            pushes.scale[robots] = np.where(rough, 1, rng.uniform(-0.4, 0.4, robots.size).clip(0))
            pushes.reset(robots)
            sensor_noise[robots] = rng.uniform(-0.6, 1.3, robots.size).clip(0)
            level = rng.uniform(-0.12, 0.25, robots.size).clip(0)
            action_noise[robots] = collection.noise * level * np.where(rough, 0.6, 1)
            age[robots] = 0

        seen = plant.observe(rng, sensor_noise)
        target = team.act(seen, fresh, script.label, script.tick, script.goal)
        rows.append(row := _row(plant, script, seen, target))
        if branch and tick % collection.shoot_every == 0 and tick >= collection.history:
            windows, complete = _shoot(branch, plant, team, script, rows, collection)
            usable = np.flatnonzero(complete & (age >= collection.history))
            shots += [{name: rows[:, one] for name, rows in windows.items()} for one in usable]
        if driver:
            target = driver(seen, fresh, script.label, row["clock"], row["steered"], script.goal)

        wander = 0.8 * wander + 0.6 * rng.standard_normal(wander.shape)
        target = target + action_noise[:, None] * NOISE_SCALE * wander
        force = pushes.step() * np.where(script.is_clip[script.label], 0.4, 1)[:, None]
        plant.step(target.clip(robot.TARGET_LOW, robot.TARGET_HIGH), force)
        fresh = _down(plant)
        row["executed"][:], row["pushed"][:], row["fell"][:] = plant.sent, force.any(axis=1), fresh
        script.advance()
        age += 1
    return _episodes(_stack(rows)) + shots


def _down(plant: Plant) -> np.ndarray:
    return plant.fallen | (robot.tilt(plant.qpos[:, 3:7]) > MAX_TILT)


def _row(
    plant: Plant, script: Script, seen: np.ndarray, target: np.ndarray, ahead: int = 0
) -> Rows:
    velocity = robot.rotate(robot.conjugate(plant.qpos[:, 3:7]), plant.qvel[:, :3])
    return {
        "observation": seen,
        "action": target.astype("f4"),
        "executed": target.astype("f2"),
        "root": plant.root().astype("f4"),
        "bodies": plant.bodies().astype("f2"),
        "velocity": velocity.astype("f2"),
        "label": script.label.astype("i2"),
        "clock": ((script.tick + ahead) * robot.DT).astype("f4"),
        "steered": script.steered.astype("u1"),
        "goal": script.goal[:, :4].astype("f2"),
        "since": (script.since + ahead).astype("i2"),
        "pushed": np.zeros(plant.count, "u1"),
        "fell": np.zeros(plant.count, bool),
        "shot": np.zeros(plant.count, bool),
        "origin_ok": np.ones(plant.count, bool),
    }


def _shoot(
    branch: Plant, plant: Plant, team: Team, script: Script, rows: list[Rows], settings: Collection
) -> tuple[Rows, np.ndarray]:
    """Let copies of the teachers go on, undisturbed, in a copy of the plant.

    This draws no random number, and writes to nothing that the student's rollout reads. It returns
    the windows, and whether each is complete.
    """
    branch.restore(plant.snapshot())
    team = copy.deepcopy(team, {id(team.syllabus): team.syllabus})
    window, target = rows[-1 - settings.history :], rows[-1]["action"]
    upright, fresh = np.ones(plant.count, bool), np.zeros(plant.count, bool)
    for ahead in range(1, settings.horizon):
        branch.step(target, robots=upright)
        upright &= ~_down(branch)
        seen = branch.observe()
        target = team.act(seen, fresh, script.label, script.tick + ahead, script.goal)
        window.append(_row(branch, script, seen, target, ahead))
    windows = _stack(window)
    windows["shot"][:], windows["origin_ok"][: settings.history] = True, False
    return windows, upright


def _stack(rows: list[Rows]) -> Rows:
    """Each stream as (ticks, robots, ...)."""
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _episodes(streams: Rows) -> list[Rows]:
    episodes = []
    for index, fell in enumerate(streams["fell"].T.copy()):
        for ticks in np.split(np.arange(len(fell)), np.flatnonzero(fell) + 1):
            ended = bool(fell[ticks].any())
            if (kept := ticks[:-DOOMED] if ended else ticks).size:
                episodes.append({name: rows[kept, index] for name, rows in streams.items()})
                episodes[-1]["fell"][-1] = ended
    return episodes
