"""The public motion clips. A clip is (frames, 36) at 50 Hz, each row a `qpos`."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from segue.core.assets import Asset
from segue.core.errors import FormatError, needs_extra
from segue.g1 import robot
from segue.g1.mjcf import build_model
from segue.g1.teachers.public import TWIST2_URL

with needs_extra("g1-sim"):
    import mujoco

_KIMODO_URL = (
    "https://raw.githubusercontent.com/nv-tlabs/kimodo/7330e7ebc08b3e90791cf17eefdc7f65bb2050d5"
    "/kimodo/assets/demo/examples/kimodo-g1-rp"
)
_KIMODO = {
    "02_multi_text_ee_constraint": (
        "b970313a829200e2d224e8e699b3509ac0a812d1c92aac57c818a0e310b0b13d"
    ),
    "03_full_body_keyframes": "4714a70db9e5ec4b4875ae6163d4161192b778029be263e033bfb68e61dfbb56",
    "04_ee_constraint": "6cad86faf99cd4d951371622ab3eba097a6210fc18950dadd1da578dc1e7cd73",
    "05_root_path": "f0eaf2efd5d4120048ef56045c961af932ceb4f72f50034827182f310162164b",
    "08_text_object": "23032acb7b0db2c194c5d967529ac76ac0dc63920903fb504375090b9b83aba1",
}
_TWIST2 = {
    "006": "feb513be7686e0397b54e6e033d331fe600e682c2b7b979ac3141338f9150723",
    "010": "b2ff5023a27700251e81acdfa8e326e25644f74d82a3bd3d160d60e79e232bbf",
}
_ARRAY_MAKERS = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("numpy.core.multiarray", "scalar"),
    ("numpy.core.numeric", "_frombuffer"),
}


def resample(frames: np.ndarray, fps: float) -> np.ndarray:
    """A clip from (n, 36) frames at `fps`."""
    frames = np.array(frames, dtype=float)
    flips = np.sum(frames[1:, 3:7] * frames[:-1, 3:7], axis=1) < 0  # q and −q are one rotation
    frames[1:, 3:7] *= (-1.0) ** np.cumsum(flips)[:, None]
    times = np.arange(len(frames)) / fps
    ticks = np.arange(int(times[-1] * robot.HZ + 1e-6) + 1) * robot.DT
    clip = np.column_stack([np.interp(ticks, times, column) for column in frames.T])
    clip[:, 3:7] /= np.linalg.norm(clip[:, 3:7], axis=1, keepdims=True)
    return clip


def velocities(clip: np.ndarray) -> np.ndarray:
    """(frames, 35): each row's `qvel`, by forward differences. The last row repeats."""
    turn = robot.multiply(robot.conjugate(clip[:-1, 3:7]), clip[1:, 3:7])
    turn *= np.where(turn[:, :1] < 0, -1, 1)
    half_angle = np.arctan2(np.linalg.norm(turn[:, 1:], axis=1, keepdims=True), turn[:, :1])
    rotation = 2 * turn[:, 1:] / np.sinc(half_angle / np.pi)
    change = np.diff(clip, axis=0)
    rates = robot.HZ * np.c_[change[:, :3], rotation, change[:, 7:]]
    return np.r_[rates, rates[-1:]]


def reference(clip: np.ndarray) -> np.ndarray:
    """(frames, 35), TWIST2's command: vx, vy, height, roll, pitch, yaw rate and the joints."""
    quat, qvel = clip[:, 3:7], velocities(clip)
    forward = robot.rotate(robot.conjugate(quat), qvel[:, :3])[:, :2]
    lean = robot.roll_pitch(robot.gravity(quat))
    return np.c_[forward, clip[:, 2], lean, qvel[:, 5], clip[:, 7:]]


class _ArraysOnly(pickle.Unpickler):
    """Rebuilds NumPy arrays and plain containers, and can call nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if (module.replace("._core.", ".core."), name) not in _ARRAY_MAKERS:
            raise FormatError(f"The clip holds more than arrays: it asks for {module}.{name}.")
        return super().find_class(module, name)


def convert_twist2(downloads: list[Path], out: Path) -> None:
    """`Asset` has checked the pickle's hash. Its first 25 frames are the recording settling."""
    with downloads[0].open("rb") as file:
        motion = _ArraysOnly(file).load()
    quat = np.roll(motion["root_rot"], 1, axis=1)
    frames = np.c_[motion["root_pos"], quat, motion["dof_pos"]][25:]
    np.save(out, resample(frames, float(motion["fps"])).astype(np.float32))


def convert_kimodo(downloads: list[Path], out: Path) -> None:
    """Kimodo gives each link's orientation, y up and z forward, with toes and hands as well."""
    with np.load(downloads[0]) as motion:
        links = np.delete(motion["global_rot_mats"], [7, 14, 25, 33], axis=1).astype(float)
        position = motion["posed_joints"][:, 0, [2, 0, 1]]
    links = links[..., [2, 0, 1], :][..., [2, 0, 1]]
    quats = np.zeros((*links.shape[:2], 4))
    for index in np.ndindex(links.shape[:2]):
        mujoco.mju_mat2Quat(quats[index], links[index].ravel())
    model = build_model()
    at_zero = robot.multiply(quats[:, model.body_parentid[2:] - 1], model.body_quat[2:])
    turn = robot.multiply(robot.conjugate(at_zero), quats[:, 1:])
    angles = 2 * np.arctan(np.sum(turn[..., 1:] * model.jnt_axis[1:], axis=2) / turn[..., 0])
    frames = np.c_[position, quats[:, 0], angles.clip(robot.JOINT_LOW, robot.JOINT_HIGH)]
    np.save(out, resample(frames, 30).astype(np.float32))


PUBLIC = {
    Path(asset.name).stem: asset
    for asset in (
        *(
            Asset(
                f"g1/clips/kimodo_{folder[:2]}.npy",
                {f"{_KIMODO_URL}/{folder}/motion.npz": digest},
                convert_kimodo,
            )
            for folder, digest in _KIMODO.items()
        ),
        *(
            Asset(
                f"g1/clips/twist2_walk_{number}.npy",
                {f"{TWIST2_URL}/example_motions/0807_yanjie_walk_{number}.pkl": digest},
                convert_twist2,
            )
            for number, digest in _TWIST2.items()
        ),
    )
}


def load(name: str) -> np.ndarray:
    return np.asarray(np.load(PUBLIC[name].path()), dtype=float)


def shipped_states() -> np.ndarray:
    """(n, 71): the `qpos` and `qvel` of the public clips' upright frames."""
    states = np.concatenate([np.c_[clip, velocities(clip)] for clip in map(load, PUBLIC)])
    return states[(robot.tilt(states[:, 3:7]) < 0.8) & (states[:, 2] > 0.45)]
