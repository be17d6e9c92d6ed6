import numpy as np
import pytest
import torch

import segue
from segue.g1 import Command, Controller, State, robot
from segue.g1.model.export import eager
from tests.g1 import tiny
from tests.g1.model.test_actor import CASES

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("error:The model waits"),
]


@pytest.mark.parametrize(("size", "sampling"), CASES)
def test_each_graph_gives_the_cpus_numbers(size, sampling):
    costs = [lambda motion: motion.square().sum()] if size.state_slots else []
    cpu, gpu = (eager(tiny.network(size), sampling, costs, device) for device in ("cpu", "cuda"))
    for name in cpu:
        for seed in range(2):
            arrays = tiny.arrays(tiny.network(size), sampling, seed)
            for key, wanted in cpu[name](arrays).items():
                np.testing.assert_allclose(gpu[name](arrays)[key], wanted, 1e-3, 1e-3)


def test_the_shipped_policy_gives_the_cpus_targets():
    controllers = [Controller.load(device=device) for device in ("cpu", "cuda")]
    for controller in controllers:
        controller.command = Command("walk", velocity=(0.5, 0, 0))
    for tick in range(5):
        q = robot.DEFAULT_POSE + 0.01 * tick
        state = State(q=q, dq=0 * q, quat=np.array([1.0, 0, 0, 0]), gyro=np.zeros(3))
        np.testing.assert_allclose(*(each.step(state) for each in controllers), 0, 1e-4)
    policies = [segue.load("g1", device=device) for device in ("cpu", "cuda")]
    request = segue.Request(policies[0].example_observation)
    np.testing.assert_allclose(*(each.predict(request) for each in policies), 0, 1e-4)
