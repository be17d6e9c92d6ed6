from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import segue
from segue.strategies import parse_strategy
from segue.strategies.rtc import mask_weights
from tests.scripted import Noisy, Scripted, make_spec, run


def test_masks_are_the_papers():
    exp = [1, 1, 0.5706, 0.2871, 0.1145, 0.0258]
    np.testing.assert_allclose(mask_weights(6, 2), exp, atol=5e-5)
    np.testing.assert_allclose(mask_weights(6, 2, "linear"), [1, 1, 0.8, 0.6, 0.4, 0.2])
    assert mask_weights(6, 2, "hard").tolist() == [1, 1, 0, 0, 0, 0]
    assert mask_weights(3, 5).tolist() == [1, 1, 1]


@given(
    st.integers(1, 60), st.integers(0, 70), st.sampled_from(["exp", "linear"]), st.integers(0, 9)
)
def test_mask_falls_from_one_and_ends_at_its_reach(rows, delay, mask, reach):
    weights = mask_weights(rows, delay, mask, reach)
    assert weights.shape == (rows,)
    assert (np.diff(weights) <= 0).all()
    assert np.count_nonzero(weights == 1) == min(delay, rows)
    assert np.count_nonzero(weights) == min(delay + reach, rows)


@pytest.mark.parametrize(("old", "expected"), [(0, [6, 6, 6]), (1, [6, 6, 6]), (2, [3, 6, 6])])
def test_blend_fades_over_a_short_overlap(old, expected):
    plan = segue.Blend().merge(np.zeros((old, 1)), np.full((3, 1), 6.0), make_spec().actions)
    assert plan[:, 0].tolist() == expected


@given(st.integers(1, 6), st.integers(0, 3), st.floats(0, 2))
def test_ensemble_averages_every_chunk_that_covers_the_tick(every, delay, decay):
    policy = Scripted()
    actions = run(segue.Executor(policy, segue.Ensemble(every, decay), simulate_delay=delay), 30)
    for tick, action in enumerate(actions):
        votes = [
            1000 * (n + 1) + tick - request.tick
            for n, request in enumerate(policy.requests)
            if request.tick + (delay if n else 0) <= tick < request.tick + 12
        ]
        assert action[0] == pytest.approx(
            np.average(votes, weights=np.exp(-decay * np.arange(len(votes))))
        )


def test_bid_keeps_the_finite_sample_nearest_the_plan_and_sends_no_prefix():
    samples = [5.0, np.nan, -5.0, 4.0, 9.0]
    policy = Scripted(lambda n, _: samples[n])
    assert run(segue.Executor(policy, segue.BID(4, samples=4), simulate_delay=0), 5)[-1] == 4
    assert len({request.seed for request in policy.requests}) == 5
    assert all(request.prefix is None for request in policy.requests)


def test_default_is_rtc_only_for_a_policy_that_inpaints():
    assert segue.Executor(Noisy(), simulate_delay=0).strategy == segue.RTC()
    assert segue.Executor(Scripted(), simulate_delay=0).strategy == segue.Blend()


@dataclass(frozen=True)
class Scaled(segue.Strategy):
    gain: float = 1.0


@pytest.mark.parametrize(
    ("text", "strategy"),
    [
        ("async", segue.Replace()),
        (" RTC: mask=hard, every=4 ", segue.RTC(4, "hard")),
        ("rtc:reach=None,exact=False,beta=2", segue.RTC(reach=None, exact=False, beta=2)),
        ("sync:block=false", segue.Sync(block=False)),
        (f"{__name__}:Scaled:gain=0.5", Scaled(gain=0.5)),
    ],
)
def test_strategy_is_read_as_typed(text, strategy):
    assert parse_strategy(text) == strategy


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rtk", "Unknown strategy"),
        ("rtc:mask=soft", "soft"),
        ("rtc:every", "name=value"),
        ("blend:mask=hard", "every, steps"),
        ("blend:every=0", "every"),
        ("json:JSONDecoder", "not a subclass"),
        ("no.such:Module", "Cannot import"),
    ],
)
def test_mistyped_strategy_is_named(text, message):
    with pytest.raises(segue.ConfigError, match=message):
        parse_strategy(text)
