"""Training PredActor on recorded windows."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from segue.core.errors import ConfigError
from segue.g1.model.export import export
from segue.g1.model.network import PredActor
from segue.g1.settings import Architecture, Sampling
from segue.g1.training.loss import Reconstruction
from segue.g1.training.replay import Replay, open_datasets
from segue.g1.training.settings import Fitting
from segue.learn.replicas import Replicas
from segue.learn.trainer import find_device, train

HELD_OUT = 0.02
ADAMW_ONLY = ("head", "entry")


def fit(
    start: Architecture | PredActor,
    folders: Sequence[Path],
    fitting: Fitting,
    run: Path,
    sampling: Sampling | None = None,
    gathered: Sequence[Path] = (),
) -> tuple[PredActor, float]:
    """Train a new model or go on with a trained one, and export it to `run`/policy.

    A killed run resumes from `run`/model.ckpt. Datasets that DAgger has `gathered` make up half
    of each batch. Gives the model, on the CPU, and its loss on held-out episodes.
    """
    device, sampling = find_device(fitting.device), sampling or Sampling()
    datasets, vocabulary = open_datasets([*folders, *gathered])
    groups = np.split([len(dataset) for dataset in datasets], [len(folders)])
    shares = [size / group.sum() for group in groups for size in group]
    training, held_out = zip(*(dataset.split(HELD_OUT) for dataset in datasets), strict=True)
    torch.manual_seed(fitting.seed)
    model = PredActor(start, vocabulary) if isinstance(start, Architecture) else start
    if model.vocabulary.names != vocabulary.names:
        raise ConfigError(
            f"The policy knows {model.vocabulary.names}, but the data has {vocabulary.names}. "
            "Use the datasets that it was trained on."
        )
    weights = b"".join(each.numpy().tobytes() for each in model.state_dict().values())
    sampling.schedules(model.architecture)  # refused now, not after the training
    model.to(device)
    replay = Replay(training, shares, model.architecture, vocabulary, device)
    if model is not start:
        sample = replay.draw(np.random.default_rng(0), 20_000)
        model.units.observation.fit(sample.history)
        model.units.state.fit(sample.motion)
        model.units.action.fit(sample.action)
    loss = Reconstruction(model, device)
    recipe = {
        "architecture": model.architecture,
        "batch": fitting.batch,
        "starting policy": zlib.crc32(weights) if model is start else None,
        "data": [dataset.fingerprint for dataset in datasets],
    }
    train(
        model,
        lambda rng: loss(replay.draw(rng, fitting.batch), rng),
        fitting.training(),
        run / "model.ckpt",
        recipe=recipe,
        adamw_only=ADAMW_ONLY,
    )
    cpu, rng = torch.device("cpu"), np.random.default_rng(0)
    unseen = Replay(held_out[:1], [1], model.architecture, vocabulary, cpu).draw(rng, 1024)
    with torch.no_grad():
        validation = float(Reconstruction(model.to(cpu), cpu)(unseen, rng))
    if Replicas.launched().leads:
        export(model, sampling, run / "policy")
    return model, validation
