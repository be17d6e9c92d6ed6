"""Three public G1 policies, adapted to Segue's observations and gains.

Each was trained with stiffnesses of its own. Its target u′ becomes one that asks this plant for the
same torque: u = q + (kp′ / kp)·(u′ − q). The inverse tells it which action was really applied.
"""

from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np

from segue.core.assets import Asset
from segue.core.errors import needs_extra
from segue.g1 import goals, robot
from segue.g1.robot import OBS_DQ, OBS_GRAVITY, OBS_GYRO, OBS_Q, OBS_SENT

with needs_extra("g1-sim"):
    import onnx
    import onnxruntime

_GITHUB = "https://raw.githubusercontent.com"
TWIST2_URL = f"{_GITHUB}/amazon-far/TWIST2/d5c7108e9ef82d1b8770e5b692f27a1294f3aa8a/assets"
_FALCON_URL = f"{_GITHUB}/LeCAR-Lab/FALCON/25ad085bcb6052b6a192712bb5fd6c149f360787"
_UNITREE_URL = (
    f"{_GITHUB}/unitreerobotics/unitree_rl_mjlab/5b7e39658e33ec63b9283688ef23b38434c9d5c5"
    "/deploy/robots/g1/config/policy/velocity/v0/exported"
)


def merge_weights(downloads: list[Path], out: Path) -> None:
    """Join an ONNX graph and its file of external weights."""
    model = onnx.load(downloads[0], load_external_data=False)
    weights = downloads[1].read_bytes()
    for tensor in model.graph.initializer:
        if where := {entry.key: entry.value for entry in tensor.external_data}:
            tensor.raw_data = weights[int(where.get("offset", 0)) :][: int(where["length"])]
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
    onnx.save(model, out)


@cache
def _session(path: Path) -> onnxruntime.InferenceSession:
    """A graph that was exported for one robot, opened for any number."""
    model = onnx.load(path)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "robots"
    del model.graph.value_info[:]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class PublicTeacher:
    """Drives `count` robots. Call `act` in every tick, also while another controller drives."""

    ASSET: ClassVar[Asset]
    KP: ClassVar[np.ndarray]
    POSE: ClassVar[np.ndarray]
    SCALE: ClassVar[float | np.ndarray]
    FRAMES: ClassVar[tuple[int, int]]  # how many the network sees, and their width
    LIMIT: ClassVar[float] = 100  # a falling policy feeds on its own output until that overflows

    def __init__(self, count: int) -> None:
        self.frames = np.zeros((count, *self.FRAMES), np.float32)
        self.q, self.offset = np.zeros((2, count, robot.DOF))

    def act(
        self,
        observation: np.ndarray,
        command: np.ndarray,
        fresh: np.ndarray,
        needed: np.ndarray | slice = slice(None),
    ) -> np.ndarray:
        """PD targets for the `needed` robots. `fresh` marks those whose episode starts now."""
        own_target = self.q + robot.KP / self.KP * (observation[:, OBS_SENT] - self.q)
        applied = np.clip((own_target - self.offset) / self.SCALE, -self.LIMIT, self.LIMIT)
        applied[fresh] = self.frames[fresh] = 0
        self.frames[:, :-1] = self.frames[:, 1:]
        self.frames[:, -1] = np.concatenate(self._frame(observation, command, applied), axis=1)
        self.q, self.offset[:] = observation[:, OBS_Q].copy(), self._offset(command)

        if not len(q := self.q[needed]):
            return q
        session = _session(self.ASSET.path())
        inputs = {session.get_inputs()[0].name: self._input(self.frames[needed])}
        action = np.clip(session.run(None, inputs)[0], -self.LIMIT, self.LIMIT)
        return q + self.KP / robot.KP * (self.offset[needed] + self.SCALE * action - q)

    def _frame(self, seen: np.ndarray, command: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
        raise NotImplementedError

    def _offset(self, command: np.ndarray) -> np.ndarray:
        return self.POSE

    def _input(self, frames: np.ndarray) -> np.ndarray:
        return frames.reshape(len(frames), -1)


class Falcon(PublicTeacher):
    """LeCAR Lab's FALCON. Its command is vx, vy, wz, height, 1 to step or 0, and 14 arm angles."""

    ASSET = Asset(
        "g1/teachers/falcon_g1_29dof.onnx",
        {
            f"{_FALCON_URL}/sim2real/models/falcon/g1_29dof.onnx": (
                "8ac8f51875b878a79d9b5782e702b66572697e204ed262e2002b55631f3105d0"
            )
        },
    )
    KP = robot.per_joint([100, 100, 100, 200, 20, 20], [300] * 3, [90, 60, 20, 60, 4, 4, 4])
    POSE = robot.symmetric_pose([-0.1, 0, 0, 0.3, -0.2, 0], [0] * 7)
    SCALE = 0.25
    FRAMES = (5, 115)

    @staticmethod
    def command(goal: np.ndarray, observation: np.ndarray, height: np.ndarray) -> np.ndarray:
        """References a short way from the present pose towards `goal`, so that none jumps."""
        stepping, wanted = goals.stepping(goal), goal[:, goals.HEIGHT]
        wanted = np.where(stepping, wanted, np.clip(wanted, height - 0.1, height + 0.1))
        arms = observation[:, robot.ARMS]
        arms = np.clip(goal[:, goals.ARMS], arms - 0.2, arms + 0.2)
        return np.c_[goal[:, goals.VELOCITY], wanted, stepping, arms]

    def _frame(self, seen: np.ndarray, command: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
        return [
            last,
            0.25 * seen[:, OBS_GYRO],
            command[:, [2, 3, 0, 1, 4]] * [1, 2, 1, 1, 1],
            np.zeros((len(seen), 3)),  # the waist's command
            seen[:, OBS_Q] - self.POSE,
            0.05 * seen[:, OBS_DQ],
            seen[:, OBS_GRAVITY],
            command[:, 5:],
        ]

    def _offset(self, command: np.ndarray) -> np.ndarray:
        return self.POSE + np.pad(command[:, 5:], [(0, 0), (robot.ARMS.start, 0)])


class UnitreeVelocity(PublicTeacher):
    """Unitree's velocity policy. Its command is vx, vy and wz."""

    ASSET = Asset(
        "g1/teachers/unitree_velocity_v0.onnx",
        {
            f"{_UNITREE_URL}/policy.onnx": (
                "99d7bf0c7b9d8305c2298a67353647a729f431bc21e3a58a2d102965512df1c6"
            ),
            f"{_UNITREE_URL}/policy.onnx.data": (
                "ff265c0e1f8f29a702ab989110d7b8265fb8e5d88ccca8c721f47e8c2bec1db8"
            ),
        },
        merge_weights,
    )
    KP = robot.per_joint(
        [40.2, 99.1, 40.2, 99.1, 28.5, 28.5], [40.2, 28.5, 28.5], [14.3] * 5 + [16.8] * 2
    )
    POSE = robot.DEFAULT_POSE
    SCALE = robot.per_joint(
        [0.55, 0.35, 0.55, 0.35, 0.44, 0.44], [0.35, 0.44, 0.44], [0.44] * 5 + [0.07] * 2
    )
    FRAMES = (1, 96)

    def _frame(self, seen: np.ndarray, command: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
        joints = [seen[:, OBS_Q] - self.POSE, seen[:, OBS_DQ]]
        return [seen[:, OBS_GYRO], seen[:, OBS_GRAVITY], command, *joints, last]


class Twist2(PublicTeacher):
    """Amazon FAR's TWIST2 motion tracker. Its command is a row of `clips.reference`."""

    ASSET = Asset(
        "g1/teachers/twist2_1017_25k.onnx",
        {
            f"{TWIST2_URL}/ckpts/twist2_1017_25k.onnx": (
                "126ab9089b6ca0be8b6582fc9ef17b0b6c6d6577378f9324a2e10d580fe48f2e"
            )
        },
    )
    KP = robot.per_joint([100, 100, 100, 150, 40, 40], [150] * 3, [40] * 4 + [4] * 3)
    POSE = robot.symmetric_pose([-0.2, 0, 0, 0.4, -0.2, 0], [0, 0.4, 0, 1.2, 0, 0, 0])
    SCALE = 0.5
    FRAMES = (11, 127)
    LIMIT = 10
    REFERENCE = 35
    _SPEED_SCALE = 0.05 * robot.per_joint([1, 1, 1, 1, 0, 0], [1] * 3, [1] * 7)

    def _frame(self, seen: np.ndarray, command: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
        return [
            command,
            0.25 * seen[:, OBS_GYRO],
            robot.roll_pitch(seen[:, OBS_GRAVITY]),
            seen[:, OBS_Q] - self.POSE,
            seen[:, OBS_DQ] * self._SPEED_SCALE,
            last,
        ]

    def _input(self, frames: np.ndarray) -> np.ndarray:
        present = frames[:, -1]
        return np.c_[present, super()._input(frames[:, :-1]), present[:, : self.REFERENCE]]
