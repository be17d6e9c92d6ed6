"""Demonstrations: a dataset with an `action` stream, whose other streams are the observation."""

import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import msgspec
import numpy as np
from numpy.typing import NDArray

from segue.core.checks import check_int, check_positive
from segue.core.errors import ConfigError, FormatError
from segue.core.spec import ActionSpace, Feature, Spec
from segue.core.task import Task
from segue.learn.dataset import Dataset
from segue.learn.progress import progress_bar
from segue.learn.shards import DatasetWriter, Episode, difference, layout_of
from segue.workers import Workers

ACTION = "action"
ENDS = "episode_ends"
EPISODES_PER_SHARD = 500
Maker = Callable[[], Task]


@runtime_checkable
class Demonstrated(Protocol):
    """A task that can show how it is done.

    If its supply is limited, `recorded` is its size. If its episodes are slow, a small
    `episodes_per_shard` shares them out among more workers.
    """

    def demonstrations(self, numbers: Sequence[int]) -> Sequence[Episode]:
        """The same number always gives the same episode. Failed attempts are left out."""


@dataclass(frozen=True)
class _Meaning:
    hz: float
    actions: ActionSpace


def demonstration_writer(
    folder: str | Path, hz: float, actions: ActionSpace, **origin: Any
) -> DatasetWriter:
    """A writer for episodes whose row t is an observation and the `action` taken on seeing it."""
    check_positive("hz", hz)
    return DatasetWriter(folder, {"hz": float(hz), "actions": actions, **origin})


def collect(
    source: Task | Maker | list[Maker],
    folder: str | Path,
    episodes: int | None = None,
    workers: Workers | None = None,
) -> Dataset:
    """Store demonstrations, skipping the shards that an earlier run finished.

    Args:
        source: A task, which stays in this process, or a function with which each of `workers`
            makes its own. A list of them is a family, with `episodes` of each member.
    """
    sources: list[Any] = source if isinstance(source, list) else [source]
    tasks = [_demonstrated(each) for each in sources]
    task, family = tasks[0], len(tasks) > 1
    if odd := [each.name for each in tasks if (each.hz, each.actions) != (task.hz, task.actions)]:
        raise ConfigError(f"{odd[0]} has other actions than {task.name}. Collect each by itself.")
    count = getattr(task, "recorded", 4000) if episodes is None else episodes
    check_int("episodes", count, 1, min(getattr(each, "recorded", np.inf) for each in tasks))
    origin = {"task": [each.name for each in tasks] if family else task.name, "episodes": count}
    if (size := getattr(task, "episodes_per_shard", EPISODES_PER_SHARD)) != EPISODES_PER_SHARD:
        origin["episodes_per_shard"] = size
    writer = demonstration_writer(folder, task.hz, task.actions, **origin)
    shards = {
        f"{member:04d}-" * family + f"{first:09d}": (each, range(first, min(first + size, count)))
        for member, each in enumerate(sources)
        for first in range(0, count, size)
    }
    todo = [name for name in shards if not writer.has(name)]
    total, left = count * len(tasks), sum(len(shards[name][1]) for name in todo)
    pool = (workers or Workers()) if callable(sources[0]) else Workers(1)
    with (
        progress_bar("Collecting", total, total - left) as advance,
        pool.serving(_demonstrate) as run,
    ):

        def store(index: int, shown: Sequence[Episode]) -> None:
            writer.write(todo[index], shown)
            advance(len(shards[todo[index]][1]))

        run([shards[name] for name in todo], store)
    return Dataset(folder)


def _demonstrated(source: Task | Maker) -> Any:
    task = source() if callable(source) else source
    if not isinstance(task, Demonstrated):
        raise ConfigError(f"The task {task.name!r} has no demonstrations(numbers) method.")
    return task


def _demonstrate(source: Task | Maker, numbers: range) -> Sequence[Episode]:
    return _demonstrated(source).demonstrations(numbers)


def import_npz(path: Path, folder: str | Path, hz: float, **space: Any) -> Dataset:
    """Store an NPZ file of episodes laid end to end. `space` is the `ActionSpace`, less `dim`."""
    streams = _read_npz(path)
    ends = streams.pop(ENDS)
    ticks = {key: len(array) if array.ndim else 0 for key, array in streams.items()}
    if streams[ACTION].ndim != 2 or set(ticks.values()) != {ticks[ACTION]}:
        shapes = {key: array.shape for key, array in streams.items()}
        raise ConfigError(
            f"{path} needs {ACTION!r} as (ticks, dim), and one row per tick in every other "
            f"array, but has {shapes}."
        )
    edges = np.append(0, ends) if ends.dtype.kind in "iuf" else np.zeros(2)
    if (np.diff(edges) <= 0).any() or edges[-1] != ticks[ACTION] or (edges % 1).any():
        raise ConfigError(
            f"{ENDS!r} must be whole numbers that rise to the {ticks[ACTION]} ticks of {path}, "
            f"not {np.array2string(ends, threshold=8)}."
        )
    spans = map(slice, edges.astype(int), edges[1:].astype(int))
    episodes = [{key: array[span] for key, array in streams.items()} for span in spans]
    actions = ActionSpace(streams[ACTION].shape[1], **space)
    if actions.measured not in (None, *streams.keys() - {ACTION}):
        raise ConfigError(f"measured is {actions.measured!r}, but {path} has only {list(streams)}.")
    writer = demonstration_writer(folder, hz, actions)
    if writer.started and (change := difference(Dataset(folder).streams, layout_of(streams))):
        raise ConfigError(f"{path} does not fit {folder}, which has {change}.")
    # Named by its content: importing a file twice adds nothing, and another file adds to the set.
    crc = 0
    for content in (*(streams[key] for key in sorted(streams)), edges.astype("<i8")):
        crc = zlib.crc32(np.ascontiguousarray(content).data, crc)
    writer.write(f"npz-{crc:08x}", episodes)
    return Dataset(folder)


def _read_npz(path: Path) -> dict[str, NDArray[Any]]:
    with path.open("rb") as stream:
        try:
            with np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
                arrays = {key: np.asarray(array) for key, array in file.items()}
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise FormatError(f"{path} is not an NPZ file of plain arrays: {error}") from error
    if len(arrays) < 3 or not {ACTION, ENDS} <= arrays.keys():
        raise ConfigError(
            f"{path} needs the arrays {ACTION!r} and {ENDS!r}, and at least one observation, "
            f"but has {list(arrays)}."
        )
    floats = [key for key, array in arrays.items() if array.dtype.kind == "f" and key != ENDS]
    return arrays | {key: arrays[key].astype(np.float32, copy=False) for key in floats}


def spec_of(data: Dataset, horizon: int, history: int) -> Spec:
    """The contract of a policy trained on `data`. A uint8 `(h, w, 1 or 3)` stream is an image."""
    try:
        meaning = msgspec.convert(data.metadata, _Meaning)
    except msgspec.ValidationError as error:
        raise ConfigError(
            f"{data.folder} does not hold demonstrations ({error}). Make them with segue collect."
        ) from error
    shapes = {name: shape for name, (shape, _) in data.streams.items()}
    if shapes.pop(ACTION, None) != (meaning.actions.dim,) or not shapes:
        raise ConfigError(
            f"{data.folder} needs an {ACTION!r} stream of {meaning.actions.dim} numbers and an "
            f"observation, but has {data.streams}."
        )
    observations = {
        name: Feature(shape, image=data.streams[name][1] == np.uint8 and shape[2:] in ((1,), (3,)))
        for name, shape in shapes.items()
    }
    return Spec(meaning.hz, horizon, meaning.actions, history, observations=observations)
