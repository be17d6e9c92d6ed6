"""Which node each tensor stands for.

Nodes are kept per storage, and a tensor is a strided window on its storage. So no view operator
needs a lowering, and a write through one view shows in all the others.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from segue.core.errors import ConfigError
from segue.generate.compiler.nodes import Node, concat, constant, integers


def dtype_of(tensor: Tensor) -> np.dtype[Any]:
    if tensor.dtype in (torch.bfloat16, torch.float16) or tensor.is_complex():
        raise ConfigError(f"Cannot export a model that computes in {tensor.dtype}. Use float32.")
    return np.dtype(str(tensor.dtype).removeprefix("torch."))


def layout(tensor: Tensor) -> list[int]:
    """The axes in the order in which they lie in memory."""
    return sorted(range(tensor.ndim), key=lambda axis: -tensor.stride()[axis])


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


class Memory:
    """Graphs that are recorded in turn on one `Memory` copy and hash each weight once."""

    def __init__(self) -> None:
        self._traced: WeakKeyDictionary[Any, Node] = WeakKeyDictionary()
        self._constants: WeakKeyDictionary[Any, dict[object, Node]] = WeakKeyDictionary()

    def begin(self) -> None:
        """Start on another graph."""
        self._traced.clear()

    def is_traced(self, tensor: Tensor) -> bool:
        """Whether the tensor depends on an input."""
        return tensor.untyped_storage() in self._traced

    def forget(self, tensor: Tensor) -> None:
        """Note that a constant is about to be overwritten."""
        self._constants.pop(tensor.untyped_storage(), None)

    def read(self, tensor: Tensor) -> Node:
        storage = tensor.untyped_storage()
        if storage in self._traced and tensor.numel():
            return _window(self._traced[storage], tensor)
        known = self._constants.setdefault(storage, {})
        key = (tensor.shape, tensor.stride(), tensor.storage_offset())
        if key not in known:
            known[key] = _frozen(tensor)
        return known[key]

    def write(self, tensor: Tensor, node: Node) -> None:
        storage, order = tensor.untyped_storage(), layout(tensor)
        node = node.cast(dtype_of(tensor))
        node = node.reshape(*tensor.shape) if node.size == tensor.numel() else node
        node = node.expand(*tensor.shape)
        size = storage.nbytes() // tensor.element_size()
        if size == tensor.numel():
            self._traced[storage] = node.transpose(*order)
        elif tensor.numel():
            whole = self.read(tensor.as_strided((size,), (1,), 0))
            places = _places(tensor.permute(order), size).reshape(-1)
            self._traced[storage] = _patched(whole, places, node.transpose(*order))


def _patched(whole: Node, places: Node, patch: Node) -> Node:
    """`whole` with `patch` at `places`.

    A block of columns is joined on, so it costs nothing if it is read back alone, as the gates of a
    recurrent layer are.
    """
    at = places.attributes["value"]
    rows = 1 + int(np.count_nonzero(np.diff(at) != 1))
    start, stop, period = int(at[0]), int(at[0]) + len(at) // rows, whole.size // rows
    block = np.arange(rows)[:, None] * period + np.arange(start, stop)
    if whole.size % rows or stop > period or not np.array_equal(block.ravel(), at):
        return whole.then("ScatterElements", places, patch.reshape(-1))
    table = whole.reshape(rows, period)
    before, after = table.slice(1, 0, start), table.slice(1, stop, period)
    return concat([before, patch.reshape(rows, -1), after], 1)


def _places(tensor: Tensor, size: int) -> Node:
    """Where in its storage each element lies."""
    return integers(torch.arange(size).as_strided(*_geometry(tensor)).numpy())


def _geometry(tensor: Tensor) -> tuple[Any, Any, Any]:
    return tensor.shape, tensor.stride(), tensor.storage_offset()


def _window(whole: Node, tensor: Tensor) -> Node:
    """Read a strided window as slices, a transpose and a broadcast, or else as a gather."""
    shape, strides, offset = _geometry(tensor)
    if whole.dtype != dtype_of(tensor):
        raise ConfigError("Cannot export the operator aten.view.dtype.")
    if whole.size == tensor.numel() and tensor.is_contiguous():
        return whole.reshape(*shape)
    axes = [axis for axis in layout(tensor) if shape[axis] > 1 and strides[axis]]
    steps = [whole.size, *(strides[axis] for axis in axes), 1]
    grid = [outer // inner for outer, inner in pairwise(steps)]
    starts = [offset % outer // inner for outer, inner in pairwise(steps)]
    sizes = [*(shape[axis] for axis in axes), 1]
    nested = all(outer % inner == 0 for outer, inner in pairwise(steps))
    if not nested or any(a + b > c for a, b, c in zip(starts, sizes, grid, strict=True)):
        return whole.reshape(-1).gather(0, _places(tensor, whole.size))
    node = whole.reshape(*grid)
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        node = node.slice(axis, start, start + size)
    node = node.reshape(*sizes[:-1]).transpose(*inverse(axes))
    return node.reshape(*(shape[a] if a in axes else 1 for a in range(len(shape)))).expand(*shape)


def _frozen(tensor: Tensor) -> Node:
    """A constant, kept in memory order, and only once along axes on which it repeats."""
    dtype_of(tensor)
    order = layout(tensor)
    value = tensor.detach().permute(order).numpy()
    for axis in range(value.ndim):
        rows = np.moveaxis(value, axis, 0)
        if len(rows) > 1 and (rows[0] == rows[1]).all() and (rows == rows[0]).all():
            value = value.take([0], axis)
    return constant(value.copy()).transpose(*inverse(order)).expand(*tensor.shape)
