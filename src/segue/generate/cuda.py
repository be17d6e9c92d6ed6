"""A model's functions, each replayed on a GPU as one CUDA graph."""

import gc
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from segue.bundle.sampling import Arrays
from segue.core.errors import ConfigError
from segue.generate.hoisting import Hoisting

ALIGNMENT = 256
HIGHEST_PRIORITY = -100  # CUDA takes this as the highest that it has
MOST_GRAPHS = 64
"""Further shapes run uncaptured, so that a server's memory is bounded."""
PLAIN = (type(None), bool, int, float, str, nn.Module)
"""Arguments that can hide no changing tensor, and so may be part of a graph."""

Function = Callable[[dict[str, Tensor]], Mapping[str, Tensor]]


def find_device(name: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise ConfigError(f"PyTorch cannot use the device {str(name)!r}: {cause}") from error


class Replays:
    """Graphs that are captured on first use of each shape, and again when the weights change.

    A graph holds any backward pass, and none of the work that depends only on the weights.
    """

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self._weights, self._device = [*model.parameters(), *model.buffers()], device
        # cuDNN's recurrent layers have no backward pass in eval mode.
        self._cudnn = not any(isinstance(each, nn.RNNBase) for each in model.modules())
        # Capturing on a second stream puts cuBLAS's workspace in a graph's own memory, where
        # torch.compile cannot free it.
        self._stream, self._recording_stream = (
            torch.cuda.Stream(device, priority=HIGHEST_PRIORITY) for _ in range(2)
        )
        self._lock, self._recording = threading.RLock(), False
        self.clear()

    def clear(self) -> None:
        self.graphs: dict[Hashable, Callable[..., Any]] = {}
        self._constants, self._versions = Hoisting(), None

    @contextmanager
    def active(self) -> Iterator[None]:
        """Work on the high-priority stream, in true FP32. The two calls below need this."""
        cudnn = torch.backends.cudnn.flags(enabled=self._cudnn, allow_tf32=False)
        with self._lock, torch.cuda.stream(self._stream), cudnn:
            versions: Any = [(each._version, each.data_ptr()) for each in self._weights]
            if versions != self._versions:
                torch.cuda.synchronize(self._device)  # another stream may still be writing them
                self.clear()
                self._versions = versions
            yield

    def on_host(self, name: str, function: Function, arrays: Arrays) -> Arrays:
        """Arrays in and out by one launch, whose graph holds the copies through pinned memory."""
        key = (name, frozenset((key, each.shape, each.dtype) for key, each in arrays.items()))
        if key not in self.graphs and len(self.graphs) < MOST_GRAPHS:
            self.graphs[key] = self._staged(function, arrays)
        if key in self.graphs:
            return self.graphs[key](arrays)
        return on_arrays(function, self._device, arrays)

    def on_device(self, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """`function(*arguments)`, for the part of a policy that follows what cannot be captured."""
        leaves, layout = tree_flatten(arguments)
        tensors = [each for each in leaves if isinstance(each, Tensor) and each.is_cuda]
        if self._recording or len(tensors) != sum(not isinstance(each, PLAIN) for each in leaves):
            return function(*arguments)
        kinds = (each if isinstance(each, PLAIN) else (each.shape, each.dtype) for each in leaves)
        key = (function, str(layout), *kinds)
        if key not in self.graphs:
            if len(self.graphs) >= MOST_GRAPHS:
                return function(*arguments)
            held = [each if isinstance(each, PLAIN) else each.detach().clone() for each in leaves]
            buffers = [each for each in held if isinstance(each, Tensor)]
            replay = self._capture(lambda: function(*tree_unflatten(held, layout)), buffers)

            def call(fresh: list[Tensor]) -> Tensor:
                torch._foreach_copy_(buffers, fresh)
                return replay().clone()

            self.graphs[key] = call
        return self.graphs[key](tensors)

    def _staged(self, function: Function, example: Arrays) -> Callable[[Arrays], Arrays]:
        size = sum(_aligned(array.nbytes) for array in example.values())
        pinned = torch.zeros(size, dtype=torch.uint8, pin_memory=True)
        arrived = torch.empty(size, dtype=torch.uint8, device=self._device)
        staged = {name: one.numpy() for name, one in _carved(pinned, example).items()}
        inputs, leaving, stream = _carved(arrived, example), dict[str, Tensor](), self._stream

        def stage(arrays: Arrays) -> None:
            for name, array in staged.items():
                array[...] = arrays[name]

        def work() -> None:
            arrived.copy_(pinned, non_blocking=True)
            for name, result in function(dict(inputs)).items():
                if name not in leaving:
                    leaving[name] = torch.empty(result.shape, dtype=result.dtype, pin_memory=True)
                leaving[name].copy_(result, non_blocking=True)

        def call(arrays: Arrays) -> Arrays:
            stage(arrays)
            try:
                replay()
            finally:
                stream.synchronize()
            return {name: result.numpy().copy() for name, result in leaving.items()}

        stage(example)
        replay = self._capture(work, [arrived])
        return call

    def _capture(self, work: Callable[[], Any], inputs: list[Tensor]) -> Callable[[], Any]:
        """What repeats `work`, which reads `inputs`, and gives its result."""
        constants, graph = self._constants, torch.cuda.CUDAGraph()
        constants.watch(inputs)
        with self._undisturbed():
            for _ in range(2):
                with constants:
                    work()
            if constants.waits_at:
                warnings.warn(
                    f"The model waits for the GPU at {constants.waits_at}, so that part of it "
                    "runs without a CUDA graph, and more slowly.",
                    stacklevel=1,
                )
                return work
            stream = self._recording_stream
            with torch.cuda.graph(graph, None, stream, "thread_local"), constants:
                result = work()

        def replay(_alive: object = (work, constants)) -> Any:
            graph.replay()
            return result

        return replay

    @contextmanager
    def _undisturbed(self) -> Iterator[None]:
        """Collecting an older graph would ruin a capture, and so would autograd's own thread."""
        collecting, self._recording = gc.isenabled(), True
        gc.disable()
        try:
            with torch.autograd.set_multithreading_enabled(False):
                yield
        finally:
            self._recording = False
            if collecting:
                gc.enable()


def on_arrays(function: Function, device: torch.device, arrays: Arrays) -> Arrays:
    """Run a function of tensors eagerly, from the host and back."""
    inputs = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
    return {name: result.cpu().numpy() for name, result in function(inputs).items()}


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _carved(memory: Tensor, example: Arrays) -> dict[str, Tensor]:
    """A tensor for each array, all in one block of bytes, so that one copy moves them all."""
    tensors, start = {}, 0
    for name, array in example.items():
        dtype = getattr(torch, array.dtype.name)
        tensors[name] = memory[start : start + array.nbytes].view(dtype).view(array.shape)
        start += _aligned(array.nbytes)
    return tensors
