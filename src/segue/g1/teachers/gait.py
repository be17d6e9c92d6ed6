"""The main teacher: a small network for legs and waist, trained by `segue g1 tune`.

It sees the goal and the last four observations, and nothing that a student cannot.
"""

import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from segue.core.errors import ConfigError, FormatError, needs_extra
from segue.core.files import staged_file
from segue.g1 import goals, robot

with needs_extra("g1-sim"):
    from safetensors import SafetensorError, safe_open
    from safetensors.numpy import save_file

SHIPPED = Path(__file__).with_name("gait.safetensors")
FORMAT = "segue-g1-teacher/1"
HISTORY, ACTIONS = 4, 15
ACTION_SCALE = robot.per_joint([0.7, 0.35, 0.45, 0.45, 0.44, 0.3], [0.25, 0.2, 0.25], [1] * 7)[:15]

Weights = Mapping[str, np.ndarray]  # of a torch Sequential that has a SiLU after each hidden layer

_ONES = np.ones(robot.DOF)
_CENTRE = np.r_[robot.DEFAULT_POSE, 0 * _ONES, 0, 0, -1, 0, 0, 0, robot.DEFAULT_POSE].astype("f4")
_SCALE = np.r_[2 * _ONES, 0.2 * _ONES, [4] * 3, [0.6] * 3, _ONES].astype("f4")
_SCALE[robot.ARMS] = 0.7
_LOWER = np.r_[0:15, 29:44, 58:79]  # the columns of an observation that are not about the arms
_COLUMNS = np.r_[
    np.add.outer(robot.OBS_DIM * np.arange(HISTORY), _LOWER).ravel(),
    robot.OBS_DIM * (HISTORY - 1) + np.r_[robot.ARMS],
]
GOAL_SCALE = np.array([2, 3, 1.5, 8, 2])  # the last inputs: vx, vy, wz, height, and 1 to stand
INPUTS = len(_COLUMNS) + len(GOAL_SCALE)
_BEND = robot.per_joint([-2.5, 0, 0, 4.6, -2.1, 0], [0] * 3, [0] * 7)  # rad per m of height

# The mirror image of inputs x is x[MIRROR] * MIRROR_SIGN.
_MIRRORED = _COLUMNS // robot.OBS_DIM * robot.OBS_DIM + robot.OBS_MIRROR[_COLUMNS % robot.OBS_DIM]
MIRROR = np.r_[[_COLUMNS.tolist().index(column) for column in _MIRRORED], len(_COLUMNS) : INPUTS]
MIRROR_SIGN = np.r_[robot.OBS_MIRROR_SIGN[_COLUMNS % robot.OBS_DIM], 1, -1, -1, 1, 1]


class History:
    """The last observations of `count` robots, scaled. A new episode repeats its first one."""

    def __init__(self, count: int) -> None:
        self.frames = np.zeros((count, HISTORY, robot.OBS_DIM), np.float32)

    def add(self, observation: np.ndarray, fresh: np.ndarray) -> None:
        self.frames[:, :-1] = self.frames[:, 1:]
        self.frames[:, -1] = scaled(observation)
        self.frames[fresh] = self.frames[fresh, -1:]

    def inputs(self, goal: np.ndarray) -> np.ndarray:
        """(count, INPUTS)."""
        frames = self.frames - (bend(goal) * _SCALE).astype("f4")[:, None]
        seen = frames.reshape(len(goal), -1).take(_COLUMNS, axis=1)
        standing = ~goals.stepping(goal)
        squat = standing * (goal[:, goals.HEIGHT] - goals.NORMAL_HEIGHT)
        wanted = np.c_[goal[:, goals.VELOCITY], squat, standing]
        return np.concatenate([seen, wanted * GOAL_SCALE], axis=1, dtype=np.float32)


def bend(goal: np.ndarray) -> np.ndarray:
    """(count, 93): how much further a low walk bends the legs, in the columns of an observation.

    FALCON cannot walk low. So the bend is hidden from the network, and added to what it asks for.
    """
    depth = goals.stepping(goal) * (goals.NORMAL_HEIGHT - goal[:, goals.HEIGHT])
    return depth[:, None] * np.r_[_BEND, np.zeros(35), _BEND]


def scaled(observation: np.ndarray) -> np.ndarray:
    return (observation - _CENTRE) * _SCALE


def forward(weights: Weights, inputs: np.ndarray) -> np.ndarray:
    """(count, ACTIONS)."""
    x = inputs
    for layer in range(0, len(weights), 2):
        if layer:
            x = 0.5 * x * (1 + np.tanh(0.5 * x))  # SiLU, in a form that cannot overflow
        x = x @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]
    return x


def to_action(target: np.ndarray) -> np.ndarray:
    return (target - robot.DEFAULT_POSE)[:, robot.LOWER_BODY] / ACTION_SCALE


def to_target(action: np.ndarray, observation: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """(count, 29). Arms head for their goal at a bounded torque, and swing when at rest."""
    q, arms = observation[:, robot.OBS_Q], goal[:, goals.ARMS].reshape(-1, 2, 7).copy()
    at_rest = np.abs(arms - robot.DEFAULT_POSE[robot.ARMS].reshape(2, 7)).max(axis=2) < 0.01
    stride = q[:, 6:7] - q[:, 0:1]  # the hips' pitches: positive when the left leg leads
    arms[..., 0] += 0.3 * stride * at_rest * [1, -1]
    reach = np.clip(arms.reshape(-1, 14), q[:, robot.ARMS] - 0.22, q[:, robot.ARMS] + 0.22)
    legs = robot.DEFAULT_POSE[robot.LOWER_BODY] + ACTION_SCALE * action
    target = np.c_[legs, reach] + bend(goal)[:, robot.OBS_Q]
    return np.clip(target, robot.TARGET_LOW, robot.TARGET_HIGH)


class Gait:
    """Drives `count` robots to their goals. Call `act` in every tick."""

    def __init__(self, count: int, weights: Weights) -> None:
        self.weights, self.history = weights, History(count)

    def act(self, observation: np.ndarray, goal: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """(count, 29) PD targets. `fresh` marks the robots whose episode starts now."""
        self.history.add(observation, fresh)
        return to_target(forward(self.weights, self.history.inputs(goal)), observation, goal)


def checksum(weights: Weights) -> str:
    arrays = (array.astype(np.float16) for _, array in sorted(weights.items()))
    return str(zlib.crc32(b"".join(array.tobytes() for array in arrays)))


def save(weights: Weights, path: Path, ticks: int) -> None:
    halves = {name: array.astype(np.float16) for name, array in weights.items()}
    with staged_file(path) as scratch:
        save_file(
            halves, scratch, {"format": FORMAT, "ticks": str(ticks), "crc32": checksum(halves)}
        )


def load(path: str | Path | None = None) -> Weights:
    """The weights in `path`, or those that ship with Segue."""
    path = Path(path or SHIPPED)
    if not path.is_file():
        raise ConfigError(f"There is no teacher file {path}. `segue g1 tune` writes one.")
    try:
        with safe_open(path, "numpy") as file:
            header, names = file.metadata() or {}, file.keys()
            weights = {name: file.get_tensor(name).astype(np.float32) for name in names}
    except SafetensorError as error:
        raise FormatError(f"{path} is damaged, or is not a teacher: {error}.") from error
    if (found := header.get("format")) != FORMAT:
        raise FormatError(f"{path} has format {found!r}, and this release reads {FORMAT!r}.")
    if header.get("crc32") != checksum(weights):
        raise FormatError(f"{path} is damaged: its checksum is wrong.")
    return weights
