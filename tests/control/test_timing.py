"""Which row of which chunk runs at which tick."""

import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import segue
from tests.scripted import STATE, Gated, Noisy, Scripted, run

A, B, C = 1000, 2000, 3000
ALL = [
    segue.Sync(block=False),
    segue.Replace(),
    segue.Blend(),
    segue.Ensemble(every=2),
    segue.BID(samples=1),
    segue.RTC(),
]


def test_splitinfer_worked_example_tick_by_tick():
    policy = Scripted(dim=2, discrete=(1,))
    executor = segue.Executor(policy, segue.Blend(every=4, steps=3), simulate_delay=[2, 99])
    arm, gripper = run(executor, 20).T
    blended = [(2 * (A + 6) + (B + 2)) / 3, ((A + 7) + 2 * (B + 3)) / 3, B + 4]
    np.testing.assert_allclose(arm, [*range(A, A + 6), *blended, *range(B + 5, B + 12), 0, 0, 0, 0])
    assert list(gripper) == [*range(A, A + 7), *range(B + 3, B + 12), *[B + 11] * 4]
    assert [request.tick for request in policy.requests] == [0, 4, 8]
    assert executor.stats()["hold_steps"] == 4


@given(st.integers(1, 12), st.data(), st.lists(st.integers(0, 15), min_size=60, max_size=60))
def test_each_tick_runs_the_newest_chunk_that_came_in_time(horizon, data, delays):
    every = data.draw(st.integers(1, horizon))
    policy = Scripted(horizon=horizon)
    executor = segue.Executor(policy, segue.Replace(every), simulate_delay=delays, timeout=99)
    actions = run(executor, 50)[:, 0]
    asked = [request.tick for request in policy.requests]
    merged = [tick + delay for tick, delay in zip(asked, [0, *delays], strict=False)]
    for tick, action in enumerate(actions):
        newest = max(n for n, at in enumerate(merged) if at <= tick and at - asked[n] < horizon)
        row = tick - asked[newest]
        assert action == (1000 * (newest + 1) + row if row < horizon else 0)
    for before, arrival, after in zip(asked, merged, asked[1:], strict=False):
        assert after >= arrival, "at most one request is in flight"
        assert after == max(arrival, before + every)


@settings(max_examples=40)
@given(st.sampled_from(ALL), st.lists(st.integers(1, 14), min_size=40, max_size=40))
def test_wall_clock_virtual_clock_and_batch_agree(strategy, delays):
    policy = Noisy(kind=("delta", "position"), low=-2, high=2, max_step=0.5, history=2)
    states = np.random.default_rng(0).normal(size=(40, 3, 2))

    def virtual(seed, rows):
        executor = segue.Executor(policy, strategy, simulate_delay=delays, seed=seed, timeout=99)
        return np.array([executor.step({"state": state}) for state in rows])

    batch = virtual([5, 6, 7], states)
    for index, seed in enumerate([5, 6, 7]):
        np.testing.assert_array_equal(batch[:, index], virtual(seed, states[:, index]))

    gated, wall = Gated(policy), []
    with segue.Executor(gated, strategy, seed=5, timeout=99) as executor:
        for tick, state in enumerate(states[:, 0]):
            flight = executor._planner.flight
            if flight and tick == flight.tick + delays[flight.id - 1]:
                gated.gate.release()
                assert flight.done.wait(60)
            wall.append(executor.step({"state": state}))
        gated.gate.release()
    np.testing.assert_array_equal(wall, batch[:, 0])


def test_no_delay_merges_before_the_action_of_the_same_tick():
    actions = run(segue.Executor(Scripted(), segue.Replace(2), simulate_delay=0), 5)
    assert list(actions[:, 0]) == [A, A + 1, B, B + 1, C]


def test_expired_chunk_leaves_the_old_plan():
    class Padded(segue.Strategy):
        def merge(self, old, new, space):
            return np.concatenate([new, new])

    executor = segue.Executor(Scripted(horizon=4), Padded(1), simulate_delay=[4, 9])
    assert list(run(executor, 8)[:, 0] - A) == [0, 1, 2, 3] * 2
    assert executor.stats()["expired_chunks"] == 1


def test_sync_starts_at_row_zero_however_late():
    executor = segue.Executor(Scripted(horizon=3), segue.Sync(2, block=False), simulate_delay=4)
    assert list(run(executor, 9)[:, 0]) == [A, A + 1, 0, 0, 0, 0, B, B + 1, 0]


@pytest.mark.parametrize("delay", [None, 3])
def test_blocking_sync_never_holds(delay):
    policy = Scripted(lambda *_: time.sleep(0.01), horizon=2)
    with segue.Executor(policy, segue.Sync(), simulate_delay=delay, timeout=60) as executor:
        assert list(run(executor, 5)[:, 0]) == [A, A + 1, B, B + 1, C]


def test_inference_of_half_a_chunk_causes_no_hold():
    executor = segue.Executor(Scripted(), segue.Replace(), simulate_delay=6)
    run(executor, 200)
    assert executor.stats()["hold_steps"] == 0


def test_step_goes_on_while_the_policy_is_stuck():
    gated = Gated(Scripted())
    with segue.Executor(gated, segue.Replace(), timeout=60) as executor:
        assert list(run(executor, 14)[:, 0]) == [*range(A, A + 12), 0, 0]
        gated.gate.release()


def test_slow_first_inference_starts_at_row_zero_and_is_no_delay_sample():
    policy = Scripted(lambda n, _: time.sleep(0.3) if n == 0 else None, inpaints=True, hz=1000)
    with segue.Executor(policy, segue.RTC(initial_delay=1), timeout=0.2) as executor:
        assert executor.step(STATE) == A
        stats = executor.stats()
    assert stats["delay_estimate_ticks"] == 1
    assert stats["latency"]["max_ms"] == 0


def test_delay_estimate_recovers_after_window_requests():
    policy = Scripted(inpaints=True, horizon=30)
    strategy = segue.RTC(every=5, window=3)
    run(segue.Executor(policy, strategy, simulate_delay=[2, 9] + [2] * 20), 50)
    assert [request.prefix.delay for request in policy.requests[1:8]] == [5, 2, 9, 9, 9, 2, 2]


def test_prefix_is_what_will_really_run():
    policy = Scripted(inpaints=True, max_step=7.0)
    actions = run(segue.Executor(policy, segue.RTC(every=4), simulate_delay=3), 12)
    for request in policy.requests[1:]:
        np.testing.assert_array_equal(request.prefix.actions[:3], actions[request.tick :][:3])


def test_history_is_of_consecutive_ticks_and_is_a_private_copy():
    policy, buffer = Scripted(history=2, horizon=24), np.zeros(1)
    executor = segue.Executor(policy, segue.Replace(8), simulate_delay=1)
    for tick in range(17):
        buffer[0] = tick
        executor.step({"state": buffer, "prompt": f"at {tick}"})
    seen = [request.observation for request in policy.requests]
    assert [each["state"][:, 0].tolist() for each in seen] == [[0, 0], [7, 8], [15, 16]]
    assert seen[2]["prompt"] == "at 16"


def test_images_are_copied_only_for_requests(tmp_path):
    copies = []

    class Camera:
        def __array__(self, dtype=None, copy=None):
            copies.append(bool(copy))
            return np.zeros((8, 8, 3), np.uint8)

    policy = Scripted()
    with segue.Executor(policy, simulate_delay=1, record=tmp_path / "run.mcap") as executor:
        run(executor, 20, {"camera": Camera()})
    assert sum(copies) == len(policy.requests) == 5


def test_nothing_planned_before_a_pause_runs_after_it():
    policy = Scripted(lambda _, request: request.observation["state"][0])
    with segue.Executor(policy, segue.Blend(1), timeout=0.1) as executor:
        run(executor, 3, {"state": np.ones(1)})
        time.sleep(0.2)
        assert set(run(executor, 10, {"state": np.full(1, 2.0)}).round(9).flat) == {2}


def test_virtual_clock_starts_no_thread(tmp_path):
    before = set(threading.enumerate())
    with segue.Executor(Scripted(), simulate_delay=1, record=tmp_path / "run.mcap") as executor:
        run(executor, 5)
        assert set(threading.enumerate()) <= before


def test_retired_episodes_cost_no_inference():
    policy = Scripted()
    executor = segue.Executor(policy, segue.Replace(1), simulate_delay=0, seed=[1, 2, 3])
    executor.step({"state": np.zeros((3, 1))})
    executor.retire([True, False, True])
    assert executor.step({"state": np.zeros((3, 1))})[1] == 4000
    assert len(policy.requests) == 4
