import numpy as np

import segue
from segue.report.figures import figures
from segue.report.frames import frames
from segue.report.motion import acceleration_norm, curves
from segue.report.pipeline import boxes
from segue.report.reel import reel
from segue.report.runs import Window
from tests.report.recorded import puck, record, run_of
from tests.scripted import STATE, Scripted


def test_each_episode_of_a_trace_ends_in_its_own_outcome(tmp_path):
    path = tmp_path / "a.mcap"
    with segue.Executor(Scripted(), simulate_delay=1, record=path) as executor:
        for outcome in ("collision", "success"):
            for step in range(3):
                executor.step(STATE)
                executor.annotate(puck(step))
            executor.annotate("outcome", outcome)
            list(executor.stop())
            executor.reset()
    run = run_of(segue.read_trace(path))
    shown = list(frames(run, Window(0, run.end_s)))
    assert [each.phase for each in shown] == [*["run"] * 3, "collision", *["run"] * 3, "success"]
    assert np.flatnonzero([each.start for each in shown]).tolist() == [0, 4]


def test_a_trace_cut_anywhere_shows_the_steps_that_it_kept(tmp_path):
    whole = record(path := tmp_path / "a.mcap", segue.RTC(), steps=12)
    data, kept = path.read_bytes(), set()
    for size in range(data.index(b"/request"), len(data) - 100, 47):
        path.write_bytes(data[:size])
        run = run_of(segue.read_trace(path))
        steps, window = len(run.time_s), Window(0, run.end_s)
        kept.add(steps)
        assert figures(run, acceleration_norm(run))["Duration"].endswith("cut short")
        assert curves(run, window)["dims"][0][1].tolist() == whole.actions[:steps, 0].tolist()
        assert sum(box.fill.startswith("sent") for box in boxes(run, window)) == steps
        if run.trace.scenes:
            assert len(reel(run, window)["frames"]) == steps + 1
    assert kept == set(range(13))
