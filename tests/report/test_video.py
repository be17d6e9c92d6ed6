import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageColor

import segue
from segue.report import write_animation, write_pipeline
from segue.report.style import COLOURS
from segue.report.video.bars import Bars
from segue.report.video.encode import encode
from tests.report.recorded import blocked, commands, puck, record, run_of


def decoded(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    about = next(reader)
    width, height = about["size"]
    frames = [np.frombuffer(each, np.uint8).reshape(height, width, 3) for each in reader]
    return about["fps"], frames


def camera(step):
    frame = np.zeros((20, 60, 3), np.uint8)
    frame[:, step : step + 4] = 255
    return {"top": frame}


@pytest.mark.parametrize("picture", [lambda step: puck(0.2 + step / 16), camera])
def test_a_blocked_second_is_a_still_second_of_video(tmp_path, picture):
    write_animation(tmp_path / "a.mp4", {"sync": blocked(tmp_path / "a.mcap", picture)})
    fps, frames = decoded(tmp_path / "a.mp4")
    stage = np.array([frame[40:-60:4, 16:-16:2, 0] for frame in frames], int)
    moved_s = (np.flatnonzero((abs(np.diff(stage, axis=0)) > 60).sum((1, 2)) > 8) + 1) / fps
    longest = np.diff(moved_s).argmax()
    assert moved_s[longest : longest + 2] == pytest.approx((1, 2), abs=0.061)
    assert moved_s[-1] == pytest.approx(3, abs=0.061)
    waiting = [
        (abs(frame[8:30, -60:] - np.int64(ImageColor.getrgb(COLOURS["wait"]))).max(2) < 20).mean()
        > 0.2
        for frame in frames
    ]
    assert sum(waiting) / fps == pytest.approx(1, abs=0.05)


def test_slow_motion_of_a_part_lasts_as_long_as_it_should(tmp_path):
    trace = commands(tmp_path / "a.mcap", [[np.sin(step), 1.0] for step in range(60)])
    path = tmp_path / "odd: 100%d.GIF"
    write_animation(path, {"no scenes": trace}, start_s=1, seconds=0.4, speed=0.5)
    with Image.open(path) as gif:
        total_ms = 0
        for index in range(gif.n_frames):
            gif.seek(index)
            total_ms += gif.info["duration"]
    assert total_ms == pytest.approx(800 + 1500, abs=80)  # and the rest on the last frame


def test_the_pipeline_film_reveals_a_hold_only_when_it_comes(tmp_path):
    traces = {"sync": record(tmp_path / "a.mcap", segue.Sync(block=False), steps=16)}
    write_pipeline(tmp_path / "a.mp4", traces)
    _, frames = decoded(tmp_path / "a.mp4")
    amber = np.int64(ImageColor.getrgb(COLOURS["hold"]))
    held = [(abs(frame[130:170] - amber).max(2) < 20).sum() > 40 for frame in frames]
    assert held.index(True) == pytest.approx(12 * 3, abs=1)


def test_an_interrupted_film_leaves_the_earlier_one(tmp_path):
    def frames():
        yield Image.new("RGB", (16, 16))
        raise KeyboardInterrupt

    (path := tmp_path / "a.mp4").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        encode(path, frames())
    with pytest.raises(OSError, match="FFmpeg"):
        encode(path, iter([Image.new("RGB", (15, 15))]))  # H.264 refuses an odd size
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"earlier"]


def test_bars_carry_their_joints_names_or_else_numbers(tmp_path):
    names = ["shoulder", "elbow", "wrist", "gripper"]
    bars = Bars(run_of(commands(tmp_path / "a.mcap", [[0.0] * 4, [1.0] * 4], names=names)))
    assert list(bars.labels(100).values()) == names
    assert bars.labels(8) == {0: "0", 2: "2"}
    assert np.ptp(np.asarray(bars.picture(0, 400, 150))[-18:]) > 100  # there is type under them
