import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import segue
from segue.control import pacing


class Clock:
    """Oversleeps by a millisecond, as real ones do."""

    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + 0.001


def tick_times(work_s):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pacing, "time", clock := Clock())
        times = []
        for tick in segue.ticks(50, len(work_s)):
            times.append(clock.now)
            clock.now += work_s[tick]
    return np.array(times)


def test_sleeping_errors_and_uneven_work_do_not_add_up():
    times = tick_times([0.005, 0.019, 0.001, *[0.005] * 47] * 100)
    assert times[-1] == pytest.approx(4999 * 0.02, abs=0.002)


@given(st.lists(st.floats(0, 0.3), min_size=2, max_size=50))
def test_overrun_is_never_followed_by_a_burst(work_s):
    assert np.diff(tick_times(work_s)).min() >= 0.018


@pytest.mark.parametrize("work_s", [[0.015, 0.001], [3.0, 0.001], [0.001, 0.001, 0.2, 0.001]])
def test_command_that_waited_is_not_followed_at_once_by_the_next(work_s):
    assert np.diff(tick_times(work_s) + work_s).min() >= 0.018


def test_work_that_is_always_slow_is_not_slowed_further():
    assert np.diff(tick_times([0.03] * 9))[1:] == pytest.approx(0.03)


def test_impossible_rate_is_refused_at_the_call():
    with pytest.raises(segue.ConfigError, match="hz"):
        segue.ticks(0)
