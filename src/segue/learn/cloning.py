"""Behaviour cloning: from demonstrations to a checkpoint, and from that to a policy."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from segue.core.checks import check_int
from segue.core.errors import ConfigError, needs_extra
from segue.core.files import check_writable
from segue.core.spec import Spec
from segue.learn.dataset import Dataset
from segue.learn.demonstrations import ACTION, spec_of
from segue.learn.settings import Cloning, Training
from segue.learn.shards import difference

with needs_extra("train"):
    import safetensors.torch
    import torch
    from torch import Tensor

    from segue.generate import DiffusionPolicy, FlowPolicy, GenerativePolicy, Normalization, Scale
    from segue.learn.checkpoint import Checkpoint
    from segue.learn.trainer import find_device, train
    from segue.models import ModelConfig

STRUCTURE = ("model", "width", "depth", "sampler", "horizon", "history", "relative_to")
"""The settings that fine-tuning cannot change."""
PASSES = 10
SAMPLE_BATCHES = 32
"""The batches from which scales and the validation loss are estimated."""


@dataclass(frozen=True)
class Recipe:
    """All that a checkpoint needs, besides its weights, to become a policy again."""

    data: str
    policy: Cloning
    spec: Spec
    normalization: Normalization
    start: str | None = None
    """A hash of the weights that were fine-tuned."""

    def build(self, model: Any = None) -> GenerativePolicy:
        settings, passes = self.policy, self.policy.passes or PASSES
        if model is None:
            config = ModelConfig(settings.model, settings.width, settings.depth)
            model = config.build(self.spec, prefixed=bool(settings.max_delay))
        units: dict[str, Any] = {
            "normalization": self.normalization,
            "relative_to": settings.relative_to,
            "max_delay": settings.max_delay or 0,
        }
        if settings.sampler == "flow":
            return FlowPolicy(model, self.spec, passes, **units)
        # Predicting the sample stays accurate with few passes, where predicting noise does not.
        return DiffusionPolicy(model, self.spec, passes, predicts="sample", **units)


def clone(
    data: Dataset,
    checkpoint: str | Path,
    settings: Cloning,
    training: Training,
    start: str | Path | None = None,
) -> tuple[GenerativePolicy, float | None]:
    """Train, or resume, a policy. Give it with its loss on the held-out episodes, if any.

    `start` is a finished checkpoint to fine-tune. Its network and its scales are kept.
    """
    check_writable(checkpoint)
    base, kept = (None, {}) if start is None else load_policy(start)
    if base is not None:
        settings = _inheriting(settings, kept["policy"], start)
    settings = replace(settings, passes=settings.passes or PASSES)
    spec, device = spec_of(data, settings.horizon, settings.history), find_device(training.device)
    seen, held = data.split(settings.held_out) if settings.held_out else (data, None)
    recipe = Recipe(data.fingerprint, settings, spec, Normalization())
    torch.manual_seed(training.seed)
    unscaled = recipe.build()
    model: Any = unscaled.model
    if base is None:
        recipe = replace(recipe, normalization=_fit_scales(unscaled, seen, settings.batch))
    else:
        recipe = _adopting(recipe, model, base, start)
    policy = recipe.build(model).to(device)
    jitters = {
        key: settings.jitter * torch.tensor(scale.std, device=device)
        for key, scale in recipe.normalization.observations.items()
        if settings.jitter
    }

    def loss(generator: np.random.Generator) -> Tensor:
        observation, actions = draw(seen, spec, settings.batch, generator, device)
        for key, spread in jitters.items():
            observation[key] = observation[key] + spread * torch.randn_like(observation[key])
        return policy.loss(observation, actions)

    train(model, loss, training, checkpoint, recipe=msgspec.to_builtins(recipe))
    score = None if held is None else _validate(policy, held, settings.batch, device)
    return policy.to("cpu"), score


def _inheriting(settings: Cloning, earlier: Mapping[str, Any], start: object) -> Cloning:
    """The settings that define a policy are the earlier run's, where left at their defaults."""
    inherited = {}
    for name in (*STRUCTURE, "passes", "max_delay"):
        given = getattr(settings, name)
        if given == getattr(Cloning, name):
            inherited[name] = earlier.get(name)
        elif name in STRUCTURE and given != earlier[name]:
            raise ConfigError(
                f"{start} has {name} = {earlier[name]!r}, and fine-tuning cannot make it "
                f"{given!r}. Leave that option out."
            )
    return replace(settings, **inherited)  # type: ignore[arg-type]


def _adopting(recipe: Recipe, model: Any, base: Any, start: object) -> Recipe:
    """Give `model` the weights of the policy `base`, and the recipe its scales."""
    specs = (msgspec.to_builtins(replace(each, inpaints=True)) for each in (base.spec, recipe.spec))
    if change := difference(*specs):
        raise ConfigError(f"{start} was trained on data with {change}, so it does not fit this.")
    model.load_state_dict(model.state_dict() | base.model.state_dict())
    return replace(recipe, normalization=base.normalization, start=_digest(base)[:16])


def load_policy(checkpoint: str | Path) -> tuple[GenerativePolicy, dict[str, Any]]:
    """The eager policy of a finished run, and that run's settings."""
    saved = Checkpoint.read(checkpoint)
    try:
        policy = msgspec.convert(saved.recipe, Recipe).build()
    except msgspec.ValidationError as error:
        raise ConfigError(f"{checkpoint} was not written by segue train ({error}).") from error
    if saved.step < (steps := saved.recipe["training"]["steps"]):
        raise ConfigError(
            f"{checkpoint} stopped at step {saved.step} of {steps}. Run the same segue train "
            "command again to finish it."
        )
    model: Any = policy.model
    saved.restore(model.eval())
    return policy, {key: saved.recipe[key] for key in ("data", "policy", "training")}


def open_checkpoint(
    path: Path, device: str = "cpu", precision: str = "fp32", threads: int | None = None
) -> GenerativePolicy:
    """What `segue.load` gives for a checkpoint. `threads` is PyTorch's, for the whole process."""
    if threads is not None:
        check_int("threads", threads)
        torch.set_num_threads(threads)
    policy: Any = load_policy(path)[0]
    policy.name, policy.fingerprint = path.stem, _digest(policy)
    return policy.to(device, precision)


def _digest(policy: Any) -> str:
    settings = msgspec.json.encode([policy.spec, policy.normalization, policy.steps])
    return hashlib.sha256(settings + safetensors.torch.save(policy.model.state_dict())).hexdigest()


def typical_observation(policy: GenerativePolicy) -> dict[str, Any]:
    """An observation like those of the training data, for an export to be checked on."""
    spec, generator = policy.spec, np.random.default_rng(0)
    observation: dict[str, Any] = {}
    for key, feature in (spec.observations or {}).items():
        shape = (*([spec.history] if spec.history > 1 else []), *feature.shape)
        if feature.image:
            observation[key] = generator.integers(256, size=shape, dtype=np.uint8)
        else:
            mean = np.array(policy.normalization.observations[key].mean, np.float32)
            observation[key] = np.resize(mean, shape)
    return observation


def draw(
    data: Dataset, spec: Spec, size: int, generator: np.random.Generator, device: Any = "cpu"
) -> tuple[dict[str, Tensor], Tensor]:
    """Random observations, and the chunks that followed them."""
    features = spec.observations or {}
    past = np.arange(1 - spec.history, 1) if spec.history > 1 else 0
    offsets = {ACTION: np.arange(spec.horizon), **dict.fromkeys(features, past)}
    windows = data.windows(generator.integers(len(data), size=size), offsets)
    pixels = {key for key, feature in features.items() if feature.image}
    batch = {
        key: torch.as_tensor(window, dtype=None if key in pixels else torch.float32, device=device)
        for key, window in windows.items()
    }
    return batch, batch.pop(ACTION)


def _fit_scales(policy: GenerativePolicy, data: Dataset, batch: int) -> Normalization:
    """Observations by their exact moments, and actions, which may be relative, by a sample."""
    generator, scales = np.random.default_rng(0), {}
    for key, feature in (policy.spec.observations or {}).items():
        if not feature.image:
            mean, std = data.moments(key)
            # A scale runs along the last axis, so the other axes are pooled.
            size = feature.shape[-1] if feature.shape else 1
            scales[key] = Scale.fit(np.reshape([mean - std, mean + std], (-1, size)))
    batches = (draw(data, policy.spec, batch, generator) for _ in range(SAMPLE_BATCHES))
    chunks = [policy.units.to_model(actions, observation) for observation, actions in batches]
    return Normalization(Scale.fit(torch.cat(chunks).numpy()), scales)


@torch.no_grad()
def _validate(policy: GenerativePolicy, data: Dataset, batch: int, device: torch.device) -> float:
    rows, noise = np.random.default_rng(0), torch.Generator().manual_seed(0)
    batches = (draw(data, policy.spec, batch, rows, device) for _ in range(SAMPLE_BATCHES))
    return float(np.mean([policy.loss(*each, noise).item() for each in batches]))
