import json

import pytest

from segue import FormatError
from segue.report.results import headline, percent, read_results, sweeps_of
from segue.report.style import looks
from tests.report.recorded import result


def first_line(rows, shown_delay=None):
    names = looks({row["strategy"]: row["strategy"] for row in rows})
    return headline(sweeps_of(rows, shown_delay), names)[0]


def test_the_headline_names_whichever_strategy_won():
    rows = [result("rtc", 0.4), result("blend:steps=2", 0.9), result("sync", 0.1)]
    assert first_line(rows) == (
        "At 100 ms of delay, Blend succeeds in 90% of episodes. The next best, RTC, manages 40%."
    )


def test_overlapping_intervals_crown_nobody():
    assert "too close to call" in first_line([result("rtc", 0.9), result("blend", 0.85)])
    assert "no strategy succeeds" in first_line([result("rtc", 0), result("blend", 0)])


def test_the_headlines_delay_is_not_picked_to_flatter():
    rows = [result("rtc", 0.9, 2), result("sync", 0.1, 2)]
    rows += [result("rtc", 0.5, 4), result("sync", 0.5, 4), result("rtc", 0.4, 6)]
    assert first_line(rows).startswith("At 200 ms")
    assert first_line(rows, shown_delay=2).startswith("At 100 ms")


def test_wall_clock_cells_are_compared_by_the_delay_that_was_added():
    wall = {"clock": "wall", "extra_delay_s": 0.2}
    line = first_line([result("rtc", 0.9, 5, **wall), result("sync", 0.1, 4, **wall)])
    assert line.startswith("At +200 ms")
    assert "Sync" in line


def test_several_tasks_are_counted_and_not_pooled():
    rows = [result("rtc", 0.9, task=task) for task in "abc"]
    rows += [result("sync", 0.5, task="a"), result("sync", 0.5, task="b")]
    assert first_line([*rows, result("sync", 0.9, task="c")]).startswith(
        "RTC has a clear lead in 2 of 3"
    )


def test_two_settings_of_one_strategy_keep_their_own_names_and_colours():
    first, second = looks({text: text for text in ("rtc", "rtc:mask=hard")}).values()
    assert (first.name, second.name) == ("RTC", "RTC (mask=hard)")
    assert first.colour != second.colour


def test_a_rate_never_rounds_to_all_or_none():
    shown = [percent(rate) for rate in (0, 0.0001, 0.5, 0.996, 0.9999, 1)]
    assert shown == ["0%", "0.1%", "50%", "99.6%", "99.9%", "100%"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_results_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    rows = [result("rtc", 0.9, task="démo")]
    text = json.dumps({"results": rows}, indent=2, ensure_ascii=False)
    (tmp_path / "r.json").write_text(text, encoding, newline="\r\n")
    assert read_results(tmp_path / "r.json") == rows


def test_a_wrong_row_is_named():
    with pytest.raises(FormatError, match=r"\[1\].success_rate"):
        sweeps_of([result("rtc", 0.9), result("sync", 90)], None)
