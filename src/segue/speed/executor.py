"""What `Executor.step` costs the control thread, with recording on."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from segue.control.executor import Executor
from segue.control.pacing import ticks
from segue.core.policy import Request
from segue.core.spec import ActionSpace, Rows, Spec
from segue.speed.measure import Measurement, summary

HZ = 500
STEPS = 2500


class Sway:
    """Takes 10 ms without the GIL, as a compiled or remote policy does."""

    def __init__(self, horizon: int, dim: int) -> None:
        actions = ActionSpace(dim, "position", low=-1, high=1, max_step=0.05)
        self.spec = Spec(HZ, horizon, actions, inpaints=True)

    def predict(self, request: Request) -> Rows:
        time.sleep(0.01)
        phase = 0.01 * (request.tick + np.arange(self.spec.horizon))
        return np.sin(phase[:, None] + np.arange(self.spec.actions.dim))


def step_times_us(horizon: int, dim: int, cameras: int, hz: float, steps: int) -> list[float]:
    observation = {"state": np.zeros(2 * dim, np.float32)}
    frames = {f"camera{n}": np.zeros((480, 640, 3), np.uint8) for n in range(cameras)}
    seen, spent = {**observation, **frames}, []
    with (
        tempfile.TemporaryDirectory() as folder,
        Executor(Sway(horizon, dim), record=Path(folder, "run.mcap")) as executor,
    ):
        executor.step(seen)
        for _ in ticks(hz, steps):
            start = time.perf_counter()
            executor.step(seen)
            spent.append((time.perf_counter() - start) * 1e6)
    return spent


def run() -> Iterator[Measurement]:
    for horizon, dim, cameras in ((50, 7, 0), (50, 7, 3), (500, 100, 0)):
        spent = step_times_us(horizon, dim, cameras, HZ, STEPS)
        case = f"H={horizon}, {dim} joints, {cameras} cameras of 480×640"
        yield summary(f"step at {HZ} Hz, median ({case})", spent, "µs")
        yield summary(f"step at {HZ} Hz, p99 ({case})", spent, "µs", percentile=99)
    yield summary("step at 50 Hz, median (H=50, 7 joints)", step_times_us(50, 7, 0, 50, 400), "µs")
    joints, floor = np.zeros(7), []
    for _ in ticks(50, 200):
        start = time.perf_counter()
        np.minimum(joints, joints)
        floor.append((time.perf_counter() - start) * 1e6)
    yield summary("one NumPy call at 50 Hz", floor, "µs", "the cost of waking with cold caches")
