"""Simulated G1s that step in lockstep."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from segue.core.errors import ConfigError, needs_extra
from segue.g1 import robot
from segue.g1.mjcf import TIMESTEP, build_model

with needs_extra("g1-sim"):
    from mujoco import batch

SUBSTEPS = round(robot.DT / TIMESTEP)
START = np.r_[0, 0, robot.START_HEIGHT, 1, 0, 0, 0, robot.DEFAULT_POSE]
ALL_BODIES = range(len(robot.BODIES))

# Standard deviations of the sensors' noise.
NOISE_Q, NOISE_DQ, NOISE_ANGLE, NOISE_GYRO = 0.005, 0.3, 0.015, 0.08

Robots = np.ndarray | None  # a boolean mask or sorted indices; None is all of them


@dataclass(frozen=True)
class Snapshot:
    """Everything that decides how the robots go on."""

    physics: np.ndarray
    sent: np.ndarray
    friction: np.ndarray
    mass: np.ndarray
    delay_s: np.ndarray


class Plant:
    """`count` robots, each on a floor of its own, driven by PD targets at 50 Hz.

    Attributes:
        qpos: (count, 36), live: pelvis position, pelvis quaternion, joint angles.
        qvel: (count, 35), live: world linear velocity, pelvis-frame gyro, joint speeds.
        torque: (count, 29), live: what each motor gave in the last physics step.
        sent: (count, 29): the last PD target.
        model: The MuJoCo model, with visual meshes if `meshes`.
    """

    def __init__(self, count: int = 1, *, meshes: bool = False) -> None:
        self.count = count
        self.model = build_model(meshes)
        self._batch = batch.Batch(self.model, count, nthread=1)
        self.qpos, self.qvel = self._batch.qpos, self._batch.qvel
        self.torque = self._batch.actuator_force
        self._ctrl, self._wrench = self._batch.ctrl, self._batch.xfrc_applied[:, 1:]
        self._position, self._twist = self._batch.xpos[:, 1:], self._batch.cvel[:, 1:]
        self._centre = self._batch.subtree_com[:, 1:2]
        self.sent = np.zeros((count, robot.DOF))
        self.friction, self.mass, self.delay_s = np.ones(count), np.ones(count), np.zeros(count)
        self.gantry = False  # while True, a harness holds each torso at standing height
        self.reset()

    def reset(self, robots: Robots = None, qpos: ArrayLike = START, qvel: ArrayLike = 0.0) -> None:
        """Put robots in a state, by default at rest in the default pose. Their dynamics stay."""
        rows = _rows(robots)
        self._batch.reset(robots, stage=0)
        self.qpos[rows], self.qvel[rows] = qpos, qvel
        self._ctrl[rows] = self.sent[rows] = self.qpos[rows, 7:]
        self._batch.forward(robots)

    def set_dynamics(
        self,
        robots: Robots = None,
        friction: ArrayLike = 1.0,
        mass: ArrayLike = 1.0,
        delay_s: ArrayLike = 0.0,
    ) -> None:
        """Set the soles' friction, a factor on every mass, and how late targets reach the motors.

        The delay is rounded to the physics step, and is at most one tick.
        """
        if not np.all(np.less_equal(delay_s, robot.DT) & np.greater_equal(delay_s, 0)):
            raise ConfigError(f"delay_s must be from 0 to {robot.DT}, not {delay_s!r}.")
        rows = _rows(robots)
        self.friction[rows], self.mass[rows], self.delay_s[rows] = friction, mass, delay_s
        factor = self.mass[rows, None]
        self._batch.expand("geom_friction")[rows, :, 0] = self.friction[rows, None]
        self._batch.expand("body_mass")[rows] = self.model.body_mass * factor
        self._batch.expand("body_inertia")[rows] = self.model.body_inertia * factor[..., None]
        self._batch.set_const(robots)

    def randomise(self, rng: np.random.Generator, robots: np.ndarray, nominal: float = 0) -> None:
        """Draw friction, mass and delay, a little wider than the evaluation's ranges.

        A share `nominal` of the robots gets the unchanged plant instead.
        """
        count = len(self.mass[robots])
        varied = rng.random(count) >= nominal
        friction = np.where(varied, rng.uniform(0.45, 1.25, count), 1)
        mass = np.where(varied, rng.uniform(0.88, 1.12, count), 1)
        late = varied * rng.choice(SUBSTEPS + 1, count, p=[0.2, 0.15, 0.15, 0.15, 0.35])
        self.set_dynamics(robots, friction, mass, late * TIMESTEP)

    def set_gains(self, kp: ArrayLike, kd: ArrayLike) -> None:
        """Replace `robot.KP` and `robot.KD`."""
        gains = self._batch.expand("actuator_gainprm")
        gains[..., 4], gains[..., 6] = kp, kd

    def step(
        self,
        target: ArrayLike,
        force: ArrayLike = 0.0,
        robots: Robots = None,
        substeps: int = SUBSTEPS,
    ) -> None:
        """Advance by one tick, or by `substeps` physics steps.

        Args:
            target: (count, 29) or (29,) PD targets.
            force: (count, 3) or (3,) world-frame push on the pelvis.
            robots: Those that move. The others stand still in time.
        """
        self.sent[:] = target
        self._wrench[:, 0, :3] = force
        self._wrench[:, robot.TORSO] = self._harness() if self.gantry else 0
        arrival = np.minimum(np.rint(self.delay_s / TIMESTEP).astype(int), substeps)
        done = 0
        for moment in sorted({*arrival.tolist(), substeps}):
            if moment > done:
                self._batch.step(robots, nstep=moment - done)
            self._ctrl[arrival == moment] = self.sent[arrival == moment]
            done = moment

    def _harness(self) -> np.ndarray:
        """A rope that goes taut at standing height, and keeps the robot upright and still."""
        quat = self.qpos[:, 3:7]
        force = -150 * self.qvel[:, :3]
        force[:, 2] += np.clip(6000 * (robot.START_HEIGHT + 0.01 - self.qpos[:, 2]), 0, 600)
        upright = np.cross(robot.rotate(quat, np.array([0, 0, 1.0])), [0, 0, 1])
        return np.c_[force, 150 * upright - 2 * robot.rotate(quat, self.qvel[:, 3:6])]

    @property
    def fallen(self) -> np.ndarray:
        """(count,). A simulation that blew up counts, since MuJoCo stands that robot up again."""
        return (self.qpos[:, 2] < robot.FALL_HEIGHT) | self._batch.warning.reshape(
            self.count, -1
        ).any(axis=1)

    def measure(
        self, rng: np.random.Generator | None = None, noise: ArrayLike = 1.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """q, dq, quat and gyro; given `rng`, with `noise` times the sensors' noise."""
        q, dq = self.qpos[:, 7:], self.qvel[:, 6:]
        quat, gyro = self.qpos[:, 3:7], self.qvel[:, 3:6]
        if rng is None:
            return q, dq, quat, gyro
        draw = rng.standard_normal((self.count, 64), dtype=np.float32) * np.reshape(noise, (-1, 1))
        quat = robot.multiply(quat, np.c_[np.ones(self.count), NOISE_ANGLE / 2 * draw[:, 58:61]])
        return (
            q + NOISE_Q * draw[:, :29],
            dq + NOISE_DQ * draw[:, 29:58],
            quat / np.linalg.norm(quat, axis=1, keepdims=True),
            gyro + NOISE_GYRO * draw[:, 61:],
        )

    def observe(self, rng: np.random.Generator | None = None, noise: ArrayLike = 1.0) -> np.ndarray:
        """(count, 93): `robot.observation` of `measure`."""
        return robot.observation(*self.measure(rng, noise), self.sent)

    def states(self, rng: np.random.Generator | None = None) -> list[robot.State]:
        """What each robot's controller is given; with `rng`, through noisy sensors."""
        velocity = robot.rotate(robot.conjugate(self.qpos[:, 3:7]), self.qvel[:, :3])
        columns = zip(*self.measure(rng), self.qpos[:, :2], velocity, strict=True)
        return [robot.State(*values) for values in columns]

    def root(self) -> np.ndarray:
        """(count, 12): see `root_motion`."""
        return root_motion(self.qpos, self.qvel)

    def bodies(self, which: ArrayLike = ALL_BODIES) -> np.ndarray:
        """(count, bodies, 6): position and velocity less the pelvis's, in the heading frame.

        They date from the start of the last physics step, 5 ms ago.
        """
        rows = np.r_[0, which]
        position, twist = self._position[:, rows], self._twist[:, rows]
        velocity = twist[..., 3:] + np.cross(twist[..., :3], position - self._centre)
        both = np.stack([position, velocity], axis=2)
        yaw = robot.heading(self.qpos[:, 3:7])[:, None, None]
        return robot.to_heading_frame(both[:, 1:] - both[:, :1], yaw).reshape(self.count, -1, 6)

    def snapshot(self) -> Snapshot:
        parts = (self._batch.state, self.sent, self.friction, self.mass, self.delay_s)
        return Snapshot(*(part.copy() for part in parts))

    def restore(self, snapshot: Snapshot) -> None:
        """Go on from a snapshot of this plant, or of another with as many robots."""
        changed = (snapshot.friction != self.friction) | (snapshot.mass != self.mass)
        if changed.any():
            self.set_dynamics(changed, snapshot.friction[changed], snapshot.mass[changed])
        self._batch.warning[:] = 0
        self._batch.state[:] = snapshot.physics
        self._batch.forward()
        self._batch.state[:] = snapshot.physics  # forward() rewrote the solver's warm start
        self.sent[:], self.delay_s[:] = snapshot.sent, snapshot.delay_s


def root_motion(qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    """(n, 12): the pelvis's world position; roll, pitch, yaw; linear and angular velocity.

    Both velocities are in the heading frame, so columns 6, 7 and 11 are vx, vy and wz.
    """
    quat = qpos[:, 3:7]
    yaw = robot.heading(quat)
    linear = robot.to_heading_frame(qvel[:, :3], yaw)
    angular = robot.to_heading_frame(robot.rotate(quat, qvel[:, 3:6]), yaw)
    return np.c_[qpos[:, :3], robot.roll_pitch(robot.gravity(quat)), yaw, linear, angular]


def _rows(robots: Robots) -> np.ndarray | slice:
    return slice(None) if robots is None else robots
