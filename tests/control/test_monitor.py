import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import segue
from segue.control.histogram import Histogram
from tests.scripted import Scripted, run


@given(st.lists(st.just(0.0) | st.floats(1e-6, 1e6), min_size=1))
def test_percentiles_are_within_a_quarter_of_a_percent(values):
    histogram = Histogram()
    for value in values:
        histogram.add(value)
    for percent in (50, 95, 99):
        rank = -(-percent * len(values) // 100)
        assert histogram.summary()[f"p{percent}"] == pytest.approx(
            sorted(values)[rank - 1], rel=0.0026
        )


def test_stats_are_plain_and_match_a_known_run():
    policy = Scripted(
        lambda _, request: (request.tick + np.arange(12))[:, None] * (3, 4, 100),
        dim=3,
        discrete=(2,),
        inpaints=True,
    )
    policy.timing = {"network": 7.0, "inference": 90.0}
    executor = segue.Executor(policy, segue.RTC(4, initial_delay=3), simulate_delay=3)
    run(executor, 41)
    stats = json.loads(json.dumps(executor.stats()))
    assert (stats["steps"], stats["requests"], stats["chunks"]) == (41, 11, 10)
    assert stats["rollout_wall_time_s"] == pytest.approx(2)
    assert stats["control_intervals"]["p95_ms"] == pytest.approx(50, rel=0.003)
    assert stats["latency"]["max_ms"] == pytest.approx(150)
    assert stats["latency"]["p99_over_p50"] == 1
    assert stats["request_time_ms"] == {"encode": 0, "network": 7, "queue": 0, "inference": 90}
    assert stats["frozen_share"] == 0.25
    assert stats["action_age_ticks"]["max"] == 6
    assert stats["arm_action_changes"]["mean"] == 5
