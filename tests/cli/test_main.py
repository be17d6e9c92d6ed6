import json
import subprocess
import sys

import pytest

from segue.cli import COMMANDS, main

CORRIDOR = "--task tests.bench.test_sweep:Corridor"
FORWARD = "tests.bench.test_sweep:forward"


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Name a command"),
        ("fly", "'fly'"),
        ("run demo", "--task"),
        ("run nothing --task demo", "No policy 'nothing'"),
        ("run demo --task nowhere", "'nowhere'"),
        ("run demo --task demo --jpeg 80", "jpeg"),
        (f"run {FORWARD} {CORRIDOR} --strategy rtc", "inpaint"),
        (f"run {FORWARD} {CORRIDOR} --duration -1", "duration"),
        (f"run {FORWARD} --task demo", "2 delta actions"),
        ("bench --task demo --episodes 0", "episodes"),
        ("bench --task demo --delays -1", "-1"),
        ("bench --task demo --strategies rtc:every=999", "horizon"),
        ("bench --task demo --json .", "folder"),
        ("speed warp", "executor"),
    ],
)
def test_mistake_exits_with_two_and_its_cause(words, cause, capsys):
    with pytest.raises(SystemExit) as exit:
        main(words.split())
    assert exit.value.code == 2
    assert cause in capsys.readouterr().err


def test_bench_writes_the_contracts_fields(tmp_path):
    words = f"bench {CORRIDOR} --policy {FORWARD} --strategies async blend:steps=2 --delays 0 9"
    main([*words.split(), "--episodes", "4", "--json", str(tmp_path / "out.json")])
    rows = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [(row["strategy"], row["delay"], row["success_rate"]) for row in rows] == [
        ("async", 0, 0.75),
        ("blend:steps=2", 0, 0.75),
        ("async", 9, 0),
        ("blend:steps=2", 9, 0),
    ]
    assert rows[1]["settings"] == {"every": 2, "steps": 2}
    assert {"task", "episodes", "ci95"} <= set(rows[0])


def test_bench_takes_splitinfers_flags(tmp_path):
    words = (
        f"bench {CORRIDOR} --policy {FORWARD} --modes sync blend --replan_every_steps 3 "
        f"--blend_steps 1 --control_hz 100 --extra_delay_s 0.01 --episodes 1"
    )
    main([*words.split(), "--json", str(tmp_path / "out.json")])
    sync, blend = json.loads((tmp_path / "out.json").read_text())["results"]
    assert sync["settings"] == {"every": 6, "block": True}
    assert blend["settings"] == {"every": 3, "steps": 1}
    assert (sync["clock"], sync["extra_delay_s"]) == ("wall", 0.01)
    assert sync["control_intervals"]["p95_ms"] >= 9


def test_run_reports_its_episode(tmp_path, capsys):
    main(
        f"run {FORWARD} {CORRIDOR} --strategy sync --timeout 60 --json {tmp_path}/out.json".split()
    )
    assert "collision, progress 0.50" in capsys.readouterr().out
    assert json.loads((tmp_path / "out.json").read_text())["success_rate"] == 0


def test_demo_needs_no_torch_and_rtc_wins_it(tmp_path):
    words = ["demo", "--no-open", "--episodes", "96", "--seed", "7", "--out", str(tmp_path)]
    done = python(
        f"import sys, segue.cli; segue.cli.main({words}); assert 'torch' not in sys.modules"
    )
    assert done.returncode == 0, done.stderr
    rows = json.loads((tmp_path / "results.json").read_text())["results"]
    late = {row["strategy"]: row["success_rate"] for row in rows if row["delay_ms"] == 200}
    assert late.pop("rtc+reflex") > late.pop("rtc") > max(late.values())
    assert "illustration" in (tmp_path / "report.html").read_text()


def test_help_and_the_robot_side_import_nothing_heavy():
    done = python(
        "import importlib, sys, segue\n"
        "segue.Executor, segue.RTC, segue.load, segue.drive, segue.read_trace\n"
        f"for name in {list(COMMANDS)}: importlib.import_module('segue.cli.' + name)\n"
        "print({'torch', 'onnxruntime', 'mujoco', 'plotly'} & set(sys.modules))"
    )
    assert done.stdout == "set()\n", done.stderr


@pytest.mark.parametrize(
    ("package", "code", "extra"),
    [("onnxruntime", "segue.load('demo')", "bundle"), ("torch", "segue.export", "train")],
)
def test_missing_extra_is_named(package, code, extra):
    done = python(f"import sys, segue; sys.modules[{package!r}] = None; {code}")
    assert "MissingExtraError" in done.stderr
    assert f'pip install ".[{extra}]"' in done.stderr
