"""Files that a release wrote. Never regenerate one: a new format version adds its own."""

from pathlib import Path

import numpy as np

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
