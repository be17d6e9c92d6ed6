"""`segue kinetix` from nothing, at a tiny size."""

import json

import pytest

from segue.bench.kinetix import pipeline, policies
from segue.cli import main
from segue.learn.reflex.settings import Distilling

TINY = "--levels Grasp_Easy --experts 1 --rollouts 20 --ticks 2000 --width 16 --steps 9 --batch 32"


def run(out, more):
    main(["kinetix", "--out", str(out), "--workers", "1", *TINY.split(), *more.split()])


def test_one_command_gives_the_tables_and_resumes(tmp_path, monkeypatch, capsys):
    quick = Distilling(rounds=0, episodes=4, updates=5)
    monkeypatch.setattr(policies, "DISTILLING", quick)
    real = pipeline.Job  # the stock engine has its own tests, and takes long to compile
    monkeypatch.setattr(
        pipeline,
        "Job",
        lambda task, *a, **k: real(task.replace("kinetix/", "kinetix-quick/"), *a, **k),
    )
    run(tmp_path, "--episodes 4 --tables prefix reflex horizon")
    [rate] = json.loads((tmp_path / "experts" / "grasp_easy.json").read_text())["solve_rates"]
    assert rate > 0.3  # random actions never solve it
    means = json.loads(next(tmp_path.glob("results-*/horizon.json")).read_text())["means"]
    assert [cell["settings"]["every"] for cell in means] == [1, 2, 4, 6] * 2
    assert "rtc+reflex" in capsys.readouterr().out

    def written():
        files = (path for path in tmp_path.rglob("*") if path.is_file())
        return {
            path: path.stat().st_mtime_ns for path in files if "results" not in path.parent.name
        }

    before = written()
    run(tmp_path, "--episodes 4 --tables prefix reflex horizon")
    assert written() == before
    with pytest.raises(SystemExit, match="2"):
        run(tmp_path, "--tables prefix --width 24")
    assert "width" in capsys.readouterr().err


@pytest.mark.parametrize("mistake", ["--tables delays", "--levels pong", "--experts 0"])
def test_mistake_is_named_before_anything_trains(tmp_path, capsys, mistake):
    with pytest.raises(SystemExit, match="2"):
        run(tmp_path, mistake)
    assert mistake.split()[1] in capsys.readouterr().err and not any(tmp_path.iterdir())
