"""Frames in, a GIF or an MP4 out. Nothing is kept in memory, however long the film."""

import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from PIL import Image

from segue.core.errors import ConfigError, needs_extra
from segue.core.files import staged_file

FPS = 25
"""A GIF counts in hundredths of a second, so this rate is exact in both formats."""

PATIENCE_S = 3600


def check_suffix(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".gif", ".mp4"):
        raise ConfigError(f"A film's name ends in .gif or .mp4, and {path} does not.")


def encode(path: str | os.PathLike[str], frames: Iterator[Image.Image]) -> None:
    """Write RGB frames of one even size, `FPS` to the second."""
    check_suffix(path)
    first = next(frames)
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{first.width}x{first.height}"]
    raw += ["-r", str(FPS), "-i", "-"]
    pixels = (frame.tobytes() for frame in chain([first], frames))
    with staged_file(os.fspath(path)) as staged:
        # FFmpeg reads meaning into a name's colons and percent signs, so it sees only these.
        folder, suffix = staged.parent, staged.suffix.lower()
        if suffix == ".mp4":
            h264 = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "20", "-pix_fmt", "yuv420p"]
            _ffmpeg(folder, [*raw, *h264, "-movflags", "+faststart", "film.mp4"], pixels)
        else:
            # The palette needs every frame, which therefore wait on disk.
            _ffmpeg(folder, [*raw, "-c:v", "qtrle", "frames.mov"], pixels)
            _ffmpeg(folder, ["-i", "frames.mov", "-vf", "palettegen", "-update", "1", "map.png"])
            use = ["-lavfi", "paletteuse=dither=none:diff_mode=rectangle"]
            _ffmpeg(folder, ["-i", "frames.mov", "-i", "map.png", *use, "film.gif"])
        (folder / f"film{suffix}").replace(staged)


def _ffmpeg(folder: Path, arguments: list[str], stdin: Iterable[bytes] = ()) -> None:
    """`imageio_ffmpeg.write_frames` ignores the exit status, and would pass a cut file as whole."""
    with needs_extra("report"):
        from imageio_ffmpeg import get_ffmpeg_exe

    command = [get_ffmpeg_exe(), "-v", "error", *arguments]
    log = folder / "ffmpeg.log"
    with (
        log.open("wb") as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors, cwd=folder) as process,
    ):
        assert process.stdin is not None
        try:
            with suppress(BrokenPipeError), process.stdin:  # the exit status says why
                process.stdin.writelines(stdin)
            status = process.wait(PATIENCE_S)
        finally:
            process.kill()
    if status:
        raise OSError(f"FFmpeg ended with status {status}: {log.read_text(errors='replace')}")
