"""Copying observations, and fitting them to what a policy declares."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import ObservationError
from segue.core.policy import Observation
from segue.core.spec import Feature, Spec


def snapshot(observation: Observation) -> dict[str, Any]:
    """A private copy: robots and simulators reuse their buffers."""
    copy: dict[str, Any] = {}
    for key, value in observation.items():
        if isinstance(value, str):
            copy[key] = value
        elif isinstance(value, Mapping):
            copy[key] = snapshot(value)
        else:
            try:
                copy[key] = np.array(value)
            except (ValueError, TypeError, RuntimeError) as error:
                raise ObservationError(f"Observation {key!r} is not an array: {error}") from error
    return copy


def leaves(observation: Observation) -> Iterator[tuple[str, Any]]:
    """Each value with its key. Nested keys are joined by `/`."""
    for key, value in observation.items():
        # The first test is only there to spare arrays the slow second one.
        if type(value) is not np.ndarray and isinstance(value, Mapping):
            yield from ((f"{key}/{inner}", leaf) for inner, leaf in leaves(value))
        else:
            yield key, value


def with_leaf(observation: Observation, key: str, value: Any) -> dict[str, Any]:
    """`observation` with a new value for one of its `leaves`."""
    if key in observation:
        return {**observation, key: value}
    outer = next(name for name in observation if key.startswith(f"{name}/"))
    return {**observation, outer: with_leaf(observation[outer], key[len(outer) + 1 :], value)}


def stack(observations: Sequence[Observation], axis: int = 0) -> dict[str, Any]:
    """Join the arrays along a new axis. Text comes from the last observation."""
    joined: dict[str, Any] = {}
    for key, value in observations[-1].items():
        if isinstance(value, str):
            joined[key] = value
            continue
        try:
            each = [observation[key] for observation in observations]
            joined[key] = stack(each, axis) if isinstance(value, Mapping) else np.stack(each, axis)
        except (KeyError, ValueError) as error:
            raise ObservationError(
                f"Observation {key!r} came and went, or changed shape."
            ) from error
    return joined


def episode(observation: Observation, index: int | NDArray[np.intp]) -> dict[str, Any]:
    """One episode of a batched observation, or several. Text is shared by all episodes."""
    return {
        key: value
        if isinstance(value, str)
        else (episode(value, index) if isinstance(value, Mapping) else value[index])
        for key, value in observation.items()
    }


def declared(observation: Observation, spec: Spec) -> Observation:
    """The part of `observation` that the policy reads, under its keys. Nothing is copied."""
    if spec.observations is None:
        return observation
    if not spec.observations.keys() <= observation.keys():
        observation = dict(leaves(observation))
    if missing := [key for key in spec.observations if key not in observation]:
        raise ObservationError(
            f"The policy needs the observation {missing[0]!r}, but got only {list(observation)}."
        )
    return {key: observation[key] for key in (*spec.observations, "prompt") if key in observation}


def non_finite_key(observation: Observation) -> str | None:
    """The first key that holds a NaN or an infinity."""
    for key, value in leaves(observation):
        array = np.asarray(value)
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            return key
    return None


def conform(observation: Observation, spec: Spec, batch: tuple[int, ...] = ()) -> Observation:
    """Check a request's observation against `spec`, and resize its images.

    Every route to a policy goes through here, so a model sees the same pixels locally and remotely.
    Conforming twice changes nothing.
    """
    if spec.observations is None:
        return observation
    lead = batch + ((spec.history,) if spec.history > 1 else ())
    fitted = dict(declared(observation, spec))
    for key, feature in spec.observations.items():
        fitted[key] = _fit(key, np.asarray(fitted[key]), feature, lead)
    return fitted


def _fit(key: str, array: NDArray[Any], feature: Feature, lead: tuple[int, ...]) -> NDArray[Any]:
    shape = (*lead, *feature.shape)
    if array.dtype.kind not in "biuf" or (feature.image and array.dtype != np.uint8):
        wanted = "uint8 pixels" if feature.image else "numbers"
        raise ObservationError(f"Observation {key!r} must hold {wanted}, not {array.dtype}.")
    if array.shape == shape:
        return array
    resizable = feature.image and array.ndim == len(shape) and array.size > 0
    if not resizable or array.shape[:-3] != lead or array.shape[-1] != shape[-1]:
        raise ObservationError(
            f"Observation {key!r} has shape {array.shape}, but the policy takes {shape}."
        )
    return resize(array, shape[-3], shape[-2]) if feature.resize else array


def resize(images: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    """Scale `(..., h, w, channels)` images to fit, bilinearly, and centre them on black."""
    from PIL import Image  # only camera policies pay for the import

    *lead, old_height, old_width, channels = images.shape
    ratio = max(old_width / width, old_height / height)
    rows, columns = max(1, int(old_height / ratio)), max(1, int(old_width / ratio))
    top, left = (height - rows) // 2, (width - columns) // 2
    fitted = np.zeros((*lead, height, width, channels), np.uint8)
    for index in np.ndindex(*lead):
        image = Image.fromarray(images[index] if channels > 1 else images[index][..., 0])
        scaled = np.asarray(image.resize((columns, rows), Image.Resampling.BILINEAR))
        fitted[index][top : top + rows, left : left + columns] = scaled.reshape(rows, columns, -1)
    return fitted
