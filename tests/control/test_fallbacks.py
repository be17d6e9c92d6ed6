"""Whatever goes wrong, commands stay finite and within limits, and end in a hold."""

import logging
import sys
import threading
import time

import numpy as np
import pytest

import segue
from segue.bench.soak import soak
from tests.scripted import STATE, Gated, Scripted, run, run_until_error


def ramp(speed):
    return lambda _, request: speed * (request.tick + np.arange(12.0))[:, None]


def after_first(answer, first=1.0):
    return lambda number, _: answer if number else first


def test_seeded_random_faults_never_break_a_limit():
    report = soak(ticks=60_000, seed=1)
    assert report.violations == []
    assert min(report.counts[key] for key in report.counts) > 0, report.counts


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30, 1e4])
def test_bad_chunk_is_dropped_and_widens_the_next_frozen_prefix(bad):
    chunk = np.full((30, 1), 0.5)
    chunk[20] = bad
    policy = Scripted(
        lambda n, _: chunk if n == 2 else 0.25, horizon=30, inpaints=True, low=-1, high=1
    )
    executor = segue.Executor(policy, segue.RTC(every=5), simulate_delay=4)
    assert set(run(executor, 25).flat) == {0.25}
    assert executor.stats()["rejected_chunks"] == 1
    assert [request.prefix.delay for request in policy.requests[2:5]] == [4, 6, 4]


def test_bad_chunk_of_one_episode_does_not_disturb_the_batch():
    policy = Scripted(lambda n, _: np.nan if n == 2 else None)
    executor = segue.Executor(policy, segue.Replace(6), simulate_delay=[2, 99], seed=[0, 1])
    unlucky, other = run(executor, 14, {"state": np.zeros((2, 1))})[..., 0].T
    assert list(unlucky) == [*range(1000, 1012), 0, 0]
    assert list(other) == [*range(2000, 2008), *range(4002, 4008)]


def test_lost_connection_is_retried_while_the_old_plan_runs():
    policy = Scripted(lambda n, _: ConnectionResetError() if n in (0, 2) else None)
    executor = segue.Executor(policy, segue.Replace(4), simulate_delay=1)
    assert list(run(executor, 10)[:, 0]) == [*range(2000, 2009), 4001]
    assert executor.stats()["lost_requests"] == 2


def test_stall_is_raised_after_timeout_seconds_of_holding_and_names_the_cause():
    policy = Scripted(after_first(segue.LinkError("The server is away.")))
    executor = segue.Executor(policy, simulate_delay=1, timeout=0.5)
    actions, error = run_until_error(executor, segue.StalledError)
    assert list(actions[:, 0]) == [1] * 12 + [0] * 10
    assert "server is away" in str(error)
    with pytest.raises(segue.StalledError):
        executor.step(STATE)


def test_policy_that_never_answers_stalls_at_start_up():
    gated = Gated(Scripted())
    gated.gate.acquire()
    with segue.Executor(gated, startup_timeout=0.05) as executor:
        with pytest.raises(segue.StalledError, match="not answered"):
            executor.step(STATE)
        gated.gate.release()


def test_policy_that_is_never_finite_is_given_up_at_once():
    with (
        segue.Executor(Scripted(lambda *_: np.nan)) as executor,
        pytest.raises(segue.StalledError, match="non-finite"),
    ):
        executor.step(STATE)


@pytest.mark.parametrize("strategy", [segue.Replace(), segue.Sync()])
@pytest.mark.parametrize("delay", [None, 0, 2])
def test_policy_error_comes_after_braking_with_its_cause(strategy, delay):
    cause = KeyError("wrist")
    policy = Scripted(after_first(cause), max_step=0.25)
    with segue.Executor(policy, strategy, simulate_delay=delay, timeout=60) as executor:
        actions, error = run_until_error(executor, segue.PolicyError, most=10**7)
    assert error.__cause__ is cause
    assert actions[-1] == 0
    assert np.abs(np.diff(actions[:, 0])).max() == 0.25


def test_reset_clears_a_failure():
    executor = segue.Executor(
        Scripted(lambda n, _: ValueError() if n == 1 else None), simulate_delay=0
    )
    run_until_error(executor, segue.PolicyError)
    executor.reset()
    assert executor.step(STATE) == 3000


def test_position_brakes_stays_and_resumes_without_a_jump():
    policy = Scripted(ramp(0.1), kind="position", max_step=0.1, brake_s=0.25)
    executor = segue.Executor(policy, segue.Replace(12), simulate_delay=8)
    speed = np.diff(run(executor, 24)[:, 0])
    np.testing.assert_allclose(speed[10:19], [0.1, 0.08, 0.06, 0.04, 0.02, 0, 0, 0, 0], atol=1e-9)
    np.testing.assert_allclose(speed[19:], 0.1)


def test_position_without_limits_stays_and_fades_back_to_its_plan():
    executor = segue.Executor(
        Scripted(ramp(1), kind="position"), segue.Replace(12), simulate_delay=8
    )
    assert list(run(executor, 24)[11:, 0]) == [11] * 9 + [14, 17, 20, 23]


def test_first_command_ramps_from_the_measured_position():
    policy = Scripted(
        lambda *_: 0.0, dim=2, kind=("position", "delta"), high=1, max_step=0.5, measured="q"
    )
    actions = run(segue.Executor(policy, simulate_delay=0), 5, {"q": [2.0]})
    assert list(actions[:, 0]) == [1.5, 1, 0.5, 0, 0]


def test_discrete_dimension_is_never_rate_limited():
    policy = Scripted(lambda n, _: (-1.0) ** n, dim=2, discrete=(1,), max_step=0.1)
    actions = run(segue.Executor(policy, segue.Blend(), simulate_delay=1), 40)
    assert set(actions[:, 1]) == {-1, 1}


def test_stop_brakes_and_the_next_step_starts_afresh():
    policy = Scripted(lambda *_: 1.0, max_step=0.25)
    executor = segue.Executor(policy, simulate_delay=1)
    run(executor, 6)
    assert [command[0] for command in executor.stop()] == [0.75, 0.5, 0.25, 0]
    assert executor.step(STATE) == 0.25
    assert policy.requests[-1].tick == 0


@pytest.mark.parametrize("clock", [time.monotonic, time.time])
def test_stale_observation_is_not_planned_from(clock):
    policy = Scripted()
    executor = segue.Executor(policy, simulate_delay=1, timeout=0.2, max_age=30)
    executor.step(STATE, clock())
    with pytest.raises(segue.StalledError, match="stale"):
        for _ in range(99):
            last = executor.step(STATE, clock() - 60)
    assert last == 0
    assert len(policy.requests) == 1


def test_non_finite_sensor_is_named_and_never_reaches_the_policy():
    policy, broken = Scripted(), {"wrist": {"force": np.array([np.nan])}}
    executor = segue.Executor(policy, simulate_delay=1)
    with pytest.raises(segue.ObservationError, match="wrist/force"):
        executor.step(broken)
    assert executor.step(STATE) == 1000
    actions, error = run_until_error(executor, segue.StalledError, broken)
    assert "wrist/force" in str(error)
    assert np.isfinite(actions).all()
    assert len(policy.requests) == 1


def test_delay_near_half_the_horizon_warns_once_with_the_numbers(caplog):
    with caplog.at_level(logging.WARNING):
        run(segue.Executor(Scripted(), simulate_delay=3), 100)
        assert not caplog.records
        run(segue.Executor(Scripted(kind="position"), simulate_delay=6), 100)
    [record] = caplog.records
    assert "6 ticks (300 ms)" in record.message
    assert "degrade" in record.message


def test_degrading_slows_the_plan_instead_of_holding():
    def onwards(_, request):
        return request.observation["state"] + 0.1 * np.arange(12)[:, None]

    def follow(degrade):
        policy = Scripted(onwards, kind="position", inpaints=True)
        executor = segue.Executor(policy, segue.RTC(), simulate_delay=9, degrade=degrade)
        path = [np.zeros(1)]
        for _ in range(200):
            path.append(executor.step({"state": path[-1]}))
        return np.array(path), executor.stats(), policy.requests[-1].prefix

    path, stats, prefix = follow(True)
    assert stats["hold_steps"] < 12 < 50 < follow(False)[1]["hold_steps"]
    assert np.median(np.diff(path[:, 0])) == pytest.approx(0.1 * 4.8 / 9)
    assert prefix.delay == 5
    np.testing.assert_allclose(np.diff(prefix.actions[:, 0]), 0.1)


class Wrong:
    spec = Scripted().spec

    def predict(self, request):
        return np.zeros((1, 12))


class Broken(segue.Strategy):
    def merge(self, old, new, space):
        return new * np.nan


DECLARED = Scripted(observations={"state": segue.Feature((3,))})


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: segue.Executor(Scripted(), segue.RTC()), segue.ConfigError, "inpaint"),
        (lambda: segue.Executor(Scripted(), segue.Blend(13)), segue.ConfigError, "horizon of 12"),
        (lambda: segue.Executor(Scripted(), "blend"), segue.ConfigError, "segue.Blend"),
        (lambda: segue.Executor(object()), segue.ConfigError, "spec"),
        (lambda: segue.Executor(Scripted(), timeout=0), segue.ConfigError, "timeout"),
        (lambda: segue.Executor(Scripted(), simulate_delay=-1), segue.ConfigError, "-1"),
        (lambda: segue.Executor(Scripted(), degrade=True), segue.ConfigError, "position"),
        (
            lambda: run(segue.Executor(Scripted(), simulate_delay=[1]), 20),
            segue.ConfigError,
            "no entry",
        ),
        (lambda: segue.Executor(Wrong()).step(STATE), segue.PolicyError, r"\(1, 12\).*\(12, 1\)"),
        (lambda: segue.Executor(Scripted(), Broken()).step(STATE), segue.ConfigError, "Broken"),
        (lambda: segue.Executor(Scripted()).step(np.zeros(2)), segue.ObservationError, "mapping"),
        (lambda: segue.Executor(DECLARED).step({"q": 1}), segue.ObservationError, "'state'"),
        (lambda: segue.Executor(DECLARED).step(STATE), segue.ObservationError, r"\(2,\).*\(3,\)"),
        (
            lambda: segue.Executor(Scripted(kind="position", measured="q")).step(STATE),
            segue.ObservationError,
            "measured='q'",
        ),
    ],
)
def test_mistake_is_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_chunk_that_follows_at_once_does_not_cut_the_resume_short():
    policy = Scripted(after_first(1.0, first=0.0), kind="position", hz=50, horizon=32)
    executor = segue.Executor(policy, segue.Replace(), simulate_delay=[25] + [3] * 9)
    np.testing.assert_allclose(run(executor, 47)[34:, 0], [*np.arange(11) / 10, 1, 1])


def test_resume_reaches_its_target_across_short_chunks():
    policy = Scripted(after_first(1.0, first=0.0), kind="position", hz=50, horizon=4)
    actions = run(segue.Executor(policy, segue.Replace(), simulate_delay=[9] + [3] * 20), 50)[:, 0]
    assert np.diff(actions).max() == pytest.approx(0.1)
    assert actions[-1] == pytest.approx(1)


def test_sync_runs_a_position_chunk_as_it_is():
    policy = Scripted(kind="position", horizon=2)
    actions = run(segue.Executor(policy, segue.Sync(block=False), simulate_delay=1), 5)
    assert list(actions[:, 0]) == [1000, 1001, 1001, 2000, 2001]


@pytest.mark.parametrize("rest", [lambda _: time.sleep(0.3), lambda executor: [*executor.stop()]])
def test_arm_that_was_moved_at_rest_is_never_sent_back(rest):
    policy = Scripted(lambda *_: 1.0, kind="position", max_step=0.1, measured="q")
    with segue.Executor(policy, timeout=0.25) as executor:
        assert executor.step({"q": [1.0]}) == 1
        rest(executor)
        with pytest.raises(segue.ObservationError, match="stale"):
            executor.step({"q": [1.0]}, time.monotonic() - 9)
        assert executor.step({"q": [-1.0]}) == pytest.approx(-0.9)


@pytest.mark.parametrize(
    "then", [lambda executor: [*executor.stop()], lambda executor: [executor.step(STATE, 0)]]
)
def test_speed_from_before_a_pause_is_never_sent_again(then):
    with segue.Executor(Scripted(max_step=0.1), timeout=0.25) as executor:
        run(executor, 5)
        time.sleep(0.3)
        assert np.array(then(executor)).tolist() == [[0]]


def test_ragged_observation_is_left_out_of_the_trace_or_named(tmp_path):
    ragged = {"state": np.zeros(3), "boxes": [[1, 2], [3]]}
    with segue.Executor(DECLARED, simulate_delay=1, record=tmp_path / "run.mcap") as executor:
        run(executor, 3, ragged)
    assert list(segue.read_trace(tmp_path / "run.mcap").observations) == ["state"]
    with pytest.raises(segue.ObservationError, match="boxes"):
        segue.Executor(Scripted(), simulate_delay=1).step(ragged)


def test_every_sample_and_retry_gets_its_own_observation():
    seen = []

    def spoil(number, request):
        seen.append(request.observation["state"][0])
        request.observation["state"] += 1
        return np.nan if number == 0 else None

    run(segue.Executor(Scripted(spoil), segue.BID(1, samples=3), simulate_delay=0), 2)
    assert seen == [0] * 5


def test_step_after_an_interrupted_first_step_starts_at_row_zero(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    executor = segue.Executor(Scripted(), simulate_delay=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Event, "wait", interrupt)
        executor.step(STATE)
    assert executor.step(STATE) == 2000


def test_policy_that_exits_or_strategy_that_raises_is_named():
    class Careless(segue.Strategy):
        def merge(self, old, new, space):
            return new + old[0]

    with pytest.raises(segue.PolicyError, match="no weights"):
        segue.Executor(Scripted(lambda *_: sys.exit("no weights"))).step(STATE)
    with pytest.raises(segue.ConfigError, match=r"Careless raised IndexError.*line"):
        segue.Executor(Scripted(), Careless()).step(STATE)
