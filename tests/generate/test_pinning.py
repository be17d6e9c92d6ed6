"""Training-time RTC."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import segue
from segue import RTC, ConfigError, Feature
from segue.generate import DiffusionPolicy, FlowPolicy, Normalization, RowTime, Scale
from segue.models import MODELS, ModelConfig
from tests.generate import zoo


def prefixed(kind="mixer", sampler=FlowPolicy, **options):
    spec = zoo.spec(observations={"state": Feature((zoo.STATE,))})
    model = ModelConfig(kind, 16, 1).build(spec, prefixed=True)
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    scales = Normalization(Scale(1, 0.3))
    return sampler(model, spec, 2, max_delay=3, normalization=scales, **options)


def delayed(delay, seed=0, rows=6):
    request = zoo.request(seed, rows)
    return replace(request, prefix=RTC().prefix(request.prefix.actions.astype("f4"), delay))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("sampler", [FlowPolicy, DiffusionPolicy])
def test_the_committed_rows_are_kept_and_the_rest_follow_only_them(kind, sampler):
    policy, request = prefixed(kind, sampler), delayed(2)
    chunk, plan = policy.predict(request), request.prefix.actions
    np.testing.assert_array_equal(chunk[:2], plan[:2])
    plan[2:] += 1
    np.testing.assert_array_equal(policy.predict(request), chunk)
    plan[1] += 1
    assert np.abs(policy.predict(request) - chunk)[2:].max() > 1e-4


def test_pinning_needs_no_backward_pass_until_the_delay_is_beyond_training():
    policy, differentiated = prefixed(), []
    policy.model.register_forward_pre_hook(lambda _, x: differentiated.append(x[0].requires_grad))
    policy.predict(delayed(3))
    policy.predict(delayed(4))
    assert differentiated == [False, False, True, True]


def test_beyond_training_the_policy_is_guided_like_any_other():
    policy = prefixed()
    plain = FlowPolicy(policy.model, policy.spec, 2, normalization=policy.normalization)
    np.testing.assert_allclose(policy.predict(delayed(4)), plain.predict(delayed(4)), 0, 1e-6)


def test_a_plan_shorter_than_the_delay_pins_only_its_own_rows():
    policy = prefixed()
    np.testing.assert_array_equal(*(policy.predict(delayed(d, rows=1)) for d in (1, 3)))


def test_a_model_with_a_time_for_each_row_is_scored_only_on_noisy_rows():
    actions, seen = torch.randn(64, zoo.HORIZON, zoo.DIM), set()

    def oracle(x, tau, observation):
        """Exact on noisy rows, and far off on clean ones."""
        clean = tau == 1
        assert torch.equal(x[clean], actions[clean])
        seen.update(clean.sum(1).tolist())
        return torch.where(clean[..., None], 100, (actions - x) / (1 - tau[..., None]))

    assert FlowPolicy(RowTime(oracle), zoo.spec(), max_delay=3).loss({}, actions) < 1e-6
    assert seen == {0, 1, 2, 3}


def test_a_bundle_pins_as_the_eager_policy_does(tmp_path):
    policy, requests = prefixed(), [delayed(seed % 6, seed) for seed in range(9)]
    fast = segue.load(segue.export(policy, requests[0].observation, tmp_path / "b", batches=[4]))
    expected = [policy.predict(request) for request in requests]
    np.testing.assert_allclose(fast.predict_batch(requests), expected, 0, 1e-5)


def test_a_delay_must_leave_a_row_to_predict():
    with pytest.raises(ConfigError, match="max_delay must be a whole number from 0 to 7"):
        FlowPolicy(zoo.Mlp(), zoo.spec(), max_delay=zoo.HORIZON)
