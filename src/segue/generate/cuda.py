"""A function of fixed shapes, replayed on a GPU as one CUDA graph."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from segue.bundle.sampling import Batch, SampledPolicy
from segue.generate.hoisting import Hoisting

ALIGNMENT = 256
HIGHEST_PRIORITY = -100  # CUDA takes this as the highest that it has


class Replay:
    """Arrays in and one array out, with a single launch between.

    The graph holds the copy from pinned memory, the function with any backward pass in it, and the
    copy back. It has its own high-priority stream. What depends only on the weights is computed
    here, so make a new `Replay` when they change.
    """

    def __init__(
        self,
        function: Callable[[dict[str, Tensor]], Tensor],
        example: Mapping[str, NDArray[Any]],
        device: torch.device,
    ) -> None:
        self._lock = threading.Lock()
        self._stream = torch.cuda.Stream(device, priority=HIGHEST_PRIORITY)
        self._stream.wait_stream(torch.cuda.current_stream(device))
        size = sum(_aligned(array.nbytes) for array in example.values())
        self._pinned = torch.zeros(size, dtype=torch.uint8, pin_memory=True)
        self._staged = {name: one.numpy() for name, one in _carved(self._pinned, example).items()}
        self._stage(example)
        with (
            torch.cuda.stream(self._stream),
            torch.autograd.set_multithreading_enabled(False),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            self._arrived = self._pinned.to(device)
            inputs = _carved(self._arrived, example)
            self._constants = Hoisting([self._arrived])
            for _ in range(2):
                self._arrived.copy_(self._pinned)
                with self._constants:
                    result = function(inputs)
            self._result = torch.empty(result.shape, dtype=result.dtype, pin_memory=True)
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._arrived.copy_(self._pinned, non_blocking=True)
                with self._constants:
                    result = function(inputs)
                self._result.copy_(result, non_blocking=True)

    def __call__(self, arrays: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        with self._lock, torch.cuda.stream(self._stream):
            self._stage(arrays)
            self._graph.replay()
            self._stream.synchronize()
            return self._result.numpy().copy()

    def _stage(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, staged in self._staged.items():
            np.copyto(staged, arrays[name])


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _carved(memory: Tensor, example: Mapping[str, NDArray[Any]]) -> dict[str, Tensor]:
    """A tensor for each array, all in one block of bytes, so that one copy moves them all."""
    tensors, start = {}, 0
    for name, array in example.items():
        dtype = getattr(torch, array.dtype.name)
        tensors[name] = memory[start : start + array.nbytes].view(dtype).view(array.shape)
        start += _aligned(array.nbytes)
    return tensors


class Replays:
    """A sampler's graphs, made on first use and again when the weights change.

    All modes are captured together, so the first guided request is as quick as later ones.
    Batches are padded to a power of two, so that a server needs few graphs.
    """

    def __init__(
        self,
        sample: Callable[[str, dict[str, Tensor]], Tensor],
        weights: list[Tensor],
        device: torch.device,
    ) -> None:
        self._sample, self._weights, self._device = sample, weights, device
        self._graphs: dict[object, dict[str, Replay]] = {}
        self._versions: list[tuple[int, int]] = []

    def run(self, batch: Batch, policy: SampledPolicy) -> NDArray[Any]:
        versions = [(each._version, each.data_ptr()) for each in self._weights]
        if versions != self._versions:
            self._graphs, self._versions = {}, versions
        count, rows = len(batch.controls["noise"]), policy.spec.horizon
        unused = {"plan": (rows, policy.spec.actions.dim), "weights": (rows, 1), "beta": (1, 1)}
        arrays = {name: np.zeros((count, *shape), np.float32) for name, shape in unused.items()}
        arrays |= batch.arrays()
        if count & (count - 1):
            padded = np.minimum(np.arange(1 << count.bit_length()), count - 1)
            arrays = {name: array[padded] for name, array in arrays.items()}
        key = frozenset((name, array.shape, array.dtype) for name, array in arrays.items())
        if key not in self._graphs:
            self._graphs[key] = {
                mode: Replay(partial(self._sample, mode), arrays, self._device)
                for mode in policy.modes
            }
        return self._graphs[key][batch.mode](arrays)[:count]

    def clear(self) -> None:
        self._graphs = {}
