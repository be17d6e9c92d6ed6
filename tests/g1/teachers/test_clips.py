import pickle

import mujoco
import numpy as np
import pytest

from segue import FormatError
from segue.g1.mjcf import build_model
from segue.g1.teachers import clips


def test_resampling_keeps_time_and_ignores_the_quaternions_sign():
    frames = np.zeros((31, 36))
    frames[:, 0], frames[:, 3] = np.arange(31) / 30, (-1) ** np.arange(31)
    clip = clips.resample(frames, 30)
    assert clip[:, 0] == pytest.approx(np.arange(51) / 50)
    assert clip[:, 3] == pytest.approx(1)


def test_twist2_pickle_becomes_a_clip(tmp_path):
    clip = clips.load("twist2_walk_010")
    quat = clip[:, [4, 5, 6, 3]]
    motion = {"fps": np.float64(50), "root_pos": clip[:, :3], "root_rot": quat, "names": ["pelvis"]}
    for protocol in (3, 4, 5):
        (tmp_path / "in").write_bytes(
            pickle.dumps(motion | {"dof_pos": clip[:, 7:].copy()}, protocol)
        )
        clips.convert_twist2([tmp_path / "in"], tmp_path / "out.npy")
        assert np.abs(np.load(tmp_path / "out.npy")) == pytest.approx(np.abs(clip[25:]), abs=1e-5)


def test_pickle_that_calls_anything_else_is_refused(tmp_path):
    class Call:
        def __reduce__(self):
            return np.save, (str(tmp_path / "ran.npy"), 1)

    (tmp_path / "in").write_bytes(pickle.dumps({"root_pos": Call()}))
    with pytest.raises(FormatError, match=r"numpy\.save"):
        clips.convert_twist2([tmp_path / "in"], tmp_path / "out.npy")
    assert not (tmp_path / "ran.npy").exists()


def test_kimodo_link_rotations_become_the_joint_angles_that_made_them(tmp_path):
    frames, model = clips.load("kimodo_08")[::10], build_model()
    data, y_up = mujoco.MjData(model), np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    links = np.r_[0:7, 6, 7:13, 12, 13:23, 22, 23:30, 29] + 1  # toes and hands repeat their parents
    rotations, positions = [], []
    for data.qpos in frames:
        mujoco.mj_kinematics(model, data)
        rotations.append(y_up @ data.xmat[links].reshape(-1, 3, 3) @ y_up.T)
        positions.append(data.xpos[links] @ y_up.T)
    np.savez(tmp_path / "in.npz", global_rot_mats=rotations, posed_joints=positions)
    clips.convert_kimodo([tmp_path / "in.npz"], tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy") == pytest.approx(clips.resample(frames, 30), abs=1e-4)
