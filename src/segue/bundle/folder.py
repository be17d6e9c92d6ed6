"""The bundle format: a manifest with checksums, ONNX graphs, and one safetensors file."""

import codecs
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from numpy.typing import NDArray

from segue.bundle.graph import Graph
from segue.core.errors import ConfigError, FormatError, needs_extra
from segue.core.files import staged_folder
from segue.reflex.network import FILE as REFLEX

VERSION = 1
MANIFEST = "bundle.json"
WEIGHTS = "weights.safetensors"
T = TypeVar("T")


class Header(msgspec.Struct):
    version: Annotated[int, msgspec.Meta(ge=1)]


class Manifest(Header):
    kind: str
    metadata: dict[str, Any]
    sha256: dict[Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.-]*\Z")], str]


@dataclass(frozen=True, eq=False)
class Bundle:
    """A checked bundle, held in memory, so that a later export cannot change it under a robot."""

    folder: Path
    manifest: Manifest
    files: Mapping[str, bytes]

    @property
    def fingerprint(self) -> str:
        """A hash of the graphs, the weights and the settings. A reflex does not change it."""
        digests = {name: each for name, each in self.manifest.sha256.items() if name != REFLEX}
        manifest = msgspec.structs.replace(self.manifest, sha256=digests)
        return _sha256(msgspec.json.encode(manifest, order="sorted"))

    @cached_property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """All that is in the weights file."""
        with needs_extra("bundle"):
            import safetensors.numpy
        return safetensors.numpy.load(self._file(WEIGHTS))

    def metadata(self, kind: type[T]) -> T:
        """What was passed to `write_bundle`, as a dataclass or a dict."""
        try:
            return msgspec.convert(self.manifest.metadata, kind)
        except msgspec.ValidationError as error:
            raise damaged(self.folder, f"{MANIFEST}: {error}") from error

    def graph(self, name: str, threads: int = 1) -> Graph:
        file = f"{name}.onnx"
        weights = {WEIGHTS: self._file(WEIGHTS)}
        return Graph(str(self.folder / file), self._file(file), weights, threads)

    def _file(self, name: str) -> bytes:
        if name not in self.files:
            raise damaged(self.folder, f"{MANIFEST} does not list {name}")
        return self.files[name]


def write_bundle(
    folder: str | Path,
    kind: str,
    metadata: object,
    graphs: Mapping[str, bytes],
    weights: bytes,
    check: Callable[[Bundle], object] = lambda bundle: None,
) -> None:
    """Save a bundle, unless `check` raises. An earlier bundle is replaced only by a whole one."""
    files = {WEIGHTS: weights} | {f"{name}.onnx": model for name, model in graphs.items()}
    _write(folder, Manifest(VERSION, kind, msgspec.to_builtins(metadata), {}), files, check)


def write_with_reflex(bundle: Bundle, reflex: bytes, folder: str | Path) -> None:
    """Save `bundle` again, perhaps over itself, with this reflex."""
    _write(folder, bundle.manifest, {**bundle.files, REFLEX: reflex}, lambda bundle: None)


def _write(
    folder: str | Path,
    manifest: Manifest,
    files: dict[str, bytes],
    check: Callable[[Bundle], object],
) -> None:
    digests = {name: _sha256(content) for name, content in files.items()}
    manifest = msgspec.structs.replace(manifest, sha256=digests)
    text = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    with staged_folder(folder, MANIFEST) as staged:
        for name, content in (files | {MANIFEST: text}).items():
            (staged / name).write_bytes(content)
        check(read_bundle(staged, manifest.kind))


def read_bundle(folder: str | Path, kind: str) -> Bundle:
    """Read a bundle of the given kind, and check every file against its checksum."""
    folder = Path(folder)
    manifest = read_manifest(folder)
    if manifest.kind != kind:
        raise ConfigError(f"{folder} is a {manifest.kind!r} bundle, but a {kind!r} one is needed.")
    files = {}
    for name, digest in manifest.sha256.items():
        if not (folder / name).is_file():
            raise damaged(folder, f"{name} is missing")
        files[name] = (folder / name).read_bytes()
        if _sha256(files[name]) != digest:
            raise damaged(folder, f"{name} does not match its checksum")
    return Bundle(folder, manifest, files)


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise FormatError(f"{folder} is not a bundle: it has no {MANIFEST}.")
    text = (folder / MANIFEST).read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        if (version := msgspec.json.decode(text, type=Header).version) > VERSION:
            raise FormatError(
                f"{folder} is a bundle of format version {version}, and this Segue reads up to "
                f"{VERSION}. Upgrade Segue."
            )
        return msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST}: {error}") from error


def damaged(folder: Path, cause: str) -> FormatError:
    return FormatError(f"The bundle {folder} is damaged ({cause}). Copy or export it again.")


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
