import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import segue
from segue.report.pipeline import ROBOT, SERVER, boxes
from segue.report.runs import Window
from tests.report.recorded import blocked, record, run_of
from tests.scripted import Scripted


def drawn(trace):
    run = run_of(trace)
    return boxes(run, Window(0, run.end_s))


def ticks(found, fill):
    return [round(box.start_s * 20) for box in found if box.fill == fill]


def test_splitinfers_worked_example_is_drawn_as_in_its_diagram(tmp_path):
    found = drawn(record(tmp_path / "a.mcap", segue.Blend(every=4, steps=3), steps=10))
    robot = [box.label for box in found if box.bottom == ROBOT[1] and box.label]
    assert robot == ["A0", "A1", "A2", "A3", "A4", "A5", "1/3", "2/3", "1", "B5"]
    assert [box.label for box in found if box.fill == "trimmed"] == ["B0", "B1"]
    assert ticks(found, "trimmed") == [4, 5]
    (request,) = [box for box in found if box.top == SERVER[0] and box.label == "B"]
    assert (request.start_s, request.end_s) == pytest.approx((0.2, 0.3))


def test_rtc_shows_its_frozen_rows_and_then_a_falling_mask(tmp_path):
    strategy = segue.RTC(every=4, initial_delay=2, reach=3, mask="linear")
    found = drawn(record(tmp_path / "a.mcap", strategy, steps=12))
    assert ticks(found, "frozen")[:2] == [4, 5]
    soft = [box for box in found if box.fill == "soft" and "chunk 1 " in box.note]
    assert ticks(soft, "soft") == [6, 7, 8]
    assert [box.bottom - box.top for box in soft] == pytest.approx([6.75, 4.5, 2.25])


def test_a_rejected_chunk_is_a_fallback(tmp_path):
    policy = Scripted(lambda number, request: np.nan if number == 1 else None)
    found = drawn(record(tmp_path / "a.mcap", segue.Replace(), steps=12, policy=policy))
    request, event = (box for box in found if box.fill == "fallback")
    assert request.label == "B rejected"
    assert "non-finite" in event.note


def test_a_blocking_wait_takes_its_real_time(tmp_path):
    (wait,) = [box for box in drawn(blocked(tmp_path / "a.mcap", None)) if box.fill == "wait"]
    assert (wait.start_s, wait.end_s) == pytest.approx((1, 2))
    assert wait.label == "Waiting for the policy"


def test_a_lane_says_when_its_run_has_ended(tmp_path):
    run = run_of(record(tmp_path / "a.mcap", segue.Blend(), steps=10, outcome=None))
    assert [box.label for box in boxes(run, Window(5, 6))] == ["Ended at 0.50 s"]
    assert run.look.name == "run (Blend)"


@settings(max_examples=30)
@given(
    st.sampled_from(
        [segue.Sync(block=False), segue.Blend(), segue.RTC(1, reach=None), segue.Ensemble()]
    ),
    st.lists(st.integers(0, 14), min_size=61, max_size=61),
    st.floats(0, 2.9),
)
def test_any_window_shows_just_what_the_whole_run_does(strategy, delays, start_s):
    with tempfile.TemporaryDirectory() as folder:
        trace = record(Path(folder, "a.mcap"), strategy, 60, delays, outcome=None)

    def sent(found):
        return [box for box in found if start_s < box.start_s < min(start_s + 0.5, 2.99)]

    whole = drawn(trace)
    assert sent(boxes(run_of(trace), Window(start_s, start_s + 0.5))) == sent(whole)
    assert len([box for box in whole if box.bottom == ROBOT[1] and box.label]) == 60
