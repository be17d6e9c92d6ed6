"""Robots that follow random goals under hard pushes, and the reward that they earn."""

from collections import defaultdict

import numpy as np

from segue.g1 import goals, robot
from segue.g1.plant import START, Plant
from segue.g1.pushes import Pushes
from segue.g1.teachers import gait
from segue.g1.teachers.public import Falcon

EPISODE = 500  # ticks
RECOVERY = 50  # ticks after a push in which only staying up counts
MAX_TILT = np.radians(55)  # short of where a real robot's safety stop trips
CRITIC_INPUTS = 126

Rollout = dict[str, np.ndarray]  # each (ticks, robots, ...)


class Arena:
    """`count` robots whose episodes go on from one rollout to the next.

    Args:
        poses: (n, 71) qpos and qvel of other motions. Some episodes start in one, so that the
            teacher can take over from a clip.
    """

    def __init__(self, count: int, seed: list[int], poses: np.ndarray) -> None:
        self.rng, self.poses = np.random.default_rng(seed), poses
        self.plant, self.history, self.falcon = Plant(count), gait.History(count), Falcon(count)
        self.pushes = Pushes(count, self.rng, force=(0, 250), wait=(60, 150))
        self.goal = np.zeros((count, goals.SIZE))
        self.age, self.goal_age, self.goal_left = np.zeros((3, count), int)
        self.speed = np.zeros((count, 3))  # vx, vy and wz, averaged over about a step
        self.mean = np.zeros((count, gait.ACTIONS))  # the last action, without exploration
        self.sensor_noise, self.exploration = np.zeros((2, count))
        self._reset(np.arange(count))
        self.age[:] = self.rng.integers(EPISODE, size=count)  # so that they do not end together
        self.fresh = np.ones(count, bool)
        self._observe()

    def imitate(self, weights: gait.Weights | None, ticks: int) -> Rollout:
        """FALCON's actions in the states that `weights` reach, or that FALCON does."""
        rows = defaultdict(list)
        for _ in range(ticks):
            inputs = self.history.inputs(self.goal)
            command = Falcon.command(self.goal, self.seen, self.plant.qpos[:, 2])
            target = self.falcon.act(self.seen - gait.bend(self.goal), command, self.fresh)
            label = gait.to_action(np.clip(target, robot.TARGET_LOW, robot.TARGET_HIGH))
            mean = gait.forward(weights, inputs) if weights else label
            noise = 0.3 * self.exploration[:, None] * self.rng.standard_normal(mean.shape)
            rows["inputs"].append(inputs)
            rows["action"].append(label)
            rows["fell"].append(self._step(mean, mean + noise)["fell"])
        return {name: np.array(values, np.float32) for name, values in rows.items()}

    def explore(self, weights: gait.Weights, std: np.ndarray, force: float, ticks: int) -> Rollout:
        """What PPO learns from. `critic` has one more row than the others."""
        self.pushes.force = (100, force)
        rows = defaultdict(list)
        for _ in range(ticks):
            inputs = self.history.inputs(self.goal)
            mean = gait.forward(weights, inputs)
            noise = self.rng.standard_normal(mean.shape)
            action = mean + std * noise
            row = {"inputs": inputs, "critic": self._privileged(), "action": action}
            row["log_prob"] = -0.5 * (noise**2).sum(axis=1) - np.log(std).sum()
            for name, value in (row | self._step(mean, action)).items():
                rows[name].append(value)
        rows["critic"].append(self._privileged())
        return {name: np.array(values, np.float32) for name, values in rows.items()}

    def _step(self, mean: np.ndarray, action: np.ndarray) -> Rollout:
        plant = self.plant
        # Fast goals get weaker pushes. Otherwise dawdling would be the safer way to meet them.
        pace = np.linalg.norm(self.goal[:, goals.VELOCITY] * [1, 1.5, 0.7], axis=1)
        force = self.pushes.step() * np.interp(pace, [0.65, 1.3], [1, 0.65])[:, None]
        plant.step(gait.to_target(action, self.seen, self.goal), force)
        root, feet = plant.root(), plant.bodies(robot.FEET)
        self.speed += 0.08 * (root[:, [6, 7, 11]] - self.speed)
        self.age += 1
        fell = plant.fallen | (root[:, 2] < 0.36) | (robot.tilt(plant.qpos[:, 3:7]) > MAX_TILT)
        calm = self.pushes.ended > RECOVERY
        outcome = {
            "reward": self._reward(root, feet, mean, calm) * ~fell,
            "fell": fell,
            "timed_out": (self.age >= EPISODE) & ~fell,
            "calm": calm & ((self.pushes.starts_in > 10) | (self.pushes.scale == 0)),
            "settled": np.minimum(self.pushes.ended, self.goal_age) > 1.5 * RECOVERY,
            "shortfall": self.goal[:, :4] - np.c_[self.speed, root[:, 2]],
            "push_began": self.pushes.starts_in == -1,
        }
        self.mean = mean
        self.fresh = fell | outcome["timed_out"]
        if self.fresh.any():
            self._reset(np.flatnonzero(self.fresh))
        self.goal_age += 1
        self.goal_left -= 1
        if (due := np.flatnonzero(self.goal_left <= 0)).size:
            self._draw_goals(due)
        self._observe()
        return outcome

    def _reward(
        self, root: np.ndarray, feet: np.ndarray, mean: np.ndarray, calm: np.ndarray
    ) -> np.ndarray:
        """Positive, so that falling never pays. Following the goal counts only while calm."""
        q, dq = self.plant.qpos[:, 7:], self.plant.qvel[:, 6:]
        error = self.speed - self.goal[:, goals.VELOCITY]
        linear, sag = np.linalg.norm(error[:, :2], axis=1), root[:, 2] - self.goal[:, goals.HEIGHT]
        following = (
            1.1 * np.exp(-linear / 0.4)
            + 0.5 * np.exp(-np.abs(error[:, 2]) / 0.45)
            + 0.6 * np.exp(-np.abs(sag) / 0.1)
        )
        foot_speed = np.linalg.norm(feet[..., 3:5] + root[:, None, 6:8], axis=2)
        grounded = feet[..., 2] + root[:, 2:3] < 0.05
        standing = ~goals.stepping(self.goal)
        posture = (
            2.0 * (root[:, 3] ** 2 + 0.5 * root[:, 4] ** 2)
            + 1.0 * (q[:, 12:15] ** 2).sum(axis=1)
            + 0.3 * (q[:, [1, 2, 7, 8]] ** 2).sum(axis=1)
            + 0.1 * (foot_speed * grounded).sum(axis=1)  # slipping or scuffing
            + 0.3 * standing * np.minimum(foot_speed, 1).sum(axis=1)
            + 0.1 * (root[:, 8] ** 2 + 0.1 * (root[:, 9:11] ** 2).sum(axis=1))
        )
        past_stop = np.maximum(robot.JOINT_LOW - q, q - robot.JOINT_HIGH).clip(0).sum(axis=1)
        strain = (
            np.where(calm, 0.3, 0.05) * ((mean - self.mean) ** 2).mean(axis=1)
            + 0.3 * ((self.plant.torque / robot.EFFORT)[:, robot.LOWER_BODY] ** 2).mean(axis=1)
            + 3.0 * past_stop
            + 0.02 * (np.abs(dq) - 0.9 * robot.MAX_SPEED).clip(0).sum(axis=1)
            + 0.005 * (np.abs(mean) - 4).clip(0).sum(axis=1)
        )
        slowing = 1.1 + 0.3 * np.exp(-linear / 3)
        return np.maximum(1 + np.where(calm, following - posture, slowing) - strain, 0.1)

    def _observe(self) -> None:
        self.seen = self.plant.observe(self.rng, self.sensor_noise)
        self.history.add(self.seen, self.fresh)

    def _privileged(self) -> np.ndarray:
        """The critic's inputs: the true state, the dynamics, and the present or the next push."""
        plant, pushes, root = self.plant, self.pushes, self.plant.root()
        force = robot.to_heading_frame(pushes.vector[:, :2], root[:, 5]) / 250
        wait, goal = pushes.starts_in, self.goal
        columns = [
            gait.scaled(plant.observe()),
            plant.bodies(robot.FEET).reshape(plant.count, -1)
            * np.tile([3, 3, 3, 0.5, 0.5, 0.5], 2),
            np.c_[root[:, 6:9], 8 * (root[:, 2] - 0.7), 2 * (self.speed - goal[:, :3]).clip(-1, 1)],
            np.c_[goal[:, :3], 8 * (goal[:, goals.HEIGHT] - 0.7), goals.stepping(goal)],
            force * np.exp(-wait.clip(0) / 30)[:, None],
            np.c_[np.linalg.norm(force, axis=1), wait / 60, wait.clip(max=0) / 12],
            np.minimum(pushes.ended / RECOVERY, 1.5)[:, None],
            np.c_[4 * (plant.friction - 0.9), 10 * (plant.mass - 1), 80 * plant.delay_s],
        ]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def _reset(self, robots: np.ndarray) -> None:
        rng, count = self.rng, len(robots)
        state = np.tile(np.r_[START, np.zeros(35)], (count, 1))
        borrowed = rng.random(count) < 0.25
        state[borrowed] = rng.choice(self.poses, borrowed.sum())
        self.plant.randomise(rng, robots, nominal=0.4)
        self.plant.reset(robots, state[:, :36], state[:, 36:])
        self.pushes.scale[robots] = rng.random(count) < 0.88
        self.pushes.reset(robots)
        self.sensor_noise[robots] = rng.uniform(-0.5, 1.2, count).clip(0)
        self.exploration[robots] = rng.random(count)
        self.age[robots] = self.speed[robots] = self.mean[robots] = 0
        self._draw_goals(robots)

    def _draw_goals(self, robots: np.ndarray) -> None:
        rng, count = self.rng, len(robots)
        goal = np.tile(goals.goal(), (count, 1))
        walk, free = (rng.choice(3, count, p=[0.35, 0.45, 0.2]) == [[0], [1]])[:2]
        goal[walk, 0] = goals.WALK_SPEED
        goal[free, goals.VELOCITY] = goals.draw_velocity(rng, free.sum())
        low = rng.random(count) < np.select([walk, free], [0.08, 0.22], 0.45)
        goal[low, goals.HEIGHT] = goals.draw_height(rng, low.sum())
        posed = rng.random(count) < np.where(walk, 0.08, 0.3)
        goal[posed, goals.ARMS] = goals.draw_arms(rng, posed.sum())
        self.goal[robots] = goals.feasible(goal)
        self.goal_age[robots], self.goal_left[robots] = 0, rng.integers(40, 220, count)


_HERE: list[Arena] = []  # a worker process's one arena


def open_here(count: int, seed: list[int], poses: np.ndarray) -> None:
    _HERE[:] = [Arena(count, seed, poses)]


def call_here(method: str, *arguments: object) -> Rollout:
    rollout: Rollout = getattr(_HERE[0], method)(*arguments)
    return rollout
