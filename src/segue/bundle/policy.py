"""An exported flow or diffusion policy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.bundle.folder import REFLEX, Bundle, damaged
from segue.bundle.graph import Graph
from segue.bundle.sampling import OBSERVATION, Batch, SampledPolicy
from segue.core.errors import ObservationError
from segue.core.spec import Rows, Spec
from segue.reflex import Reflex

KIND = "policy"


@dataclass(frozen=True)
class Settings:
    """A policy bundle's metadata. There is one graph for each mode and each of `batches`."""

    spec: Spec
    noise_shape: tuple[int, ...]
    batches: tuple[int, ...]
    info: dict[str, Any]
    max_delay: int = 0


class BundlePolicy(SampledPolicy):
    """Gives the numbers of the policy that was exported. Threads may share it."""

    def __init__(self, bundle: Bundle, threads: int = 1, batching: bool = False) -> None:
        settings = bundle.metadata(Settings)
        self.spec, self.noise_shape, self.info = settings.spec, settings.noise_shape, settings.info
        self.name, self.fingerprint = bundle.folder.resolve().name, bundle.fingerprint
        self.bundle, self._threads, self._batches = bundle, threads, sorted(settings.batches)
        self.max_delay = settings.max_delay
        self._graphs: dict[tuple[str, int], Graph] = {}
        # A graph that loaded on first use would count as inference delay.
        for size in {1, *(self._batches if batching else ())}:
            for mode in self.modes:
                self._graph(mode, size)
        if self._batches[:1] != [1] or not self._fits_spec(self._graph("identity", 1)):
            raise damaged(bundle.folder, "its settings do not fit its graphs")

    @cached_property
    def reflex(self) -> Reflex | None:
        content = self.bundle.files.get(REFLEX)
        return None if content is None else Reflex.decode(content, str(self.bundle.folder / REFLEX))

    def run(self, batch: Batch) -> Rows:
        arrays, count = batch.arrays(), len(batch.controls["noise"])
        chunks, done = [], 0
        while done < count:
            size = self._size_for(count - done)
            graph = self._graph(batch.mode, size)
            rows: Any = slice(done, done + size)
            if done + size > count:
                rows = np.minimum(np.arange(done, done + size), count - 1)
            feed = {
                name: _fitted(name, arrays, rows, *signature)
                for name, signature in graph.inputs.items()
            }
            chunks.append(graph(feed)["actions"][: count - done])
            done += size
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)

    def _size_for(self, waiting: int) -> int:
        """The largest graph that would be at least half full, unless a smaller one fits exactly."""
        fitting = (size for size in self._batches if size <= 2 * waiting)
        return waiting if waiting in self._batches else max(fitting)

    def _graph(self, mode: str, size: int) -> Graph:
        if (mode, size) not in self._graphs:
            self._graphs[mode, size] = self.bundle.graph(f"{mode}-{size}", self._threads)
        return self._graphs[mode, size]

    def _fits_spec(self, graph: Graph) -> bool:
        chunk = (1, self.spec.horizon, self.spec.actions.dim)
        shapes = {"noise": (1, *self.noise_shape), "plan": chunk}
        return all(graph.inputs[name][0] == shapes[name] for name in graph.inputs.keys() & shapes)


def _fitted(
    name: str, arrays: dict[str, NDArray[Any]], rows: Any, shape: tuple[int, ...], dtype: Any
) -> NDArray[Any]:
    if (array := arrays.get(name)) is None:
        raise ObservationError(f"The policy needs the observation {_key(name)!r}.")
    if array.shape[1:] != shape[1:]:
        raise ObservationError(
            f"Observation {_key(name)!r} has shape {array.shape[1:]}, "
            f"but the policy takes {shape[1:]}."
        )
    if array.dtype == dtype:
        return array[rows]
    converted = array[rows].astype(dtype)
    pixels = array.dtype == np.uint8 and array.ndim > 3  # a model scales these by their type
    if pixels or (dtype.kind != "f" and (converted != array[rows]).any()):
        raise ObservationError(
            f"Observation {_key(name)!r} was {dtype} when the policy was exported, "
            f"and these {array.dtype} values do not fit that type."
        )
    return converted


def _key(name: str) -> str:
    return name.removeprefix(OBSERVATION)
