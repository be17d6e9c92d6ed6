"""The robot's resident memory over a million ticks of RTC, with three cameras and a trace."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import segue
from segue.speed.link import serving
from segue.speed.measure import Measurement

TICKS, SAMPLES = 1_000_000, 10
_CAMERAS = ("top", "left", "right")
_RESIDENT = "import numpy, psutil; print(psutil.Process().memory_info().rss)"


class Steady:
    """Never answers zero, so that a hold can be told from a planned action."""

    spec = segue.Spec(
        hz=50,
        horizon=50,
        actions=segue.ActionSpace(14, "delta"),
        inpaints=True,
        observations={
            **dict.fromkeys(_CAMERAS, segue.Feature((224, 224, 3), image=True)),
            "state": segue.Feature((14,)),
        },
    )

    def predict(self, request: segue.Request) -> np.ndarray:
        return np.ones((50, 14))


def _robot(url: str) -> None:
    """Step as fast as the server keeps up, and print the resident bytes now and then."""
    cameras = {name: np.ones((224, 224, 3), np.uint8) for name in _CAMERAS}
    observation = {**cameras, "state": np.zeros(14)}
    with tempfile.TemporaryDirectory() as folder:
        policy, trace = segue.load(url, compress=False), Path(folder, "run.mcap")
        with segue.Executor(policy, segue.RTC(every=40), timeout=60, record=trace) as executor:
            for tick in range(1, TICKS + 1):
                if not executor.step(observation)[0]:
                    time.sleep(0.0005)
                if tick % (TICKS // SAMPLES) == 0:
                    print(psutil.Process().memory_info().rss)
            print(executor.stats()["chunks"])


def _numbers_from(*arguments: str) -> list[int]:
    output = subprocess.check_output([sys.executable, *arguments], timeout=900)
    return [int(word) for word in output.split()]


def run() -> Iterator[Measurement]:
    with serving("serve", f"{__name__}:Steady", "--port", "0") as server:
        *resident, chunks = _numbers_from("-m", __name__, server.url)
    megabytes, (floor,) = np.array(resident) / 1e6, _numbers_from("-c", _RESIDENT)
    note = f"{chunks:,} requests; Python with NumPy alone takes {floor / 1e6:.0f} MB"
    yield Measurement("Most resident memory", float(megabytes.max()), "MB", SAMPLES, note=note)
    growth = float(megabytes[-1] - megabytes[0])
    yield Measurement(f"Growth from tick {TICKS // SAMPLES:,} to {TICKS:,}", growth, "MB", SAMPLES)


if __name__ == "__main__":
    _robot(sys.argv[1])
