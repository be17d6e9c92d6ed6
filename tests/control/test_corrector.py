import time
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import segue
from segue.strategies import parse_strategy
from tests.reflex.made import SEEN, Follower, echo, state
from tests.scripted import Scripted


def steady(bound=1.0, answer=lambda number, request: 0.0, column=0, **spec):
    policy = Scripted(answer, observations=SEEN, **spec)
    policy.fingerprint = "steady"
    return echo(policy, bound, column)


def commands(policy, observations, strategy=None, delay=2, **options):
    strategy = strategy or segue.Replace(reflex=True)
    with segue.Executor(policy, strategy, simulate_delay=delay, timeout=60, **options) as executor:
        return np.array([executor.step(each) for each in observations])


@pytest.mark.parametrize("name", ["sync", "replace", "blend", "ensemble", "bid", "rtc"])
def test_it_corrects_any_strategy_from_the_newest_observation(name):
    seen = [state(each) for each in (0.1, 0.2, -0.3, 0.4)]
    sent = commands(steady(inpaints=True), seen, parse_strategy(f"{name}+reflex"))
    assert sent[:, 0] == pytest.approx([0, 0.2, -0.3, 0.4])
    assert not commands(steady(inpaints=True), seen, parse_strategy(name)).any()


def test_a_plan_made_from_this_very_observation_is_left_alone():
    strategy = segue.Replace(every=1, reflex=True)
    assert not commands(steady(), [state(0.5)] * 6, strategy, delay=0).any()


def test_it_sees_the_age_of_the_plan_and_its_history():
    ages = commands(steady(20, column=6), [state(0)] * 8)
    assert ages[:, 0] == pytest.approx([0, 1, 2, 3, 4, 5, 2, 3])
    oldest = commands(steady(20, history=3), map(state, range(1, 6)))
    assert oldest[:, 0] == pytest.approx([0, 1, 1, 2, 3])


def test_the_correction_is_bounded_guarded_and_never_discrete():
    policy = steady(0.5, dim=4, discrete=(1,), high=(9, 9, 0.25, 9), max_step=(9, 9, 9, 0.125))
    assert commands(policy, [state(7)] * 2)[-1].tolist() == [0.5, 0, 0.25, 0.125]


def test_the_robots_own_discrete_dimensions_count():
    space = segue.ActionSpace(2, "delta", discrete=(0,))
    assert commands(steady(dim=2), [state(7)] * 2, actions=space)[-1].tolist() == [0, 1]


UNFIT = [state(np.nan), state(np.inf), state(31), {}, {"state": np.zeros(2)}, {"state": "text"}]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unfit", UNFIT)
def test_an_unfit_observation_ends_a_delta_correction_at_once_and_fades_a_position(unfit):
    seen, strategy = [state(1)] * 7 + [unfit] * 5, segue.Replace(every=20, reflex=True)
    sent = commands(steady(dim=2, kind=("delta", "position"), hz=50, horizon=30), seen, strategy)
    assert sent[6:, 0] == pytest.approx([1, 0, 0, 0, 0, 0])
    assert sent[:, 1] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1, 1, 0.8, 0.6, 0.4, 0.2, 0])


def test_a_stale_observation_is_not_corrected_from():
    strategy = segue.Replace(reflex=True)
    with segue.Executor(steady(), strategy, simulate_delay=1, max_age=600) as executor:
        executor.step(state(1))
        assert executor.step(state(1), time.monotonic()) == pytest.approx(1)
        assert executor.step(state(1), time.monotonic() - 1000) == 0


def test_a_hold_stays_where_the_corrected_target_was_and_resumes_gently():
    policy = steady(dim=2, kind=("delta", "position"), hz=50, horizon=20)
    sent = commands(policy, [state(1)] * 32, segue.Replace(every=12, reflex=True), delay=14)
    assert sent[20:26].tolist() == [[0, 1]] * 6
    assert sent[26:, 1] == pytest.approx([0.9, 0.8, 0.7, 0.6, 0.5, 0.4])


def test_a_new_plan_does_not_count_the_correction_twice():
    sent = commands(steady(kind="position", max_step=0.1), [state(1)] * 30)
    assert sent[10:, 0] == pytest.approx(1)


def test_it_is_off_while_the_plan_is_stretched():
    sent = commands(steady(kind="position"), [state(1)] * 60, delay=6, degrade=True)
    assert sent.max() == pytest.approx(1) and not sent[-10:].any()


def test_stop_and_reset_leave_no_correction_behind():
    policy = steady(kind="position")
    with segue.Executor(policy, segue.Replace(reflex=True), simulate_delay=1) as executor:
        assert [executor.step(state(1))[0] for _ in range(4)] == pytest.approx([0, 0.5, 1, 1])
        assert list(executor.stop()) == [pytest.approx([1])] * 1
        assert executor.plan is None
        executor.reset()
        assert executor.step(state(1)) == 0


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-40, 40) | st.just(np.nan), min_size=30, max_size=30),
    st.lists(st.integers(0, 14), min_size=40, max_size=40),
)
def test_whatever_it_sees_a_position_target_keeps_its_limits(values, delays):
    policy = steady(0.3, lambda n, _: (-1.0) ** n, kind="position", low=-1, high=1, max_step=0.1)
    sent = []
    with segue.Executor(policy, segue.Blend(reflex=True), simulate_delay=delays) as executor:
        for value in [0, *values]:
            sent.append(executor.step(state(value))[0])
            if executor.plan:
                assert abs(sent[-1] - executor.plan[0][0, 0]) <= 0.3 + 1e-6
    assert max(map(abs, sent)) <= 1
    assert all(abs(after - before) <= 0.1 + 1e-9 for before, after in pairwise(sent))


def test_each_episode_of_a_batch_is_corrected_as_it_would_be_alone():
    policy, strategy = echo(Follower(inpaints=True, kind="position")), segue.RTC(reflex=True)
    values = np.random.default_rng(0).uniform(-1, 1, (12, 3, 1))
    values[5, 1] = 99
    together = commands(policy, [{"state": each} for each in values], strategy, seed=[0, 1, 2])
    for seed in range(3):
        alone = commands(policy, [{"state": each[seed]} for each in values], strategy, seed=seed)
        assert (together[:, seed] == alone).all()
