import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segue import ConfigError
from segue.g1.levels import NOISE, Schedule
from segue.g1.settings import Architecture, Sampling

SIZE = Architecture(state_slots=0, action_slots=4)


@given(st.integers(2, NOISE), st.integers(2, 24), st.integers(1, NOISE))
def test_a_rolling_schedule_reuses_each_sample_at_its_own_level(steps, slots, first):
    schedule = Schedule.rolling(steps, slots, first)
    for slot, row in enumerate(schedule.sources()):
        assert schedule.levels[0, slot] == (schedule.levels[row, slot + 1] if row else NOISE)


@pytest.mark.parametrize(
    ("levels", "rolling", "message"),
    [
        ([[9, 11, 20, 20], [5, 8, 11, 15], [0] * 4], True, "cannot start slot 0 at level 9"),
        ([[8, 11, 15, 19], [5, 8, 11, 15], [0] * 4], True, "cannot start slot 3"),
        ([[8, 11, 15, 20], [5, 8, 11, 15], [0] * 4], False, "starts from noise"),
        ([[20] * 4, [9] * 4, [0, 3, 0, 0]], False, "slot 1 ends at level 3"),
        ([[20] * 4, [9] * 4, [0, 0, 0, 10]], False, "never rise"),
        ([[21] * 4, [9] * 4, [0] * 4], False, "from 0 to 20"),
        ([[20] * 4, [0] * 4], False, "3 rows of 4"),
    ],
)
def test_levels_that_do_not_match_are_refused(levels, rolling, message):
    with pytest.raises(ConfigError, match=message):
        Sampling(rolling=rolling, max_delay_ticks=1, action_levels=levels).schedules(SIZE)


def test_a_slot_that_is_never_executed_may_stay_noisy():
    levels = [[8, 11, 15, 20], [5, 8, 11, 15], [0, 0, 4, 9]]
    sampling = Sampling(rolling=True, max_delay_ticks=1, action_levels=levels)
    np.testing.assert_array_equal(sampling.schedules(SIZE)["action"].sources(), [1, 1, 1, 0])
