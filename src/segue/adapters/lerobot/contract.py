"""The `Spec` of a LeRobot checkpoint."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from lerobot.configs import FeatureType, NormalizationMode
from lerobot.processor import (
    NormalizerProcessorStep,
    RelativeActionsProcessorStep,
    RenameObservationsProcessorStep,
    UnnormalizerProcessorStep,
)

from segue.adapters.lerobot.checkpoint import Checkpoint
from segue.adapters.lerobot.meaning import ACTION, STATE, DatasetInfo, Evidence, Range
from segue.adapters.matching import find
from segue.core.checks import check_positive
from segue.core.errors import ConfigError
from segue.core.spec import Feature, Spec

VISION_LANGUAGE = ("pi0", "pi05", "smolvla")
Stats = Mapping[str, Mapping[str, Any]]


def contract(
    checkpoint: Checkpoint, hz: float | None, rename: Mapping[str, str], declared: Mapping[str, Any]
) -> tuple[Spec, dict[str, str]]:
    """The spec, and the model's own key for each observation in it."""
    config, dataset = checkpoint.config, checkpoint.dataset()
    if hz is None and dataset is None:
        raise ConfigError(
            f"{checkpoint.source} does not record its control rate, and its training data is not "
            "at hand. Give the data's fps, such as --hz 30."
        )
    dataset = dataset or DatasetInfo("", 0)
    hz = dataset.fps if hz is None else hz
    check_positive("hz", hz)
    normalizer = checkpoint.step(NormalizerProcessorStep)
    stats = normalizer.stats if normalizer else {}
    features = _features(config, stats)
    if normalizer:
        _check_statistics(checkpoint, normalizer, features)
    outside = _outside_names(checkpoint, list(features), rename)
    relative = checkpoint.step(RelativeActionsProcessorStep)
    evidence = Evidence(
        dim=config.action_feature.shape[0],
        names=getattr(config, "action_feature_names", None) or dataset.joints(ACTION),
        state_names=dataset.joints(STATE),
        actions=_range(stats.get(ACTION, {})),
        state=_range(stats.get(STATE, {})),
        relative=relative is not None and relative.enabled,
    )
    # Diffusion Policy's first rows are for the ticks of its history, which have passed.
    history = config.n_obs_steps if config.type == "diffusion" else 1
    rows = config.horizon - history + 1 if config.type == "diffusion" else config.chunk_size
    actions = evidence.space(hz, outside.get(STATE, STATE), declared)
    observations = {outside[key]: feature for key, feature in features.items()}
    spec = Spec(hz, rows, actions, history, observations=observations)
    return spec, {name: key for key, name in outside.items()}


def _check_statistics(checkpoint: Checkpoint, before: Any, observed: Collection[str]) -> None:
    """LeRobot silently skips a normalisation whose statistics are absent."""
    steps = checkpoint.after.steps
    found = [step.stats for step in steps if isinstance(step, UnnormalizerProcessorStep)]
    after = found[0] if found else {}
    needed = [(ACTION, FeatureType.ACTION, before.stats), (ACTION, FeatureType.ACTION, after)]
    needed += [
        (key, checkpoint.config.input_features[key].type, before.stats)
        for key in observed
        if before.normalize_observation_keys is None or key in before.normalize_observation_keys
    ]
    for key, kind, stats in needed:
        if key not in stats and before.norm_map.get(kind) not in (None, NormalizationMode.IDENTITY):
            raise ConfigError(
                f"{checkpoint.source} lacks statistics for {key!r}, so the model and the robot "
                "would use different units. Copy the checkpoint again, whole. If it is a base "
                "model, fine-tune it on your robot's data first."
            )


def _features(config: Any, stats: Stats) -> dict[str, Feature]:
    """What the model was trained on. A fine-tuned model's config still lists its base's inputs."""
    cameras, scales_images = config.image_features, config.type in VISION_LANGUAGE
    if scales_images:
        real = [key for key in cameras if "empty_camera" not in key]
        cameras = [key for key in real if key in stats] or real
    features = {}
    for key, feature in config.input_features.items():
        if key in cameras:
            channels, *size = feature.shape
            features[key] = Feature((*size, channels), image=True, resize=not scales_images)
        elif feature.type is not FeatureType.VISUAL:
            seen = _range(stats.get(key, {}))
            features[key] = Feature(feature.shape if seen is None else seen.shape[1:])
    return features


def _outside_names(
    checkpoint: Checkpoint, keys: list[str], rename: Mapping[str, str]
) -> dict[str, str]:
    """Each of the model's keys as the robot knows it: as in the training data, unless renamed."""
    trained: dict[str, str] = {}
    if step := checkpoint.step(RenameObservationsProcessorStep):
        trained, step.rename_map = step.rename_map, {}  # the spec's names take over from it
    outside = {key: key for key in keys}
    outside |= {key: name for name, key in trained.items() if key in keys}
    for name, target in rename.items():
        if (key := find(target, keys) or trained.get(find(target, trained) or "")) not in keys:
            raise ConfigError(f"The rename map ends in {target!r}, but the policy takes {keys}.")
        outside[key] = name
    if len(set(outside.values())) < len(outside):
        raise ConfigError(f"After renaming, two observations have one name: {outside}.")
    return outside


def _range(stats: Mapping[str, Any]) -> Range | None:
    values = {name: np.asarray(value, float) for name, value in stats.items()}
    for low, high in (("min", "max"), ("q01", "q99"), ("q10", "q90")):
        if low in values and high in values:
            return np.stack([values[low], values[high]])
    if "mean" in values and "std" in values:
        return np.stack([values["mean"] + side * values["std"] for side in (-2, 2)])
    return None
