import io
import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from mcap.reader import make_reader
from PIL import Image

import segue
from segue.control import recording
from tests.scripted import Scripted, run


def record(path, steps=20, policy=None, **options):
    observation = {
        "q": np.array([1, 2]),
        "prompt": "<b>",
        "camera": np.full((4, 6, 3), 7, np.uint8),
    }
    with segue.Executor(policy or Scripted(), record=path, timeout=600, **options) as executor:
        return run(executor, steps, observation), executor


def test_trace_holds_every_tick_and_its_fallbacks(tmp_path):
    policy = Scripted(lambda n, _: {1: np.nan, 2: segue.LinkError("away")}.get(n))
    actions, _ = record(tmp_path / "run.mcap", 30, policy, simulate_delay=[1, 1, 13, 1, 1, 1])
    trace = segue.read_trace(tmp_path / "run.mcap")
    np.testing.assert_array_equal(trace.actions, actions)
    np.testing.assert_array_equal(
        np.where(trace.chunk < 0, 0, 1000 * (trace.chunk + 1) + trace.row), actions[:, 0]
    )
    assert trace.observations["q"].tolist() == [[1, 2]] * 30
    assert trace.texts == {"prompt": [(0, "<b>")]}
    assert [answer.fate for _, answer in trace.answers[:5]] == [
        "merged",
        "rejected",
        "lost",
        "expired",
        "merged",
    ]
    assert [event.kind for _, event in trace.events] == ["rejected", "link", "hold", "expired"]
    assert trace.complete
    assert not trace.pictures


@pytest.mark.parametrize("delay", [None, 1])
def test_official_reader_opens_ticks_and_images(tmp_path, delay):
    actions, _ = record(tmp_path / "run.mcap", simulate_delay=delay, record_images=True)
    with (tmp_path / "run.mcap").open("rb") as file:
        messages = list(make_reader(file, validate_crcs=True).iter_messages())
    ticks = [
        json.loads(message.data) for _, channel, message in messages if channel.topic == "/tick"
    ]
    assert [tick["action"] for tick in ticks] == actions.tolist()
    assert "foxglove.CompressedImage" in {schema.name for schema, *_ in messages}
    _, picture = segue.read_trace(tmp_path / "run.mcap").pictures[0]
    np.testing.assert_array_equal(Image.open(io.BytesIO(picture.data)), np.full((4, 6, 3), 7))


def test_earlier_trace_is_kept(tmp_path):
    for steps in (3, 5):
        record(tmp_path / "run.mcap", steps, simulate_delay=1)
    assert [len(segue.read_trace(tmp_path / name).step) for name in ("run.1.mcap", "run.mcap")] == [
        3,
        5,
    ]


def test_trace_cut_anywhere_opens_with_what_came_before(tmp_path):
    actions, _ = record(tmp_path / "run.mcap", simulate_delay=1)
    data = (tmp_path / "run.mcap").read_bytes()
    lengths = []
    for size in range(data.index(b'{"step":0,"tick":0'), len(data) - 40, 53):
        (tmp_path / "cut.mcap").write_bytes(data[:size])
        trace = segue.read_trace(tmp_path / "cut.mcap")
        assert not trace.complete
        np.testing.assert_array_equal(trace.actions, actions[: len(trace.step)])
        lengths.append(len(trace.step))
    assert lengths == sorted(lengths)
    assert set(lengths) == set(range(21))


def test_damaged_foreign_or_newer_trace_is_refused(tmp_path, monkeypatch):
    record(path := tmp_path / "run.mcap", simulate_delay=1)
    for data in (path.read_bytes().replace(b"[1001.0]", b"[1002.0]"), b"not a trace at all", b""):
        path.write_bytes(data)
        with pytest.raises(segue.FormatError, match=r"run\.mcap"):
            segue.read_trace(path)
    monkeypatch.setattr(recording, "FORMAT_VERSION", 99)
    record(path, simulate_delay=1)
    with pytest.raises(segue.FormatError, match="version 99"):
        segue.read_trace(path)


@pytest.mark.parametrize("delay", [None, 1])
def test_full_disk_does_not_stop_control(delay, caplog):
    actions, _ = record("/dev/full", 600, simulate_delay=delay)
    assert len(actions) == 600
    assert "No space left" in caplog.text


def test_disk_that_hangs_costs_messages_but_no_ticks(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MOST_WAITING", 2000)
    os.mkfifo(path := tmp_path / "stuck.mcap")
    unread = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    with segue.Executor(Scripted(), record=path, timeout=600) as executor:
        for _ in range(3):
            run(executor, 3000)
            time.sleep(0.3)
        stats = executor.stats()
        os.close(unread)
    assert stats["steps"] == 9000
    assert stats["dropped_trace_messages"] > 4000


def test_killed_process_loses_at_most_the_last_second(tmp_path):
    script = f"""
import segue
from tests.scripted import STATE, Scripted
executor = segue.Executor(Scripted(hz=50), record={str(tmp_path / "run.mcap")!r}, timeout=600)
for tick in segue.ticks(50):
    executor.step(STATE)
    print(tick, flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        while int(child.stdout.readline()) < 80:
            pass
        child.kill()
        last = int([b"80", *child.stdout.read().split()][-1])
    trace = segue.read_trace(tmp_path / "run.mcap")
    assert not trace.complete
    assert trace.step.tolist() == list(range(len(trace.step)))
    assert trace.step[-1] >= last - 50
