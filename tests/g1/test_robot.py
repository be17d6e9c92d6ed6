import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segue import ObservationError
from segue.g1 import robot

mujoco = pytest.importorskip("mujoco")

UPRIGHT = {"q": np.zeros(29), "dq": np.zeros(29), "quat": [1, 0, 0, 0], "gyro": np.zeros(3)}


@given(st.floats(-3, 3), st.floats(-1.5, 1.5), st.floats(-3, 3))
def test_orientation_maths_agrees_with_mujoco(roll, pitch, yaw):
    quat, matrix, vector = np.zeros(4), np.zeros(9), np.array([0.3, -0.7, 0.2])
    mujoco.mju_euler2Quat(quat, [yaw, pitch, roll], "zyx")
    mujoco.mju_quat2Mat(matrix, quat)
    matrix = matrix.reshape(3, 3)
    assert robot.gravity(quat) == pytest.approx(-matrix[2])
    assert robot.rotate(quat, vector) == pytest.approx(matrix @ vector)
    assert robot.heading(quat) == pytest.approx(yaw, abs=1e-9)
    assert robot.roll_pitch(robot.gravity(quat)) == pytest.approx([roll, pitch], abs=1e-9)
    assert robot.multiply(quat, robot.conjugate(quat)) == pytest.approx([1, 0, 0, 0])
    assert robot.to_heading_frame(matrix[:, 0], yaw)[1] == pytest.approx(0, abs=1e-9)


def test_mirrored_observation_is_the_observation_of_the_mirrored_robot():
    q, dq, sent = np.random.default_rng(0).normal(size=(3, 29))
    quat, gyro = np.array([0.8, 0.2, -0.4, 0.4]), np.array([0.1, 0.2, 0.3])
    seen = robot.observation(q, dq, quat, gyro, sent)
    q, dq, sent = map(robot.mirror, (q, dq, sent))
    mirrored = robot.observation(q, dq, quat * [1, -1, 1, -1], gyro * [-1, 1, -1], sent)
    assert seen[robot.OBS_MIRROR] * robot.OBS_MIRROR_SIGN == pytest.approx(mirrored)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"q": np.zeros(23)}, r"q must have shape \(29,\), not \(23,\)"),
        ({"gyro": [0, np.nan, 0]}, r"gyro must be finite, but \[1\] is nan"),
        ({"quat": np.zeros(4)}, "unit quaternion"),
        ({"position": "here"}, "position must be 2 numbers"),
        ({"dq": None}, "dq must have shape"),
    ],
)
def test_bad_state_is_refused_by_name(wrong, message):
    with pytest.raises(ObservationError, match=message):
        robot.State(**UPRIGHT | wrong)


def test_state_keeps_its_own_copy():
    q = np.zeros(29)
    state = robot.State(**UPRIGHT | {"q": q})
    q[0] = 1
    assert state.q[0] == 0
