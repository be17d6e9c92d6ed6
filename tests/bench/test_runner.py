import dataclasses
import json
import os
import shutil
from contextlib import closing

import numpy as np
import pytest

import segue
from segue import tasks
from segue.bench import jobs
from segue.bench.family import family_means
from segue.bench.jobs import Job, Wall
from segue.bench.runner import run_cells
from segue.bench.sweep import episode_seeds, evaluate
from segue.cli import main
from segue.core.intervals import wilson_interval
from segue.learn.demonstrations import collect
from segue.loading import SHIPPED, policy_for
from segue.workers import Workers
from tests.bench.test_sweep import Corridor, forward
from tests.scripted import Scripted
from tests.workers.jobs import SmallShards

HERE = "tests.bench.test_runner"
JOB = Job("tests.bench.test_sweep:Corridor", f"{HERE}:tunable", "blend", 1, episode_seeds(0, 8))
ALONE = Workers(1)
SPEED = [1.0]

# This module is also a family of tasks.
NAMES = ("short/0", "short/1", "long")


def make(name):
    task = Corridor()
    task.name = f"halls/{name}"
    return task


def tunable():
    return Scripted(lambda *_: SPEED[0], hz=50, horizon=6)


@pytest.fixture
def halls(monkeypatch):
    monkeypatch.setitem(tasks.FAMILIES, "halls", HERE)


@pytest.fixture
def played(monkeypatch):
    """The delay of each cell that is really played. A delay of 7 is Ctrl-C, the first time."""
    delays = []

    def counted(task, policy, text, delay, *rest):
        delays.append(delay)
        if delay == 7 and delays.count(7) == 1:
            raise KeyboardInterrupt
        return evaluate(task, policy, text, delay, *rest)

    monkeypatch.setattr(jobs, "evaluate", counted)
    return delays


def test_sweep_that_loses_a_worker_repeats_one_cell_and_ends_the_same(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGUE_TEST_FOLDER", str(tmp_path))
    monkeypatch.setenv("SEGUE_TEST_DRIVER", str(os.getpid()))
    safe = [dataclasses.replace(JOB, delay=delay) for delay in range(5)]
    risky = [dataclasses.replace(job, task="tests.workers.jobs:Hazardous") for job in safe]
    cells = [run.cell for run in run_cells(risky, Workers(2))]
    assert cells == [run.cell for run in run_cells(safe, ALONE)]
    assert (tmp_path / "died").exists()
    assert len((tmp_path / "cells").read_text()) == len(safe) + 1


def test_interrupted_sweep_resumes_and_then_clears_up(tmp_path, played):
    command = f"bench --task {JOB.task} --policy {JOB.policy} --strategies blend --workers 1"
    command = [*command.split(), "--delays", "1", "7", "2", "--json", str(tmp_path / "out.json")]
    with pytest.raises(SystemExit):
        main(command)
    main(command)
    assert played == [1, 7, 7, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["out.json"]
    resumed = (tmp_path / "out.json").read_text()
    main(command)
    assert (tmp_path / "out.json").read_text() == resumed


@pytest.mark.parametrize("step", ["write_results", "results_table"])
def test_finished_sweep_survives_a_full_disk_or_a_closed_terminal(step, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(step)

    monkeypatch.setattr(f"segue.cli.bench.{step}", fail)
    command = f"bench --task {JOB.task} --policy {JOB.policy} --strategies blend --delays 1"
    with pytest.raises(SystemExit):
        main([*command.split(), "--episodes", "2", "--json", str(tmp_path / "out.json")])
    (left,) = tmp_path.rglob("*.json")
    assert (left.name == "out.json") == (step == "results_table")


def test_file_is_no_place_for_cells():
    with pytest.raises(segue.ConfigError, match="is a file"):
        run_cells([JOB], ALONE, SHIPPED / "demo" / "bundle.json")


@pytest.mark.parametrize(
    "change",
    [
        {"delay": 2},
        {"seeds": episode_seeds(1, 8)},
        {"seeds": episode_seeds(0, 9)},
        {"strategy": "blend:steps=1"},
        {"defaults": {"every": 1}},
        {"policy": "tests.bench.test_sweep:forward"},
        {"task": "halls/long"},
    ],
)
def test_kept_cell_serves_only_the_same_job(change, tmp_path, played, halls):
    (first,), (again,) = run_cells([JOB], ALONE, tmp_path), run_cells([JOB], ALONE, tmp_path)
    assert len(played) == 1
    assert again.cell == first.cell
    np.testing.assert_equal(again.episodes.columns(), first.episodes.columns())
    run_cells([dataclasses.replace(JOB, **change)], ALONE, tmp_path)
    assert len(played) == 2


def test_policy_with_new_weights_under_the_old_name_is_played_again(tmp_path, monkeypatch):
    assert run_cells([JOB], ALONE, tmp_path)[0].cell.success_rate == 0.75
    monkeypatch.setattr(f"{HERE}.SPEED", [0.1])
    assert run_cells([JOB], ALONE, tmp_path)[0].cell.success_rate == 0


def test_bundle_is_known_by_its_checksum_wherever_it_is(tmp_path, played):
    copy = shutil.copytree(SHIPPED / "demo", tmp_path / "copy")
    job = Job("demo", "demo", "sync", 0, [1])
    moved = dataclasses.replace(job, policy=str(copy))
    run_cells([job], ALONE, tmp_path), run_cells([moved], ALONE, tmp_path)
    assert len(played) == 1
    manifest = json.loads((copy / "bundle.json").read_text())
    manifest["metadata"]["info"]["retrained"] = True
    del manifest["sha256"]["reflex.json"]  # it was made for the old weights
    (copy / "bundle.json").write_text(json.dumps(manifest))
    run_cells([moved], ALONE, tmp_path)
    assert len(played) == 2


def test_damaged_cell_is_played_again(tmp_path):
    (first,) = run_cells([JOB], ALONE, tmp_path)
    (kept,) = tmp_path.iterdir()
    kept.write_bytes(kept.read_bytes()[:40])
    assert run_cells([JOB], ALONE, tmp_path)[0].cell == first.cell


def test_wall_clock_refuses_to_share_the_machine():
    with pytest.raises(segue.ConfigError, match="one at a time"):
        run_cells([dataclasses.replace(JOB, wall=Wall())], Workers(2))


def test_family_gives_each_member_and_their_mean(halls, tmp_path, capsys):
    words = f"bench --task Halls/short/ --policy {JOB.policy} --strategies sync --delays 0 9"
    main([*words.split(), "--episodes", "8", "--workers", "1", "--json", str(tmp_path / "o.json")])
    saved = json.loads((tmp_path / "o.json").read_text())
    assert [row["task"] for row in saved["results"]] == ["halls/short/0"] * 2 + [
        "halls/short/1"
    ] * 2
    means = [(row["task"], row["tasks"], row["episodes"], row["delay"]) for row in saved["means"]]
    assert means == [("halls/short", 2, 16, 0), ("halls/short", 2, 16, 9)]
    # The two tasks are the same, so together they say no more than either.
    assert saved["means"][0]["ci95"] == pytest.approx(wilson_interval(6, 8))
    printed = capsys.readouterr().out
    assert "mean over 2 tasks" in printed and "\nshort/1 " in printed
    main(["report", "--results", str(tmp_path / "o.json"), "--out", str(tmp_path / "o.html")])
    assert "The mean over 2 tasks of “halls/short”" in (tmp_path / "o.html").read_text()


def test_tasks_with_their_own_luck_narrow_the_interval():
    runs = [evaluate(make(n), forward(), "sync", 0, range(n, n + 8)) for n in range(3)]
    (mean,) = family_means("halls", runs)
    assert (mean.success_rate, mean.episodes) == (0.75, 24)
    assert mean.ci95 == pytest.approx(wilson_interval(18, 24))


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("halls/shor", "of halls/short, halls/long.$"),
        ("halls/short/7/8", "of halls/short/0, halls/short/1.$"),
        ("halls", "Name one"),
    ],
)
def test_wrong_member_is_told_the_right_ones(name, hint, halls):
    with pytest.raises(segue.ConfigError, match=hint):
        tasks.make_task(name)


def test_member_finds_its_own_policy_else_its_familys(tmp_path, monkeypatch):
    monkeypatch.setattr("segue.loading.SHIPPED", tmp_path)
    for name in ("halls/long", "rooms"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "bundle.json").touch()
    assert policy_for("halls/long") == policy_for("halls/long", "halls") == "halls/long"
    assert policy_for("rooms/big/3") == "rooms"
    assert policy_for("other/long", str(tmp_path / "halls")) == str(tmp_path / "halls/long")
    for given in (None, str(tmp_path / "halls")):
        with pytest.raises(segue.ConfigError, match="halls/short/0"):
            policy_for("halls/short/0", given)


def test_worker_with_another_copy_of_the_policy_refuses():
    with closing(jobs.HELD), pytest.raises(segue.ConfigError, match="same files"):
        jobs.play(Job("demo", "demo", "sync", 0, [1]), (None, "other weights", None))


def test_collecting_a_family_stores_every_member(tmp_path):
    family = [SmallShards, SmallShards]
    assert len(collect(family, tmp_path, 3, ALONE).lengths) == 2 * len(
        SmallShards().demonstrations(range(3))
    )
