"""`segue.export`: from a PyTorch policy to a bundle that runs without torch."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from segue.bundle.folder import Bundle, write_bundle
from segue.bundle.policy import KIND, Settings
from segue.bundle.sampling import OBSERVATION, Batch
from segue.core.checks import check_flag, check_int
from segue.core.errors import ConfigError, ObservationError, needs_extra
from segue.core.observation import conform, leaves
from segue.core.policy import Observation, Prefix, Request
from segue.core.spec import Feature, Rows, Spec
from segue.generate.policy import GenerativePolicy

with needs_extra("train"):
    from segue.generate.compiler import compile_graphs

TOLERANCE = 1e-5
ULPS = 8
DRAWS = 4


def export(
    policy: GenerativePolicy,
    example_observation: Observation,
    folder: str | Path,
    *,
    batches: Sequence[int] = (4, 8, 16),
    half: bool = False,
    info: Mapping[str, Any] | None = None,
) -> Path:
    """Compile the sampler with and without guidance, check it against eager, and save it.

    Args:
        example_observation: One request's observation. It fixes the shapes and types.
        batches: The batch sizes that get graphs of their own, besides 1. Any size can be run.
        half: Round the weights to float16, which halves their file. The bundle still computes in
            float32, and is checked against the rounded model. `policy` is left as it was.
        info: Notes for the manifest, which come back as the loaded policy's `info`.
    """
    if not isinstance(policy, GenerativePolicy):
        raise ConfigError(
            f"Only a FlowPolicy or a DiffusionPolicy can be exported, not {type(policy).__name__}."
        )
    if policy.device.type != "cpu" or policy.precision != "fp32":
        raise ConfigError("A bundle runs on the CPU in fp32. Call policy.to('cpu', 'fp32') first.")
    check_flag("half", half)
    for size in batches:
        check_int("A batch size", size)
    try:
        notes = msgspec.to_builtins(dict(info or {}), str_keys=True)
    except TypeError as error:
        raise ConfigError(f"info must be plain JSON data: {error}.") from error
    with policy.evaluating(), _rounded(policy.model) if half else nullcontext():
        _write(_Probes(policy, example_observation), folder, tuple(sorted({1, *batches})), notes)
    return Path(folder)


@contextmanager
def _rounded(model: object) -> Iterator[None]:
    """The compiler stores in float16 whatever loses nothing by it."""
    weights = model.parameters() if isinstance(model, nn.Module) else ()
    originals = [(each, each.data) for each in weights if each.data.half().isfinite().all()]
    try:
        for weight, original in originals:
            weight.data = original.half().to(original.dtype)
        yield
    finally:
        for weight, original in originals:
            weight.data = original


def _write(probes: "_Probes", folder: str | Path, sizes: tuple[int, ...], notes: Any) -> None:
    policy, functions = probes.policy, {}
    for size in sizes:
        for mode in policy.modes:
            arrays = policy.pack(probes.draw(mode, size)).arrays()
            inputs = {name: torch.from_numpy(array) for name, array in arrays.items()}
            functions[f"{mode}-{size}"] = partial(_sample, policy, mode), inputs
    compiled = compile_graphs(functions)
    spec = _declaring(policy.spec, probes.example, compiled.inputs)
    settings = Settings(spec, policy.noise_shape, sizes, notes, policy.max_delay)
    check = partial(_check, probes, sizes)
    write_bundle(folder, KIND, settings, compiled.graphs, compiled.weights, check)


def _sample(policy: GenerativePolicy, mode: str, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    try:
        return {"actions": policy.sample_inputs(mode, inputs)}
    except KeyError as error:
        raise ConfigError(
            f"Cannot export a model that reads the text {error}: a graph takes only arrays. "
            "Put token ids or an embedding in the observation."
        ) from error


def _declaring(spec: Spec, example: Observation, read: frozenset[str]) -> Spec:
    """Declare the arrays that the graphs read, so that robots and servers can check them."""
    arrays = {key: np.asarray(value) for key, value in leaves(example) if OBSERVATION + key in read}
    if spec.observations is not None or not arrays or not arrays.keys() <= example.keys():
        return spec
    features = {}
    for key, array in arrays.items():
        if spec.history > 1 and array.shape[:1] != (spec.history,):
            raise ObservationError(
                f"With history={spec.history}, the example's {key!r} needs a leading axis of "
                f"that size, but it has shape {array.shape}."
            )
        shape = array.shape[spec.history > 1 :]
        image = array.dtype == np.uint8 and len(shape) == 3 and shape[2] in (1, 3)
        features[key] = Feature(shape, image)
    return dataclasses.replace(spec, observations=features)


class _Probes:
    """Requests near the example, each with its own observation, noise and prefix."""

    def __init__(self, policy: GenerativePolicy, example: Observation) -> None:
        self.policy, self.example = policy, conform(example, policy.spec)
        self.rng = np.random.default_rng(0)
        self.plan = policy.predict(Request(self.example))
        if not np.isfinite(self.plan).all():
            raise ConfigError("The policy gives non-finite actions for the example observation.")

    def draw(self, mode: str, count: int) -> list[Request]:
        seeds = self.rng.integers(2**32, size=count).tolist()
        return [Request(self._near(self.example), 0, seed, self._prefix(mode)) for seed in seeds]

    def _prefix(self, mode: str) -> Prefix | None:
        if mode == "unguided":
            return None
        rows = self.rng.integers(1, len(self.plan) + 1)
        weights, beta = np.linspace(1, 0.1, rows), self.rng.uniform(3, 5)
        most = self.policy.max_delay
        delay = int(self.rng.integers(1, most + 1)) if mode == "pinned" else most + 1
        return Prefix(self.plan[:rows], weights, delay, beta, mode == "exact")

    def _near(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._near(each) for key, each in value.items()}
        if (array := np.asarray(value)).dtype == np.uint8 and array.ndim >= 3:
            return array ^ self.rng.integers(32, size=array.shape, dtype=np.uint8)
        if array.dtype.kind != "f":
            return value  # text, or indices whose range is unknown
        scale, shift = self.rng.uniform(0, 0.05, (2, *array.shape))
        return array * (1 - scale) + shift


def _check(probes: _Probes, sizes: Sequence[int], bundle: Bundle) -> None:
    """Every row of every graph must match eager.

    A row gets several draws, because the gradient of a ReLU jumps where rounding flips its sign.
    """
    for size, mode in product(sizes, probes.policy.modes):
        graph, failing = bundle.graph(f"{mode}-{size}"), np.ones(size, bool)
        for _ in range(DRAWS):
            batch = probes.policy.pack(probes.draw(mode, size))
            eager = probes.policy.run(batch)
            errors = _distance(graph(batch.arrays())["actions"], eager)
            if not (errors <= TOLERANCE).all():
                allowed = np.clip(ULPS * _rounding(probes.policy, batch, eager), TOLERANCE, 1e-3)
                failing &= ~(errors <= allowed)
            if (errors <= TOLERANCE).all() or not failing.any():
                break
        else:
            raise ConfigError(
                f"Nothing was saved: the exported policy differs from PyTorch by "
                f"{errors.max():.1e} ({mode}, batch of {size}), and {TOLERANCE:g} is allowed. "
                "The model must depend only on its arrays, and keep no state between calls."
            )


def _distance(chunks: Rows, eager: Rows) -> NDArray[np.float32]:
    """The largest difference in each chunk, relative to its size if that exceeds 1."""
    return np.abs(chunks - eager).max((1, 2)) / np.abs(eager).max((1, 2), initial=1)


def _rounding(policy: GenerativePolicy, batch: Batch, eager: Rows) -> NDArray[np.float32]:
    """How far the last bit of the noise moves PyTorch's own answer. No export can be closer."""
    if not np.array_equal(policy.run(batch), eager):
        return np.zeros(len(eager), np.float32)  # the model does not even repeat itself
    nudged = batch.controls | {"noise": np.nextafter(batch.controls["noise"], np.float32(np.inf))}
    return _distance(policy.run(dataclasses.replace(batch, controls=nudged)), eager)
