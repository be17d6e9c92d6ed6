"""One LIBERO scene that plays any number of episodes, by swapping their states in and out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.tasks.libero.upstream import Problem

Vector = NDArray[np.float64]

WAIT = np.array([0, 0, 0, 0, 0, 0, -1.0])
SETTLE_TICKS = 10
"""Objects start in the air. Evaluations of LIBERO wait this long for them to land."""
PLACEMENT_TRIES = 100


@dataclass(frozen=True)
class Snapshot:
    """All that differs between two episodes of one scene."""

    physics: Vector
    body_pos: Vector
    body_quat: Vector
    goal_orientation: Vector
    gripper: Vector


@dataclass(frozen=True)
class Poses:
    """Metres, in the world's frame. The item is what must be moved, and the place is where to."""

    hand: Vector
    hand_axes: Vector
    hand_velocity: Vector
    hand_quat: Vector
    """In the order w, x, y, z."""
    fingers: Vector
    item: Vector
    item_up: Vector
    place: Vector


class Simulator:
    """`step` gives the states that LIBERO's own gives, in less than half the time.

    LIBERO computes the dynamics three times in each 2 ms substep and polls every sensor. Here the
    controller runs between the two halves of one `mj_step`, and poses are read once a tick.
    """

    def __init__(self, problem: Problem, renders: bool = False) -> None:
        self.env = problem.build(renders)
        import mujoco  # only now, as building chooses the OpenGL back end

        self._mujoco = mujoco
        self.problem, self.published = problem, problem.initial_states()
        self.model, self.data = self.env.sim.model._model, self.env.sim.data._data
        self._robot = robot = self.env.robots[0]
        self._site = robot.eef_site_id
        self._hand = self.model.body(robot.robot_model.eef_name).id
        self._substeps = int(self.env.control_timestep / self.env.model_timestep)
        self._joints = np.array(robot.controller.qpos_index)
        self._dofs = np.array(robot.controller.qvel_index)
        self._arm_block = np.ix_(self._dofs, self._dofs)
        self._motors = np.array(robot._ref_joint_actuator_indexes)
        self._torque_limits = robot.torque_limits
        self._jacobian = np.zeros((6, self.model.nv))
        self._inertia = np.zeros((self.model.nv, self.model.nv))
        self._physics = mujoco.mjtState.mjSTATE_INTEGRATION

    def draw_state(self, generator: np.random.Generator) -> Vector:
        """A new initial state, from the Gaussian with the published ones' mean and covariance."""
        mean = self.published.mean(0)
        weights = generator.standard_normal(len(self.published)) / np.sqrt(len(self.published))
        return mean + weights @ (self.published - mean)

    def place(self, state: Vector, seed: int) -> None:
        """Start from `state`. It leaves out the furniture, which LIBERO places at random."""
        from robosuite.utils.errors import RandomizationError

        outside = np.random.get_state()
        np.random.set_state(np.random.RandomState(np.random.MT19937(seed)).get_state())
        try:
            for tries_left in reversed(range(PLACEMENT_TRIES)):
                try:
                    self.env.reset()
                    break
                except RandomizationError:
                    if not tries_left:
                        raise
        finally:
            np.random.set_state(outside)
        self._robot.gripper.current_action = np.zeros(2)  # a reset keeps the last episode's
        self.env.sim.set_state_from_flattened(state)
        self.env.sim.forward()

    def start(self, state: Vector, seed: int) -> None:
        """Place the objects and let them land."""
        self.place(state, seed)
        self.env.step(WAIT)  # LIBERO's first tick aims at the pose from before `state`
        for _ in range(SETTLE_TICKS - 1):
            self.step(WAIT)

    def step(self, action: Vector) -> bool:
        """Advance one tick, and say whether the goal is met."""
        mujoco, robot, controller = self._mujoco, self._robot, self._robot.controller
        for substep in range(self._substeps):
            mujoco.mj_step1(self.model, self.data)
            self._sense(controller)
            if not substep:
                controller.set_goal(action[:6])
            self.data.ctrl[self._motors] = controller.run_controller().clip(*self._torque_limits)
            robot.grip_action(robot.gripper, action[6:])
            mujoco.mj_step2(self.model, self.data)
        self.env._post_process()
        return bool(self.env._check_success())

    def _sense(self, controller: Any) -> None:
        """What the controller's `update` reads, without its own pass through the dynamics."""
        model, data, jacobian = self.model, self.data, self._jacobian
        self._mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], self._site)
        self._mujoco.mj_fullM(model, self._inertia, data.qM)
        controller.ee_pos = data.site_xpos[self._site].copy()
        controller.ee_ori_mat = data.site_xmat[self._site].reshape(3, 3).copy()
        controller.ee_pos_vel = jacobian[:3] @ data.qvel
        controller.ee_ori_vel = jacobian[3:] @ data.qvel
        controller.joint_pos, controller.joint_vel = data.qpos[self._joints], data.qvel[self._dofs]
        controller.J_full = jacobian[:, self._dofs]
        controller.J_pos, controller.J_ori = jacobian[:3, self._dofs], jacobian[3:, self._dofs]
        controller.mass_matrix = self._inertia[self._arm_block]
        controller.new_update = False

    def poses(self) -> Poses:
        names = self.env.obj_of_interest
        item, place = (self._frame(name) for name in (names[0], names[-1]))
        return Poses(
            hand=self.data.site_xpos[self._site].copy(),
            hand_axes=self.data.site_xmat[self._site].reshape(3, 3).copy(),
            hand_velocity=self._robot.controller.ee_pos_vel,
            hand_quat=self.data.xquat[self._hand].copy(),
            fingers=self.data.qpos[self._robot._ref_gripper_joint_pos_indexes],
            item=item.xpos.copy(),
            item_up=item.xmat[2::3].copy(),
            place=place.xpos.copy(),
        )

    def _frame(self, name: str) -> Any:
        """An object, or a region such as the inside of a drawer."""
        body = self.env.obj_body_id.get(name)
        return self.data.site(name) if body is None else self.data.body(body)

    def picture(self, camera: str, size: int) -> NDArray[np.uint8]:
        """Turned by 180° from what LIBERO gives, as in the data that openpi and others train on."""
        self.env.sim._render_context_offscreen.gl_ctx.make_current()  # each scene has its own
        return self.env.sim.render(size, size, camera_name=camera)[::-1, ::-1]

    def save(self) -> Snapshot:
        physics = np.empty(self._mujoco.mj_stateSize(self.model, self._physics))
        self._mujoco.mj_getState(self.model, self.data, physics, self._physics)
        return Snapshot(
            physics,
            self.model.body_pos.copy(),
            self.model.body_quat.copy(),
            self._robot.controller.goal_ori,
            self._robot.gripper.current_action,
        )

    def restore(self, snapshot: Snapshot) -> None:
        self.model.body_pos[:], self.model.body_quat[:] = snapshot.body_pos, snapshot.body_quat
        self._mujoco.mj_setState(self.model, self.data, snapshot.physics, self._physics)
        self._mujoco.mj_kinematics(self.model, self.data)
        self._robot.controller.goal_ori = snapshot.goal_orientation
        self._robot.gripper.current_action = snapshot.gripper
