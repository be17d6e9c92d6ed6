"""LeRobot's datasets (formats 2 and 3), read without LeRobot and stored as Segue's own."""

import io
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from segue.adapters.lerobot.meaning import ACTION, INFO, STATE, DatasetInfo, Evidence, Range
from segue.core.errors import ConfigError, FormatError, SegueError, needs_extra
from segue.core.observation import resize
from segue.learn.dataset import Dataset
from segue.learn.demonstrations import demonstration_writer
from segue.learn.progress import progress_bar

with needs_extra("lerobot-data"):
    import av
    import pyarrow as pa
    from pyarrow import parquet

log = logging.getLogger(__name__)

IMAGE_SIDE = 96
"""Segue's image encoder is small, so frames are scaled down until their longer side is this."""

SHARD_BYTES = 2**28


def import_dataset(source: Path, folder: str | Path, kind: str | None = None) -> Dataset:
    """Store the actions and observations of `source` in `folder`. An interrupted import resumes."""
    with _reading(source):
        data = _Source(source)
        numbers, info = data.numbers, data.info
        ranges = [_range(numbers.get(key)) for key in (ACTION, STATE)]
        names = [info.joints(key) for key in (ACTION, STATE)]
        evidence = Evidence(numbers[ACTION].shape[1], names[0], names[1], ranges[0], ranges[1])
    if info.total_tasks > 1:
        log.warning("%s has %d tasks, and this policy reads no prompt.", source, info.total_tasks)
    actions = evidence.space(info.fps, STATE, {"kind": kind})
    checksum = zlib.crc32(b"".join(array.tobytes() for array in numbers.values()))
    writer = demonstration_writer(folder, info.fps, actions, lerobot=f"{checksum:08x}")
    episodes = np.unique(data.episode).tolist()
    frame_bytes = 4 * sum(array[0].size for array in numbers.values())
    frame_bytes += 3 * IMAGE_SIDE**2 * len(data.cameras)
    per_shard = max(1, SHARD_BYTES * len(episodes) // (frame_bytes * len(data.episode)))
    with progress_bar("Importing", len(episodes)) as advance:
        for first in range(0, len(episodes), per_shard):
            group = episodes[first : first + per_shard]
            if not writer.has(shard := f"{first:09d}"):
                with _reading(source):
                    read = [data.read(number) for number in group]
                writer.write(shard, read)
            advance(len(group))
    return Dataset(folder)


class _Source:
    """All the numbers, in memory. Frames are decoded one episode at a time."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.info = info = DatasetInfo.read(root / INFO)
        if not info.codebase_version.startswith(("v2.", "v3.")):
            raise FormatError(
                f"{root} has LeRobot's format {info.codebase_version}; Segue reads v2 and v3."
            )
        wanted = {
            key: stream
            for key, stream in info.features.items()
            if (key == ACTION or key.startswith("observation.")) and stream.dtype != "string"
        }
        self.cameras = [key for key in wanted if wanted[key].dtype in ("image", "video")]
        arrays = [key for key in wanted if key not in self.cameras]
        if ACTION not in arrays or len(wanted) < 2:
            raise ConfigError(f"{root} needs {ACTION!r} and an observation, not {list(wanted)}.")
        self._files = sorted(root.glob("data/*/*.parquet"))
        columns = [*arrays, "episode_index", "frame_index"]
        tables = [parquet.read_table(file, columns=columns) for file in self._files]
        if (frames := sum(map(len, tables))) != info.total_frames or not frames:
            raise FormatError(
                f"{root} should hold {info.total_frames} frames, but its data folder has {frames}. "
                "Copy or download the dataset again."
            )
        table = pa.concat_tables(tables)
        self._file = np.repeat(np.arange(len(tables)), [len(each) for each in tables])
        self.episode, self._frame = (table[key].to_numpy() for key in columns[-2:])
        self.numbers = {key: _array(table[key], wanted[key].shape) for key in arrays}
        self._places = {
            row["episode_index"]: row
            for file in root.glob("meta/episodes/*/*.parquet")
            for row in parquet.read_table(file).to_pylist()
        }

    def read(self, episode: int) -> dict[str, NDArray[Any]]:
        rows = np.flatnonzero(self.episode == episode)
        rows = rows[np.argsort(self._frame[rows])]
        streams: dict[str, Any] = {key: array[rows] for key, array in self.numbers.items()}
        for key in self.cameras:
            if self.info.features[key].dtype == "video":
                frames = self._video(key, episode)
            else:
                frames = self._pictures(key, episode, self._files[self._file[rows[0]]])
            small = [_shrink(frame) for frame in islice(frames, len(rows))]
            if len(small) < len(rows):
                raise ValueError(
                    f"{key} has {len(small)} of episode {episode}'s {len(rows)} frames"
                )
            streams[key] = np.stack(small)
        return streams

    def _video(self, key: str, episode: int) -> Iterator[NDArray[np.uint8]]:
        """Format 2 has a file for each episode, and format 3 a stretch of a longer file."""
        place = self._places.get(episode, {})
        name = str(self.info.video_path).format(
            video_key=key,
            episode_index=episode,
            episode_chunk=episode // self.info.chunks_size,
            chunk_index=place.get(f"videos/{key}/chunk_index"),
            file_index=place.get(f"videos/{key}/file_index"),
        )
        start_s = place.get(f"videos/{key}/from_timestamp", 0.0)
        with (self._root / name).open("rb") as file, av.open(file, "r") as video:
            video.seek(int(start_s * av.time_base))
            for frame in video.decode(video=0):
                if frame.time > start_s - 0.5 / self.info.fps:
                    yield np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)

    def _pictures(self, key: str, episode: int, file: Path) -> Iterator[NDArray[np.uint8]]:
        only = [("episode_index", "=", episode)]
        table = parquet.read_table(file, columns=[key, "frame_index"], filters=only)
        for picture in table.sort_by("frame_index")[key].to_pylist():
            yield np.asarray(Image.open(io.BytesIO(picture["bytes"])).convert("RGB"))


def _array(column: Any, shape: list[int]) -> NDArray[np.float32]:
    return np.array(column.to_pylist(), np.float32).reshape(len(column), *shape)


def _range(array: NDArray[Any] | None) -> Range | None:
    return None if array is None else np.stack([array.min(0), array.max(0)]).astype(float)


def _shrink(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """By the function that will scale the robot's frames, so both give the same pixels."""
    height, width = frame.shape[:2]
    scale = min(1.0, IMAGE_SIDE / max(height, width))
    return resize(frame, max(1, round(height * scale)), max(1, round(width * scale)))


@contextmanager
def _reading(source: Path) -> Iterator[None]:
    try:
        yield
    except SegueError:
        raise
    except (OSError, ValueError, TypeError, KeyError, av.FFmpegError, pa.ArrowException) as error:
        raise FormatError(f"The LeRobot dataset {source} is damaged: {error}") from error
