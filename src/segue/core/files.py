"""Writing outputs so that an interrupted command never destroys an earlier one."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from segue.core.errors import ConfigError


@contextmanager
def staged_file(path: str | Path) -> Iterator[Path]:
    """Give a scratch path that becomes `path`, in one step, if the block ends well."""
    path = Path(path)
    if path.is_dir():
        raise ConfigError(f"{path} is a folder, but a file is to be written there.")
    with _scratch(path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def staged_folder(path: str | Path, marker: str) -> Iterator[Path]:
    """Give an empty folder that becomes `path` if the block ends well.

    Only an earlier output of the same kind, known by its `marker` file, is ever replaced. Files in
    it that the new output lacks are kept.
    """
    path = Path(path).resolve()
    if path.exists() and not (path / marker).exists() and (path.is_file() or any(path.iterdir())):
        raise ConfigError(f"{path} exists and holds something else. Choose another output folder.")
    with _scratch(path) as scratch:
        new = scratch / path.name
        new.mkdir()
        yield new
        if not path.exists():
            new.rename(path)
            return
        for kept in path.iterdir():
            if not (new / kept.name).exists():
                (shutil.copytree if kept.is_dir() else shutil.copy2)(kept, new / kept.name)
        earlier = set_aside(path)
        new.rename(path)
        shutil.rmtree(earlier)


def set_aside(path: Path) -> Path:
    """Rename `run.mcap` to the first free one of `run.1.mcap`, `run.2.mcap`, …"""
    names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


@contextmanager
def _scratch(beside: Path) -> Iterator[Path]:
    beside.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{beside.name}.", dir=beside.parent) as folder:
        yield Path(folder)
