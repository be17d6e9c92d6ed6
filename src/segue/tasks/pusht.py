"""PushT (Chi et al., 2023): push a T-shaped block onto its outline, at 10 Hz, in `gym-pusht`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.assets import Asset
from segue.core.errors import needs_extra
from segue.core.policy import Observation
from segue.core.spec import ActionSpace, Rows
from segue.core.task import Outcome, Scene, Shape

with needs_extra("pusht"):
    from gym_pusht.envs import PushTEnv

SIZE = 512.0
PUSHER = 15.0
TEE = np.array(
    [(-60, 0), (60, 0), (60, 30), (15, 30), (15, 120), (-15, 120), (-15, 30), (-60, 30)], float
)
"""The block's corners in its own frame, in pixels."""


def _from_zarr(downloads: list[Path], out: Path) -> None:
    with needs_extra("pusht"):
        import zarr
    with zarr.storage.ZipStore(downloads[0], mode="r") as store:
        root: Any = zarr.open_group(store, mode="r", path="pusht/pusht_cchi_v7_replay.zarr")
        keys = ("data/state", "data/action", "meta/episode_ends")
        np.savez_compressed(out, **{key.split("/")[1]: root[key][:] for key in keys})


HUMAN = Asset(
    "pusht/pusht_human.npz",
    {
        "https://diffusion-policy.cs.columbia.edu/data/training/pusht.zip": (
            "63d52a114a3f010861f0181309d165b7d69133ccae426ece2fc94caed147bdf9"
        )
    },
    _from_zarr,
)
"""The 206 human demonstrations that Diffusion Policy was trained on."""


def corners(poses: NDArray[Any]) -> NDArray[np.float64]:
    """`(..., 8, 2)` corners of blocks at `(..., 3)` poses of x, y and angle."""
    points = (TEE @ (1, 1j)) * np.exp(1j * poses[..., 2:]) + poses[..., :1] + 1j * poses[..., 1:2]
    return np.stack([points.real, points.imag], -1)


def observe(states: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
    """From the simulator's `(..., 5)` states. Corners, unlike an angle, have no jump at 2π."""
    block = corners(states[..., 2:]).reshape(*states.shape[:-1], -1)
    return {"pusher": states[..., :2].astype(np.float32), "block": block.astype(np.float32)}


class PushT:
    """The action is where the pusher should be, in pixels. Progress is the best reward so far.

    Success needs 95% of the outline covered, which no human demonstration reaches.
    """

    name = "pusht"
    hz = 10.0
    actions = ActionSpace(2, "position", low=0, high=SIZE, measured="pusher", names=("x", "y"))
    max_steps = 300
    recorded = 206

    def reset(self, seeds: Sequence[int]) -> Observation:
        self._envs = [PushTEnv(obs_type="state") for _ in seeds]
        starts = [env.reset(seed=int(seed))[0] for env, seed in zip(self._envs, seeds, strict=True)]
        self._states, self._tick = np.array(starts), 0
        self.outcome = np.full(len(seeds), Outcome.RUNNING, np.int8)
        self.progress = np.zeros(len(seeds))
        return observe(self._states)

    def step(self, actions: Rows) -> Observation:
        self._tick += 1
        targets = np.clip(np.asarray(actions, float), 0, SIZE)
        for index in np.flatnonzero(self.outcome == Outcome.RUNNING):
            self._states[index], reward, covered, *_ = self._envs[index].step(targets[index])
            self.progress[index] = max(self.progress[index], reward)
            if covered or self._tick >= self.max_steps:
                self.outcome[index] = Outcome.SUCCESS if covered else Outcome.TIMEOUT
        return observe(self._states)

    def scene(self, episode: int = 0) -> Scene:
        def upright(points: NDArray[Any]) -> list[tuple[float, float]]:
            return [(x, SIZE - y) for x, y in points.tolist()]  # the simulator's y points down

        state = self._states[episode]
        shapes = [
            Shape("goal", upright(corners(self._envs[episode].goal_pose))),
            Shape("object", upright(corners(state[2:]))),
            Shape("robot", upright(state[None, :2]), PUSHER),
        ]
        return Scene((0, 0, SIZE, SIZE), shapes)

    def demonstrations(self, numbers: Sequence[int]) -> list[dict[str, NDArray[Any]]]:
        """The human episodes with these numbers, which are below `recorded`."""
        with np.load(HUMAN.path()) as file:
            streams = {**observe(file["state"]), "action": file["action"]}
            edges = [0, *file["episode_ends"]]
        return [
            {key: stream[edges[number] : edges[number + 1]] for key, stream in streams.items()}
            for number in numbers
        ]
