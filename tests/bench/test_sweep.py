import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import segue
from segue.bench import sweep
from segue.bench.rollout import record_episode
from segue.bench.slowed import Slowed
from segue.bench.sweep import episode_seeds, evaluate, evaluate_on_wall_clock
from segue.core.intervals import wilson_interval
from segue.core.task import Outcome, Scene
from segue.strategies import parse_strategy
from segue.tasks import make_task
from tests.scripted import Scripted


class Corridor:
    """Ten steps to the goal within twelve ticks. Every fourth episode has a wall half way."""

    name, hz, max_steps = "corridor", 50.0, 12
    actions = segue.ActionSpace(1, "delta")

    def reset(self, seeds):
        self.walled, self.ticks = np.array(seeds) % 4 == 0, 0
        self.x, self.outcome = np.zeros(len(seeds)), np.zeros(len(seeds), np.int8)
        return {"x": self.x}

    @property
    def progress(self):
        return self.x / 10

    def step(self, actions):
        running = self.outcome == Outcome.RUNNING
        self.x, self.ticks = self.x + running * actions[:, 0], self.ticks + 1
        ends = [self.walled & (self.x >= 5), self.x >= 10, running & (self.ticks >= 12)]
        self.outcome[running] = np.select(
            ends, [Outcome.COLLISION, Outcome.SUCCESS, Outcome.TIMEOUT]
        )[running]
        return {"x": self.x}

    def scene(self, episode=0):
        return Scene((0, 0, 10, 1), [])


def forward():
    return Scripted(lambda *_: 1.0, hz=50, horizon=6)


@pytest.mark.parametrize("lockstep", [1024, 3])
def test_cell_tells_pauses_timeouts_and_collisions_apart(lockstep, monkeypatch):
    monkeypatch.setattr(sweep, "LOCKSTEP", lockstep)
    seeds = episode_seeds(0, 8)
    brief, _ = evaluate(Corridor(), forward(), "sync", 2, seeds)
    assert (brief.success_rate, brief.collision_rate, brief.timeout_rate) == (0.75, 0.25, 0)
    assert (brief.mean_steps, brief.pause_free_steps, brief.hold_steps) == (12, 10, 1.5)
    assert brief.mean_progress == 0.875
    assert brief.throughput == pytest.approx(0.875 / (12 / 50 / 60))
    assert brief.settings == {"every": 6, "block": False}
    long, _ = evaluate(Corridor(), forward(), "sync", 500, seeds)
    assert (long.success_rate, long.collision_rate, long.timeout_rate) == (0, 0.25, 0.75)
    assert long.mean_steps is None


def test_wall_clock_shows_blocking_syncs_pause_but_no_hold(tmp_path):
    slowed = Slowed(forward(), extra_s=0.1)
    cell, _ = evaluate_on_wall_clock(Corridor(), slowed, "sync", [1], traces=tmp_path)
    assert (cell.success_rate, cell.hold_steps, cell.mean_steps) == (1, 0, 10)
    assert cell.control_intervals["max_ms"] >= 100
    trace = segue.read_trace(tmp_path / "1.mcap")
    assert len(trace.scenes) == 11
    assert ("outcome", "success") in [(event.kind, event.detail) for _, event in trace.events]


@pytest.mark.parametrize("strategy", ["blend", "rtc"])
def test_shipped_policy_plays_an_episode_alone_as_in_a_batch(strategy):
    task, policy, seeds = make_task("demo"), segue.load("demo"), episode_seeds(0, 4)
    _, batch = evaluate(task, policy, strategy, 5, seeds)
    for index, seed in enumerate(seeds):
        alone = record_episode(task, policy, parse_strategy(strategy), seed, None, 5)
        assert (alone.outcome[0], alone.steps[0]) == (batch.outcome[index], batch.steps[index])
        assert alone.change[0] == pytest.approx(batch.change[index], rel=1e-3)


def test_policy_for_another_task_is_refused():
    with pytest.raises(segue.ConfigError, match=r"50 Hz.*20 Hz"):
        evaluate(Corridor(), Scripted(), "blend", 0, [1])


def test_wilson_interval_matches_the_textbook():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)


@given(st.integers(1, 5000), st.data())
def test_interval_holds_its_rate(trials, data):
    successes = data.draw(st.integers(0, trials))
    low, high = wilson_interval(successes, trials)
    assert 0 <= low <= successes / trials <= high <= 1
    assert low < high
