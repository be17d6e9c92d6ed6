import numpy as np
import pytest

import segue
from segue.control.messages import Event, Tick
from segue.report import motion
from segue.report.figures import figures
from segue.report.moments import moments, overview
from segue.report.motion import acceleration_norm, positions, rates
from tests.report.recorded import commands, record, run_of, written
from tests.scripted import Scripted

SECONDS = np.arange(40) / 20


def test_each_kind_of_command_gives_the_motion_of_a_steady_push(tmp_path):
    actions = np.stack([1.5 * SECONDS**2, 3 * SECONDS, SECONDS > 1], 1).tolist()
    kind = ("position", "delta", "position")
    run = run_of(commands(tmp_path / "a.mcap", actions, kind=kind, discrete=(2,)))
    position, (velocity, acceleration) = positions(run, range(40)), rates(run, range(40))
    for dim in (0, 1):
        assert acceleration[2:, dim] == pytest.approx(3)
        assert velocity[1:, dim] == pytest.approx(3 * SECONDS[1:], abs=0.08)
        assert position[:, dim] == pytest.approx(1.5 * SECONDS**2, abs=0.15)
    assert np.isnan(velocity[:, 2]).all()
    assert acceleration_norm(run)[2:] == pytest.approx(3 * np.sqrt(2))


def test_a_reset_is_no_jump(tmp_path):
    actions, ticks = [[0.0, 1.0]] * 5 + [[9.0, 1.0]] * 5, [*range(5)] * 2
    run = run_of(commands(tmp_path / "a.mcap", actions, ticks, kind=("position", "delta")))
    assert not acceleration_norm(run).any()
    assert positions(run, range(10))[:, 1] == pytest.approx((np.array(ticks) + 1) / 20)


def test_any_part_of_a_run_has_the_motion_of_the_whole(tmp_path, monkeypatch):
    actions, ticks = np.random.default_rng(0).normal(size=(12, 2)).tolist(), [*range(6)] * 2
    run = run_of(commands(tmp_path / "a.mcap", actions, ticks, kind=("position", "delta")))
    whole = np.array([positions(run, range(12)), *rates(run, range(12))])
    for first in range(12):
        part = [positions(run, range(first, 12)), *rates(run, range(first, 12))]
        np.testing.assert_allclose(part, whole[:, first:])
    monkeypatch.setattr(motion, "BLOCK_NUMBERS", 10)
    np.testing.assert_allclose(acceleration_norm(run), np.sqrt(np.nansum(whole[2] ** 2, 1)))


def test_seams_and_holds_are_where_the_executor_put_them(tmp_path):
    replace = run_of(record(tmp_path / "a.mcap", segue.Replace(every=4), steps=16))
    assert np.flatnonzero(replace.seams).tolist() == [6, 10, 14]
    sync = run_of(record(tmp_path / "b.mcap", segue.Sync(block=False), steps=20))
    assert np.flatnonzero(sync.holds).tolist() == [12, 13]
    assert np.flatnonzero(sync.seams).tolist() == [14]
    shown = figures(sync, acceleration_norm(sync))
    assert shown["Hold steps"] == "2 (10.0%)"
    assert shown["Latency in ms, P50 / P99"] == "100.0 / 100.0"  # not the first chunk's 0


def test_the_braking_after_an_outcome_is_not_charged_to_the_strategy(tmp_path):
    messages = [(step / 20, Tick(step, step, [1.0], 0, step, {})) for step in range(4)]
    messages += [(0.16, Event(4, "outcome", "success")), (0.2, Tick(4, 4, [0.0], -1, -1, {}))]
    run = run_of(written(tmp_path / "a.mcap", messages))
    assert not run.holds.any()
    assert not acceleration_norm(run).any()


def test_a_long_run_shows_its_one_bad_moment(tmp_path):
    policy = Scripted(lambda number, request: 5.0 * (number == 600))
    run = run_of(record(tmp_path / "a.mcap", segue.Replace(), 4000, policy=policy, outcome=None))
    norm, jump_s = acceleration_norm(run), (600 * 4 + 2) / 20
    found = moments([run], [norm], None)
    (window,) = [window for window, title in found.items() if "Sharpest" in title]
    assert window.start_s < jump_s < window.end_s < window.start_s + 30
    assert overview(run, norm, run.end_s)["series"]["Peak acceleration"].max() == 100
