import json

import pytest

from segue.cli import main


def test_command_scores_the_teachers_and_writes_a_report(tmp_path, capsys):
    options = ["--policy", "teachers", "--safety", "--share", "0.01", "--workers", "1"]
    protocols = ["--only", "pushes", "destinations", "velocity", "text"]
    main(["g1", "eval", *options, *protocols, "--out", str(tmp_path)])

    found = json.loads((tmp_path / "results.json").read_text())["scores"]
    assert found["push_survival"]["value"] > 0.6
    assert found["push_speed"]["met"] and found["final_distance"]["met"]
    assert found["velocity_error"]["value"] < 0.3
    assert found["text_match"]["value"] == found["classifier_accuracy"]["value"] == 1
    assert found["jerk_ratio"]["value"] == pytest.approx(1)
    page = (tmp_path / "report.html").read_text()
    assert page.count('class="plotly-graph-div"') == 6
    assert "Push survival while walking" in page
    assert "report.html" in capsys.readouterr().out


@pytest.mark.parametrize("option", [["--policy", "nowhere"], ["--share", "0"], ["--workers", "0"]])
def test_mistake_exits_with_a_message_and_writes_nothing(tmp_path, capsys, option):
    with pytest.raises(SystemExit) as stop:
        main(["g1", "eval", "--policy", "teachers", *option, "--out", str(tmp_path / "out")])
    assert stop.value.code == 2
    assert option[1] in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
