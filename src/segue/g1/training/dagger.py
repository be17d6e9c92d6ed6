"""DAgger: the student drives, the teachers label and branch off, and the student trains on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from segue.core.errors import ConfigError
from segue.g1 import goals, steering
from segue.g1.behaviours import Behaviour
from segue.g1.data.collect import collect
from segue.g1.model.actor import Actor
from segue.g1.model.export import restore
from segue.g1.packed import Packed
from segue.g1.settings import Sampling
from segue.g1.training.fit import fit
from segue.g1.training.replay import open_datasets
from segue.g1.training.settings import Fitting, Rounds
from segue.workers import Workers


class Student:
    """A policy that drives `count` robots at once, steered towards the teachers' goals."""

    def __init__(self, policy: Path, count: int) -> None:
        torch.set_num_threads(1)
        self.model = restore(Packed.open(policy))
        self.actor = Actor(self.model, Sampling(max_delay_ticks=0))
        size = self.model.architecture
        self.history = np.zeros((count, size.history, size.observation_size), np.float32)

    def __call__(
        self,
        observation: np.ndarray,
        fresh: np.ndarray,
        label: np.ndarray,
        clock: np.ndarray,
        steered: np.ndarray,
        goal: np.ndarray,
    ) -> np.ndarray:
        self.history = np.concatenate([self.history[:, 1:], observation[:, None]], 1)
        self.history[fresh] = observation[fresh, None]
        aim, on = np.zeros((2, len(label), len(steering.AXES)), np.float32)
        aim[:, steering.VELOCITY], on[:, steering.VELOCITY] = (
            goal[:, goals.VELOCITY],
            steered[:, :1],
        )
        aim[:, steering.HEIGHT], on[:, steering.HEIGHT] = goal[:, goals.HEIGHT], steered[:, 1]
        inputs = {
            "history": self.history,
            "mixture": self.model.vocabulary.mixture(label, clock, steered),
            "goal": aim,
            "gain": on * steering.GAINS,
            "delay": np.zeros((len(label), 1), np.float32),
        }
        with torch.inference_mode():
            tensors = {name: torch.from_numpy(each) for name, each in inputs.items()}
            return self.actor.act(tensors)["target"].numpy()


def dagger(
    policy: str | Path,
    folders: Sequence[Path],
    rounds: Rounds,
    fitting: Fitting,
    run: Path,
    teacher: Path | None = None,
    workers: int | None = None,
    added: Sequence[tuple[Behaviour, np.ndarray]] = (),
) -> Path:
    """Improve the bundle `policy`, trained on `folders`, and give the last round's bundle.

    A killed run resumes.
    """
    packed = Packed.open(policy)
    if packed.architecture.base_velocity:
        raise ConfigError("DAgger's student sees only what a G1 measures, not its base velocity.")
    open_datasets(folders)  # refused now, not after a round of driving
    model, latest, gathered = restore(packed), packed.bundle.folder, []
    for number in range(1, rounds.rounds + 1):
        here = run / f"round-{number}"
        collection = rounds.collection(rounds.seed(fitting.seed, number))
        collect(
            here / "data", collection, teacher, partial(Student, latest), Workers(workers), added
        )
        gathered.append(here / "data")
        again = replace(fitting, steps=rounds.steps, lr=rounds.lr, seed=collection.seed)
        fit(model, folders, again, here, packed.sampling, gathered)
        latest = here / "policy"
    return latest
