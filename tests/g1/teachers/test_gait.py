import numpy as np
import pytest
from safetensors.numpy import save_file

from segue import ConfigError, FormatError
from segue.g1 import goals, robot
from segue.g1.teachers import gait


def test_mirrored_inputs_are_the_inputs_of_the_mirrored_robot():
    seen, mirrored = gait.History(1), gait.History(1)
    for observation in np.random.default_rng(0).normal(size=(4, 1, robot.OBS_DIM)):
        seen.add(observation, np.array([False]))
        mirrored.add(observation[:, robot.OBS_MIRROR] * robot.OBS_MIRROR_SIGN, np.array([False]))
    inputs = seen.inputs(np.array([goals.goal(0.5, 0.2, 0.3, 0.7)]))
    expected = mirrored.inputs(np.array([goals.goal(0.5, -0.2, -0.3, 0.7)]))
    assert inputs[:, gait.MIRROR] * gait.MIRROR_SIGN == pytest.approx(expected, abs=1e-6)


def test_file_that_is_no_teacher_is_refused(tmp_path):
    path = tmp_path / "teacher.safetensors"
    with pytest.raises(ConfigError, match="segue g1 tune"):
        gait.load(path)
    path.write_bytes(gait.SHIPPED.read_bytes()[:-9])
    with pytest.raises(FormatError, match="damaged"):
        gait.load(path)
    path.write_bytes(gait.SHIPPED.read_bytes()[:-4] + b"1234")
    with pytest.raises(FormatError, match="checksum"):
        gait.load(path)
    save_file({"x": np.zeros(1)}, path, {"format": "segue-g1-teacher/2"})
    with pytest.raises(FormatError, match="teacher/2"):
        gait.load(path)
