import json

import pytest

import segue
from segue.cli import main
from tests.report.recorded import record, result, written


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record(tmp_path / "rtc.mcap", segue.RTC(), steps=6)
    written(tmp_path / "empty.mcap", [])
    (tmp_path / "results.json").write_text(json.dumps({"results": [result("rtc", 0.83)]}))
    return tmp_path


def test_one_command_writes_the_page_and_both_films(folder):
    main(["report", "rtc.mcap", "--results", "results.json", "--gif", "p.gif", "--mp4", "v.mp4"])
    assert "RTC succeeds in 83%" in (folder / "report.html").read_text("utf-8")
    assert (folder / "p.gif").read_bytes().startswith(b"GIF89a")
    assert (folder / "v.mp4").read_bytes()[4:8] == b"ftyp"


def test_traces_with_one_name_are_both_shown(folder):
    record(folder / "old" / "rtc.mcap", segue.Blend(), steps=6)
    main(["report", "rtc.mcap", "old/rtc.mcap"])
    assert "<h1>2 runs on one clock" in (folder / "report.html").read_text("utf-8")


def test_an_empty_trace_still_has_a_page(folder):
    main(["report", "empty.mcap"])
    assert "<h1>No step was recorded" in (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "at least one trace"),
        ("missing.mcap", "missing.mcap"),
        ("results.json", "not a readable Segue trace"),
        ("--results rtc.mcap", "not a results file"),
        ("rtc.mcap --out rtc.mcap", "ends in .html"),
        ("rtc.mcap --mp4 film.avi", "film.avi"),
        ("rtc.mcap --mp4 a.gif --gif a.gif", "cannot both"),
        ("rtc.mcap --start 9", "past the traces' end"),
        ("rtc.mcap --seconds 0", "seconds"),
        ("rtc.mcap --speed 0", "--speed"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(folder, capsys, words, cause):
    (folder / "report.html").write_text("earlier")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(SystemExit, match="2"):
        main(["report", *words.split()])
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
