"""What a robot installs and imports for Segue's client, against LeRobot's remote client.

Both are really installed, from the package index and without a cache, so this downloads some GB.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

import segue
from segue.core.errors import ConfigError, needs_extra
from segue.speed.measure import Measurement, race, speedup

with needs_extra("lerobot"):
    import lerobot

IMPORTS = {
    "theirs": "import lerobot.remote_inference",
    "ours": "import segue.adapters, segue.control.executor, segue.loading, segue.net.openpi",
}
PATIENCE_S = 1800


def run() -> Iterator[Measurement]:
    needs = [need for need in metadata.requires("segue") or () if "extra ==" not in need]
    with tempfile.TemporaryDirectory() as scratch:
        theirs, ours = Path(scratch, "theirs"), Path(scratch, "ours")
        theirs_s = _install(theirs, [f"lerobot[remote]=={lerobot.__version__}"])
        start = time.perf_counter()
        _install(ours, needs)
        shutil.copytree(
            Path(segue.__file__).parent, ours / "segue", ignore=shutil.ignore_patterns("*.pyc")
        )
        ours_s = time.perf_counter() - start

        sizes = _megabytes(theirs), _megabytes(ours)
        note = f"{sizes[1]:.0f} MB against {sizes[0]:.0f} MB"
        yield Measurement(
            "Times smaller than LeRobot's client", sizes[0] / sizes[1], "×", note=note
        )
        note = f"{ours_s:.1f} s against {theirs_s:.1f} s"
        yield Measurement("Install, against LeRobot's client", theirs_s / ours_s, "×", note=note)
        seconds = race({name: partial(_import, Path(scratch, name)) for name in IMPORTS}, 3, 1)
        yield speedup("Import, against LeRobot's client", seconds["theirs"], seconds["ours"])


def _install(target: Path, requirements: list[str]) -> float:
    if not (uv := shutil.which("uv", path=Path(sys.executable).parent)):
        raise ConfigError("This comparison needs uv beside Python. Run: make speed-lerobot")
    command = [uv, "pip", "install", "--quiet", "--no-cache", "--python", sys.executable]
    start = time.perf_counter()
    subprocess.run([*command, "--target", target, *requirements], check=True, timeout=PATIENCE_S)
    return time.perf_counter() - start


def _import(target: Path) -> None:
    """In a fresh interpreter that sees only `target`."""
    code = f"import site; site.addsitedir({str(target)!r}); {IMPORTS[target.name]}"
    subprocess.run([sys.executable, "-I", "-S", "-c", code], check=True, timeout=PATIENCE_S)


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
