import json

import pytest
from PIL import Image

from segue import ConfigError
from segue.cli import main
from segue.report.series import Line, Point, panels, read_table


def row(task="levels/a", strategy="rtc", delay=0, rate=0.5, **more):
    figures = {"episodes": 10, "success_rate": rate, "ci95": [rate - 0.1, rate + 0.2]}
    return {"task": task, "strategy": strategy, "delay": delay, **figures, **more}


def saved(path, results, encoding="utf-8", **more):
    path.write_text(json.dumps({"results": results, **more}), encoding)
    return path


def test_setting_leaves_the_strategys_name_and_becomes_the_axis(tmp_path):
    rows = [
        row(strategy="rtc:beta=1,mask=hard", rate=0.3, settings={"beta": 1}),
        row(strategy="rtc:mask=hard", settings={"beta": 5}),
        row(strategy="rtc:beta=9+reflex", settings={"beta": 9}),
        row(strategy="sync", settings={"every": 8}),
    ]
    table = read_table(saved(tmp_path / "r.json", rows, "utf-16"))
    (panel,) = panels([table], "beta", "success_rate").values()
    assert {line.strategy: list(points) for line, points in panel.items()} == {
        "rtc:mask=hard": [1, 5],
        "rtc+reflex": [9],
    }
    assert panel[Line("rtc:mask=hard", "", "")][1] == pytest.approx(Point(1, 0.3, 0.2, 0.5, 10))


def test_policies_and_delays_never_share_a_line(tmp_path):
    rows = [row(delay=delay, settings={"every": 2}) for delay in (1, 4)]
    tables = [read_table(saved(tmp_path / name, rows, policy=name)) for name in ("flow", "ddim")]
    assert len(panels(tables, "every", "success_rate")["levels/a"]) == 4
    assert len(panels(tables, "every", "success_rate", [4])["levels/a"]) == 2


def test_wall_clock_is_drawn_against_the_delay_that_was_added(tmp_path):
    rows = [
        row(delay=3, clock="wall", extra_delay_s=extra, control_intervals={"p95_ms": 50.0})
        for extra in (0.0, 0.2)
    ]
    found = panels([read_table(saved(tmp_path / "r", rows))], "delay", "control_intervals.p95_ms")
    (points,) = found["levels/a"].values()
    assert [(point.x, point.y) for point in points.values()] == [(0, 50), (200, 50)]


def test_file_with_no_added_delay_shares_the_axis_of_one_with_some(tmp_path):
    rows = [row(delay=3, clock="wall", extra_delay_s=extra) for extra in (0.0, 0.2)]
    tables = [read_table(saved(tmp_path / "r", [each])) for each in rows]
    (points,) = panels(tables, "delay", "success_rate")["levels/a"].values()
    assert list(points) == [0, 200]
    (points,) = panels(tables[:1], "delay", "success_rate")["levels/a"].values()
    assert list(points) == [3]


def test_policies_whose_folders_have_one_name_keep_their_own_lines(tmp_path):
    names = ["old/bundle", "new/bundle"]
    tables = [read_table(saved(tmp_path / "r", [row()], policy=name)) for name in names]
    assert [line.source for line in panels(tables, "delay", "success_rate")["levels/a"]] == names


def test_rows_with_other_settings_never_pass_for_one_point(tmp_path):
    table = read_table(saved(tmp_path / "r", [row(settings={"every": n}) for n in (1, 4)]))
    with pytest.raises(ConfigError, match="--x every"):
        panels([table], "delay", "success_rate")


def test_figure_has_the_mean_each_task_the_reference_and_users_text(tmp_path):
    rows = [row(f"levels/{name}", delay=delay) for name in ("a", "$x_{$") for delay in (0, 4)]
    results = saved(tmp_path / "r.json", rows, means=[row("levels", tasks=2)])
    published = [{"task": " Levels ", "strategy": "rtc", "delay": 4, "success_rate": 0.6}]
    reference = saved(tmp_path / "p.json", published, source="The paper")
    words = ["plot", str(results), "--reference", str(reference), "--strategies", "rtc"]
    for name in ("a.svg", "b.svg", "c.PNG"):
        main([*words, "--labels", "Ours", "--out", str(tmp_path / name)])
    image = (tmp_path / "a.svg").read_text()
    for text in ("mean of 2 tasks", "$x_{$", "The paper", "Ours"):
        assert text in image
    assert image == (tmp_path / "b.svg").read_text()
    with Image.open(tmp_path / "c.PNG") as picture:
        assert (0x1D, 0x5F, 0xE8) in {colour[:3] for _, colour in picture.getcolors(10**6)}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--out x.gif", ".svg"),
        ("--y sucess", "success_rate"),
        ("--x mask", "numbers"),
        ("--delays 9", "at those delays"),
        ("--strategies bid", "have rtc"),
        ("--labels One", "1 names for 0"),
        ("--reference broken.json", "not a results file"),
        ("--reference other.json", "such as 'levels/a'"),
    ],
)
def test_mistake_is_named(words, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "r.json", [row(settings={"mask": "exp"})])
    saved(tmp_path / "broken.json", [{"task": "a"}])
    saved(tmp_path / "other.json", [row("rooms")])
    with pytest.raises(SystemExit) as exit:
        main(["plot", "r.json", *words.split()])
    assert exit.value.code == 2
    assert cause in capsys.readouterr().err
