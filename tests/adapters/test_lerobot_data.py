"""LeRobot's datasets and statistics, without LeRobot. Format 3 is tested beside the real writer."""

import json

import av
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from segue import ConfigError, FormatError
from segue.adapters.lerobot.dataset import import_dataset
from segue.adapters.lerobot.meaning import STATE, Evidence
from segue.learn.demonstrations import spec_of

CAMERA = "observation.images.top"
VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
VIDEO = f"videos/chunk-000/{CAMERA}/episode_00000{{}}.mp4"


@pytest.fixture
def source(tmp_path):
    """Two episodes of 6 ticks in format 2.1, which LeRobot itself no longer reads."""
    root = tmp_path / "old"
    for folder in ("meta", "data/chunk-000", f"videos/chunk-000/{CAMERA}"):
        (root / folder).mkdir(parents=True)
    for episode in range(2):
        ticks = np.arange(6) + 6 * episode
        rows = [[float(tick), -float(tick)] for tick in ticks]
        table = {
            "action": rows,
            STATE: rows,
            "episode_index": [episode] * 6,
            "frame_index": range(6),
        }
        parquet.write_table(
            pa.table(table), root / f"data/chunk-000/episode_00000{episode}.parquet"
        )
        with av.open(str(root / VIDEO.format(episode)), "w") as video:
            stream = video.add_stream("mpeg4", 10, width=32, height=32)
            for tick in ticks:
                pixels = np.full((32, 32, 3), 20 * tick, np.uint8)
                video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            video.mux(stream.encode())
    joints = {"dtype": "float32", "shape": [2], "names": {"motors": ["x", "y"]}}
    info = {
        **{"codebase_version": "v2.1", "fps": 10, "total_frames": 12},
        "video_path": VIDEO_PATH,
        "features": {
            "action": joints,
            STATE: joints,
            CAMERA: {"dtype": "video", "shape": [32, 32, 3]},
        },
    }
    (root / "meta/info.json").write_text(json.dumps(info), "utf-8-sig")
    return root


def test_format_2_keeps_frames_with_their_ticks_and_imports_once(source, tmp_path):
    for _ in range(2):
        data = import_dataset(source, tmp_path / "data")
    assert data.column("action")[:, 0].tolist() == list(range(12))
    np.testing.assert_allclose(data.column(CAMERA).mean((1, 2, 3)), 20 * np.arange(12), atol=4)
    actions = spec_of(data, 4, 1).actions
    assert (actions.kind, actions.names, actions.measured) == ("position", ("x", "y"), STATE)
    assert actions.max_step == (2.2, 2.2)


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("data/chunk-000/episode_000001.parquet", None, "12 frames, but its data folder has 6"),
        ("data/chunk-000/episode_000001.parquet", "version https://git-lfs", "damaged"),
        (VIDEO.format(1), None, "episode_000001.mp4"),
        (VIDEO.format(1), "cut", "damaged"),
        ("meta/info.json", "{", "info.json is damaged"),
        ("meta/info.json", '{"codebase_version": "v4.0", "fps": 1}', "v4.0"),
    ],
)
def test_damaged_dataset_is_refused(source, tmp_path, path, content, message):
    (source / path).unlink()
    if content:
        (source / path).write_text(content)
    with pytest.raises(FormatError, match=message):
        import_dataset(source, tmp_path / "data")


JOINTS = np.array([[-90.0, 0, 10], [90, 60, 10]])


def test_velocities_are_never_taken_for_positions():
    evidence = Evidence(3, None, None, np.array([[-1.0] * 3, [1] * 3]), JOINTS)
    with pytest.raises(ConfigError, match="--kind"):
        evidence.space(30, STATE, {})
    assert evidence.space(30, STATE, {"kind": "delta"}).max_step is None


def test_arm_on_a_base_is_limited_only_in_its_positions_and_a_still_joint_can_move():
    names = ["base.vel", "lift.pos", "wrist.pos"]
    space = Evidence(3, names, names, JOINTS, JOINTS).space(30, STATE, {})
    assert (space.kind, space.max_step) == (("delta", "position", "position"), (None, 4, 0.4))


def test_state_of_other_things_is_not_taken_for_the_measured_position():
    names = ["a.pos", "b.pos", "c.pos"]
    assert Evidence(3, names, ["x", "y", "z"], JOINTS, JOINTS).space(30, STATE, {}).measured is None
    with pytest.raises(ConfigError, match="one order"):
        Evidence(3, names, names[::-1], JOINTS, JOINTS).space(30, STATE, {})
