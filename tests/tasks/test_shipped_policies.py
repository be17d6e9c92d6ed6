"""The shipped bundles still fit their tasks. The bounds leave room for so few episodes."""

import pytest

import segue
from segue.bench.sweep import episode_seeds, evaluate
from segue.tasks import make_task


def score(name, strategy, delay, episodes):
    seeds = episode_seeds(50, episodes)
    return evaluate(make_task(name), segue.load(name), strategy, delay, seeds)[0]


@pytest.mark.parametrize("strategy", ["replace", "rtc"])
def test_the_demo_is_solved_without_delay(strategy):
    assert score("demo", strategy, 0, 64).success_rate > 0.85


def test_rtc_leads_the_demo_at_200_ms():
    rtc, tuned = (score("demo", name, 10, 192) for name in ("rtc", "replace:every=16"))
    assert rtc.success_rate > 0.65
    assert rtc.ci95[0] > tuned.ci95[1]


def test_the_ddim_policy_covers_the_outline_at_200_ms():
    run = evaluate(make_task("pusht"), segue.load("pusht-ddim"), "rtc", 2, episode_seeds(50, 16))
    assert run.cell.mean_progress > 0.6


def test_the_pusht_policy_covers_the_outline_at_200_ms():
    assert score("pusht", "rtc", 2, 16).mean_progress > 0.7
