"""Files that a release wrote. Never regenerate one: a new format version adds its own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import segue
from segue.learn.dataset import Dataset

HERE = Path(__file__).parent


def test_trace_of_version_1_opens_whole():
    trace = segue.read_trace(HERE / "trace-1.mcap")
    assert trace.complete
    assert trace.actions[:, 0].tolist() == [1000, 1001, 1002, 2001, 2002, 2003, 0]
    assert trace.observations["state"][:, 0].tolist() == list(range(7))
    assert trace.texts == {"prompt": [(0, "wave")]}
    assert [answer.fate for _, answer in trace.answers] == ["merged", "merged", "abandoned"]
    assert [asked.tick for _, asked in trace.requests] == [0, 2, 4]
    assert [picture.frame_id for _, picture in trace.pictures] == ["camera"] * 3


def test_dataset_of_version_1_opens_whole():
    dataset = Dataset(HERE / "dataset-1")
    assert dataset.metadata["hz"] == 20
    assert dataset.lengths.tolist() == [2, 3]
    assert dataset.column("state")[:, 0].tolist() == [0, 1, 0, 1, 2]
    assert dataset.column("action")[:, 1].tolist() == [2, 2, 3, 3, 3]


def test_bundle_of_version_1_gives_its_actions():
    policy = segue.load(HERE / "bundle-1")
    for prefix in (None, segue.Prefix(np.zeros((1, 2)), np.ones(1), 1)):
        chunk = policy.predict(segue.Request({"state": np.array([1, -1])}, prefix=prefix))
        np.testing.assert_allclose(chunk, [[2, -3]] * 4, atol=1e-5)


def newer(data):
    if data.startswith(b"{"):
        return json.dumps(json.loads(data) | {"version": 9}).encode()
    return data.replace(b"version\1\0\0\0001", b"version\1\0\0\0009")


def cut(data):
    return data[:-8]


def changed(data):
    at = data.index(b"1001") if b"1001" in data else len(data) - 1
    return data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        ("trace-1.mcap", newer, "version 9"),
        ("trace-1.mcap", changed, "damaged"),
        ("dataset-1/dataset.json", newer, "format 9"),
        ("dataset-1/dataset.json", cut, "damaged"),
        ("dataset-1/first.safetensors", cut, "damaged"),
        ("dataset-1/first.safetensors", changed, "checksum"),
        ("bundle-1/bundle.json", newer, "version 9"),
        ("bundle-1/bundle.json", cut, "damaged"),
        ("bundle-1/weights.safetensors", cut, "damaged"),
        ("bundle-1/unguided-1.onnx", changed, "checksum"),
    ],
)
def test_newer_or_damaged_copy_is_refused_by_name(tmp_path, file, spoil, message):
    copy = Path(shutil.copytree(HERE, tmp_path / "stored"))
    (copy / file).write_bytes(spoil((HERE / file).read_bytes()))
    name = file.partition("/")[0]
    read = {"trace-1.mcap": segue.read_trace, "dataset-1": Dataset, "bundle-1": segue.load}[name]
    with pytest.raises(segue.FormatError, match=message) as refusal:
        read(copy / name)
    assert name in str(refusal.value)
