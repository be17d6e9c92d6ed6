import numpy as np
import pytest

import segue
from segue.core.policy import Prefix
from segue.core.stacked import Stacked, redrawn
from segue.tasks import make_task


@pytest.mark.parametrize("mode", ["unguided", "exact", "identity", "pinned"])
def test_stacked_requests_pack_as_their_list_does(mode):
    policy, observation = segue.load("demo"), make_task("demo").reset(range(5))
    policy.max_delay = 4 * (mode == "pinned")
    plans = np.random.default_rng(0).normal(size=(5, 7, 2))
    prefix = Prefix(plans, np.linspace(1, 0, 7), 3, 2.0, mode == "exact")
    stacked = Stacked(observation, 3, [9, 8, 7, 7, 5], None if mode == "unguided" else prefix)
    batches = []
    policy.run = lambda batch: batches.append(batch) or 0.0
    for requests in (stacked, list(stacked), redrawn(stacked, 3), redrawn(list(stacked), 3)):
        policy.predict_batch(requests)
    assert batches[0].mode == mode
    for whole, each in (batches[:2], batches[2:]):
        assert (whole.mode, whole.arrays().keys()) == (each.mode, each.arrays().keys())
        for name, array in each.arrays().items():
            np.testing.assert_array_equal(whole.arrays()[name], array, strict=True)


def test_remembered_noise_cannot_be_spoilt():
    stacked = Stacked({}, 0, [1, 2])
    stacked.noise((3, 2))[...] = 0
    np.testing.assert_array_equal(stacked.noise((3, 2))[1], stacked[1].noise((3, 2)))
