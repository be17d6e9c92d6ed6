"""Writing outputs so that an interrupted command never destroys an earlier one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import msgspec

from segue.core.errors import ConfigError


@contextmanager
def staged_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a scratch path that becomes `path`, in one step, if the block ends well."""
    path = _not_a_folder(path)
    with _scratch(path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


def write_json(path: str | os.PathLike[str], value: object) -> None:
    with staged_file(path) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, not after the long job whose result is to go to `path`."""
    with _scratch(_not_a_folder(path)):
        pass


@contextmanager
def staged_folder(path: str | os.PathLike[str], marker: str) -> Iterator[Path]:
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


def _not_a_folder(path: str | os.PathLike[str]) -> Path:
    if Path(path).is_dir():
        raise ConfigError(f"{path} is a folder, but a file is to be written there.")
    return Path(path)
