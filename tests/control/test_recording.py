import io
import json
import os
import struct
import subprocess
import sys
import time
import zlib
from contextlib import suppress
from itertools import groupby
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import NonSeekingReader, make_reader
from mcap.records import MessageIndex
from mcap.stream_reader import StreamReader
from mcap.writer import Writer
from PIL import Image

import segue
from segue.control import container, recording
from segue.control.messages import Header, Tick
from tests.scripted import Scripted, eventually, make_spec, run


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


def test_index_leads_to_every_chunk_and_message(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "CHUNK_BYTES", 1000)  # the list of chunks spills to disk too
    record(path := tmp_path / "run.mcap", 200, simulate_delay=1)
    data = path.read_bytes()
    streamed = list(NonSeekingReader(io.BytesIO(data), validate_crcs=True).iter_messages())
    reader = make_reader(io.BytesIO(data), validate_crcs=True)
    assert list(reader.iter_messages()) == streamed
    assert [each.name for each in reader.iter_metadata()] == ["segue"]
    summary, indexed = reader.get_summary(), []
    assert summary.statistics.message_count == len(streamed)
    assert summary.statistics.message_end_time == streamed[-1][2].log_time
    assert summary.statistics.chunk_count == len(summary.chunk_indexes) > 20
    for chunk in summary.chunk_indexes:
        contents = chunk.chunk_start_offset + chunk.chunk_length - chunk.compressed_size
        for channel, offset in chunk.message_index_offsets.items():
            index = next(StreamReader(io.BytesIO(data[offset:]), skip_magic=True).records)
            assert isinstance(index, MessageIndex)
            for time_ns, at in index.records:
                opcode, _, *found = struct.unpack_from("<BQH4xQ", data, contents + at)
                assert (opcode, *found) == (5, channel, time_ns)
                assert chunk.message_start_time <= time_ns <= chunk.message_end_time
                indexed.append(contents + at)
    assert len(set(indexed)) == len(streamed)
    summary_start, _, checksum = struct.unpack("<QQI", data[-28:-8])
    assert zlib.crc32(data[summary_start:-12]) == checksum
    assert list(tmp_path.iterdir()) == [path]


def test_schemas_hold_only_what_foxglove_can_read(tmp_path):
    def check(schema):
        if schema["type"] == "object":
            for field in schema["properties"].values():
                check(field)
        elif schema["type"] == "array":
            assert schema["items"]["type"] != "array"
            check(schema["items"])
        else:
            assert schema["type"] in ("boolean", "number", "string")

    record(path := tmp_path / "run.mcap", simulate_delay=1, record_images=True)
    found = make_reader(io.BytesIO(path.read_bytes())).get_summary().schemas.values()
    schemas = {schema.name: json.loads(schema.data) for schema in found}
    for schema in schemas.values():
        check(schema)
    assert set(schemas["segue.Tick"]["properties"]["observation"]["properties"]) == {"q", "prompt"}
    assert schemas["foxglove.CompressedImage"]["properties"]["data"]["contentEncoding"] == "base64"


def test_copy_that_another_tool_compressed_reads_the_same(tmp_path):
    actions, _ = record(path := tmp_path / "run.mcap", simulate_delay=1)
    reader = make_reader(io.BytesIO(path.read_bytes()))
    copy = Writer(str(tmp_path / "copy.mcap"), chunk_size=500)
    copy.start()
    copy.add_metadata("segue", next(reader.iter_metadata()).metadata)
    for channel in reader.get_summary().channels.values():
        copy.register_channel(channel.topic, "json", 0)
    for _, _, message in reader.iter_messages():
        copy.add_message(message.channel_id, message.log_time, message.data, message.log_time)
    copy.finish()
    np.testing.assert_array_equal(segue.read_trace(tmp_path / "copy.mcap").actions, actions)


def test_frames_of_several_cameras_stay_in_order_of_time(tmp_path):
    cameras = dict.fromkeys(("top", "wrist"), np.zeros((2, 2, 3), np.uint8))
    options = {"simulate_delay": 1, "record_images": True}
    with segue.Executor(Scripted(), record=tmp_path / "run.mcap", **options) as executor:
        run(executor, 9, cameras)
    pictures = segue.read_trace(tmp_path / "run.mcap").pictures
    assert [picture.frame_id for _, picture in pictures] == ["top", "wrist"] * 3


PAIR = st.lists(st.integers(-9, 9), min_size=2, max_size=2)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([None, "a", "b", 1, [1, 2, 3], [None, 5], [[1], [2]]]) | PAIR))
def test_observation_that_comes_goes_and_changes_keeps_its_rows(tmp_path_factory, values):
    values = [[0, 0], *values]
    path = tmp_path_factory.mktemp("trace") / "run.mcap"
    writer = recording.TraceWriter(path, Header(make_spec(), "p", "s", clock="virtual"))
    for step, value in enumerate(values):
        writer.write(step, Tick(step, step, [0.0], 0, 0, {} if value is None else {"x": value}))
    with mock.patch.object(container, "CHUNK_BYTES", 300):
        writer.close()
        trace = segue.read_trace(path)
    rows = [
        np.ravel(np.array(each, float)) if np.size(each) == 2 else [np.nan] * 2 for each in values
    ]
    np.testing.assert_array_equal(trace.observations["x"], rows)
    texts = [text for text, _ in groupby(each for each in values if isinstance(each, str))]
    assert [text for _, text in trace.texts.get("x", [])] == texts


def test_earlier_trace_is_kept(tmp_path):
    for steps in (3, 5):
        record(tmp_path / "run.mcap", steps, simulate_delay=1)
    assert [len(segue.read_trace(tmp_path / name).step) for name in ("run.1.mcap", "run.mcap")] == [
        3,
        5,
    ]


@pytest.mark.parametrize("zeros", [0, 8192], ids=["killed", "power cut"])
def test_trace_cut_anywhere_opens_with_what_came_before(tmp_path, zeros, caplog):
    actions, _ = record(tmp_path / "run.mcap", simulate_delay=1)
    data = (tmp_path / "run.mcap").read_bytes()
    lengths = []
    for size in range(data.index(b'{"step":0,"tick":0'), len(data) - 40, 53):
        (tmp_path / "cut.mcap").write_bytes(data[:size] + bytes(zeros))
        trace = segue.read_trace(tmp_path / "cut.mcap")
        assert not trace.complete
        np.testing.assert_array_equal(trace.actions, actions[: len(trace.step)])
        lengths.append(len(trace.step))
    assert lengths == sorted(lengths)
    assert set(lengths) == set(range(21))
    assert "cut.mcap is cut short" in caplog.text


def test_no_changed_byte_passes_unnoticed(tmp_path):
    record(path := tmp_path / "run.mcap", 2, simulate_delay=1)
    data = path.read_bytes()
    for at in range(0, struct.unpack("<Q", data[-28:-20])[0] - 13, 3):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        with pytest.raises(segue.FormatError, match=r"run\.mcap"):
            segue.read_trace(path)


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


def test_ticks_reach_the_disk_unasked_and_outlive_a_killed_process(tmp_path):
    path = tmp_path / "run.mcap"
    script = f"""
import segue, time
from tests.scripted import Scripted, run
run(segue.Executor(Scripted(hz=50), record={str(path)!r}, timeout=600), 80)
time.sleep(600)
"""

    def written():
        with suppress(OSError, segue.FormatError):  # not begun yet
            return len(segue.read_trace(path).step) == 80

    with subprocess.Popen([sys.executable, "-c", script]) as child:
        try:
            eventually(written)
        finally:
            child.kill()
    trace = segue.read_trace(path)
    assert not trace.complete and trace.step.tolist() == list(range(80))
