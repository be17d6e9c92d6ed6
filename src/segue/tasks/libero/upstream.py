"""What comes from LIBERO itself: its packages, scenes, meshes and initial states."""

import ctypes.util
import importlib.metadata
import logging
import os
import pickletools
import runpy
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import AssetError, MissingExtraError

STATES = 50
"""The published initial states of each task."""
ASSETS = "libero/assets"
HOW_TO_INSTALL = (
    "It needs MuJoCo below 3.4, so it has its own environment. In the Segue checkout, run "
    "make setup-libero, then use .venv-libero/bin/segue."
)
HOW_TO_FETCH = (
    f"Set SEGUE_ASSETS to a folder, then run: hf download lerobot/libero-assets --repo-type "
    f'dataset --local-dir "$SEGUE_ASSETS/{ASSETS}"'
)


@dataclass(frozen=True)
class Problem:
    """One task of a suite, such as `libero_spatial`."""

    suite: str
    stem: str

    @property
    def instruction(self) -> str:
        """The file's name as words, less a leading scene such as KITCHEN_SCENE3."""
        return " ".join(word for word in self.stem.split("_") if not word.isupper())

    def file(self, folder: str, suffix: str) -> Path:
        return _package() / folder / self.suite / f"{self.stem}.{suffix}"

    def initial_states(self) -> NDArray[np.float64]:
        """`(STATES, 1 + nq + nv)`. The file is a pickle: its array is cut out, and nothing runs."""
        with zipfile.ZipFile(self.file("init_files", "pruned_init")) as archive:
            operations = pickletools.genops(archive.read("archive/data.pkl"))
        texts = (argument for _, argument, _ in operations if isinstance(argument, str))
        return np.frombuffer(max(texts, key=len).encode("latin-1"), "<f8").reshape(STATES, -1)

    def build(self, renders: bool = False) -> Any:
        """LIBERO's own environment, with its default robot and controller."""
        control_env, path = _control_env(), self.file("bddl_files", "bddl")
        try:
            return control_env(
                str(path), use_camera_obs=False, has_offscreen_renderer=renders, hard_reset=False
            ).env
        except (FileNotFoundError, ValueError) as error:
            if isinstance(error, ValueError) and "opening file" not in str(error):
                raise
            raise AssetError(f"{self.suite} lacks a file: {error}\n{HOW_TO_FETCH}") from error


def problems(suite: str) -> list[Problem]:
    """In LIBERO's order. The table is read alone, since its package would import torch."""
    table = runpy.run_path(str(_package() / "benchmark" / "libero_suite_task_map.py"))
    return [Problem(suite, stem) for stem in table["libero_task_map"][suite]]


def check_installation() -> Path:
    """The folder of meshes and textures, once all that LIBERO needs is known to be here."""
    _package()
    version = importlib.metadata.version("mujoco")
    if tuple(map(int, version.split(".")[:2])) >= (3, 4):
        raise MissingExtraError(f"LIBERO's scenes differ in MuJoCo {version}. {HOW_TO_INSTALL}")
    offline = os.environ.get("SEGUE_ASSETS")
    if not (offline and Path(offline, ASSETS, "scenes").is_dir()):
        where = f"in {Path(offline, ASSETS)}" if offline else "in its package"
        raise AssetError(f"LIBERO's meshes and textures are not {where}. {HOW_TO_FETCH}")
    return Path(offline, ASSETS).resolve()


def _package() -> Path:
    try:
        return Path(str(importlib.metadata.distribution("hf-libero").locate_file("libero/libero")))
    except importlib.metadata.PackageNotFoundError:
        raise MissingExtraError(f"LIBERO is not installed here. {HOW_TO_INSTALL}") from None


@cache
def _control_env() -> Any:
    assets = check_installation()
    # robosuite loads OpenGL on import, whether or not anything is drawn.
    if sys.platform == "linux" and "MUJOCO_GL" not in os.environ:
        if not ctypes.util.find_library("OSMesa"):
            raise MissingExtraError(
                "LIBERO needs OpenGL. Run apt install libosmesa6 or, with a GPU, set MUJOCO_GL=egl."
            )
        os.environ["MUJOCO_GL"] = "osmesa"
    logging.getLogger("robosuite_logs").addFilter(lambda record: record.levelno > logging.WARNING)
    # Without a settings file, the import asks questions and writes to the home folder.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").touch()
        with mock.patch.dict(os.environ, LIBERO_CONFIG_PATH=folder):
            import libero.libero
    libero.libero._assets_path_cache = str(assets)  # its only setting for this
    from libero.libero.envs.env_wrapper import ControlEnv

    return ControlEnv
