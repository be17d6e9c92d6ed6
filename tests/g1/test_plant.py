from itertools import pairwise

import mujoco
import numpy as np
import pytest

from segue import ConfigError
from segue.g1 import robot
from segue.g1.plant import START, Plant

IN_THE_AIR = np.r_[0, 0, 50, START[3:]]


def test_facts_match_the_model():
    model = Plant().model
    assert [model.joint(i + 1).name for i in range(29)] == [f"{j}_joint" for j in robot.JOINTS]
    assert [model.body(i + 1).name.removesuffix("_link") for i in range(30)] == list(robot.BODIES)
    assert model.jnt_range[1:] == pytest.approx(np.c_[robot.JOINT_LOW, robot.JOINT_HIGH])
    assert model.body_mass.sum() == pytest.approx(33.34, abs=0.01)


def test_motors_follow_the_pd_law_inside_their_torque_speed_curve():
    plant, knee = Plant(4), 3
    speeds = [0, 1, 15, 20]  # the knee's top speed is 20
    plant.reset(qpos=IN_THE_AIR)
    plant.qvel[:, 6 + knee] = speeds
    target = np.tile(robot.DEFAULT_POSE, (4, 1))
    target[:, knee] += [5, 0.2, 5, 5]
    plant.step(target, substeps=1)
    assert plant.torque[:, knee] == pytest.approx([139, 0.2 * 99.1 - 6.309, 139 / 2, 0], abs=1e-6)


def test_new_gains_take_effect():
    plant = Plant()
    plant.set_gains(0, 3)
    plant.qvel[:, 6] = 2
    plant.step(robot.DEFAULT_POSE + 1, substeps=1)
    assert plant.torque[0, :2] == pytest.approx([-6, 0])


def test_push_gives_its_impulse_to_the_randomised_mass():
    plant = Plant(2)
    plant.set_dynamics(mass=[1, 1.1])
    plant.reset(qpos=IN_THE_AIR)
    for _ in range(25):
        plant.step(robot.DEFAULT_POSE, force=[100, 0, 0])
    assert plant.qvel[0, 0] / plant.qvel[1, 0] == pytest.approx(1.1, rel=0.02)
    assert plant.qvel[0, 0] == pytest.approx(50 / 33.34, rel=0.15)


def test_slippery_robot_slides_further():
    plant = Plant(2)
    plant.set_dynamics(friction=[0.05, 1])
    for tick in range(20):
        plant.step(robot.DEFAULT_POSE, force=[0, 60 * (tick > 5), 0])
    feet = plant.bodies(robot.FEET)[..., 1].mean(axis=1) + plant.qpos[:, 1]
    assert feet[0] > 0.015 > 0.005 > abs(feet[1])


def test_delay_of_a_tick_runs_the_previous_target():
    late, prompt = Plant(), Plant()
    late.set_dynamics(delay_s=0.02)
    targets = robot.DEFAULT_POSE + np.array([[0], [0.1], [-0.1], [0.2]])
    for before, now in pairwise(targets):
        late.step(now)
        prompt.step(before)
    assert late.qpos == pytest.approx(prompt.qpos)
    with pytest.raises(ConfigError, match="delay_s"):
        late.set_dynamics(delay_s=0.03)


def test_restored_plant_goes_on_exactly_alike():
    plant, other, rng = Plant(3), Plant(3), np.random.default_rng(0)
    plant.randomise(rng, np.arange(3))
    targets = robot.DEFAULT_POSE + 0.2 * rng.normal(size=(10, 29))
    for target in targets[:5]:
        plant.step(target)
    other.restore(plant.snapshot())
    for target in targets[5:]:
        plant.step(target)
        other.step(target)
    assert np.array_equal(plant.qpos, other.qpos)


def test_bodies_agree_with_mujocos_own_velocities():
    plant, rng = Plant(), np.random.default_rng(0)
    plant.reset(qpos=np.r_[1, 2, 3, 0.8, 0, 0, 0.6, robot.DEFAULT_POSE], qvel=rng.normal(size=35))
    data, twist = mujoco.MjData(plant.model), np.zeros(6)
    data.qpos, data.qvel = plant.qpos[0], plant.qvel[0]
    mujoco.mj_forward(plant.model, data)
    mujoco.mj_objectVelocity(plant.model, data, mujoco.mjtObj.mjOBJ_XBODY, 23, twist, 0)
    turn = data.xmat[1].reshape(3, 3).T
    expected = np.r_[turn @ (data.xpos[23] - data.xpos[1]), turn @ (twist[3:] - data.qvel[:3])]
    assert plant.bodies()[0, 22] == pytest.approx(expected)


def test_blow_up_is_a_fall_until_reset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to a file
    plant = Plant(2)
    plant.qvel[0] = 1e12
    plant.step(robot.DEFAULT_POSE)
    assert plant.fallen.tolist() == [True, False]
    plant.reset()
    assert not plant.fallen.any()


def test_gantry_holds_a_limp_robot_up():
    plant = Plant()
    plant.gantry = True
    plant.set_gains(0, 3)
    for _ in range(150):
        plant.step(robot.DEFAULT_POSE)
    assert plant.qpos[0, 2] > 0.7
    assert robot.tilt(plant.qpos[0, 3:7]) < 0.2
