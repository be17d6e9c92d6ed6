"""The graph under construction: ONNX nodes of known shape, simplified as they are made."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx.helper import np_dtype_to_tensor_dtype

from segue.generate.compiler.shapes import Shape, broadcast, matching_axis, regrouped, resized

SHORT_ROW = 16
"""ONNX Runtime broadcasts row by row, which is slow for rows shorter than this."""
_serials = count()


@dataclass(eq=False, repr=False)
class Node:
    """One value. `op` is an ONNX operator, or one of these:

    `Input` and `Stored` have a `name`; `Constant` has a `value`; `Output` is a later result of its
    input, by `index`; `Unsupported` has a `reason`, which is raised only if the value is needed.
    """

    op: str
    inputs: tuple["Node", ...]
    shape: Shape
    dtype: np.dtype[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    serial: int = field(default_factory=_serials.__next__)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def digest(self) -> str:
        """A constant's name in the weights file. Equal numbers are stored once."""
        value = self.attributes["value"]
        return f"{value.dtype}-{hashlib.sha256(value).hexdigest()[:20]}"

    def then(
        self, op: str, *others: "Node", shape: Sequence[int] | None = None, **attributes: Any
    ) -> "Node":
        """Apply an operator that keeps the type and, by default, the shape."""
        shape = self.shape if shape is None else tuple(shape)
        return Node(op, (self, *others), shape, self.dtype, attributes)

    def apply(self, op: str, **attributes: Any) -> "Node":
        """Apply an operator to each element."""
        x = self.unexpanded()
        return x.source().then(op, **attributes).reshape(*x.shape).expand(*self.shape)

    def output(self, index: int, shape: Shape, dtype: DTypeLike) -> "Node":
        return Node("Output", (self,), shape, np.dtype(dtype), {"index": index})

    def __add__(self, other: Any) -> "Node":
        return elementwise("Add", self, other)

    def __sub__(self, other: Any) -> "Node":
        return elementwise("Sub", self, other)

    def __rsub__(self, other: Any) -> "Node":
        return elementwise("Sub", other, self)

    def __mul__(self, other: Any) -> "Node":
        """Plain factors are collected and applied last, where a matrix product may absorb them."""
        x, factor = scalar_factor(self)
        if isinstance(other, Node):
            y, second = scalar_factor(other)
            return elementwise("Mul", x, y) * (factor * second)
        return x if factor * other == 1 else elementwise("Mul", x, factor * other)

    def __truediv__(self, other: Any) -> "Node":
        return elementwise("Div", self, other)

    def cast(self, dtype: DTypeLike) -> "Node":
        if (dtype := np.dtype(dtype)) == self.dtype:
            return self
        if self.op == "Constant":
            return constant(self.attributes["value"].astype(dtype))
        x, attributes = self.source(), {"to": np_dtype_to_tensor_dtype(dtype)}
        return Node("Cast", (x,), x.shape, dtype, attributes).reshape(*self.shape)

    def reshape(self, *sizes: int) -> "Node":
        shape = tuple(self.size // -math.prod(sizes) if size < 0 else size for size in sizes)
        if shape == self.shape:
            return self
        if self.op == "Reshape":
            return self.inputs[0].reshape(*shape)
        if self.op == "Constant":
            reshaped = constant(self.attributes["value"].reshape(shape))
            reshaped.digest = self.digest
            return reshaped
        if self.op == "Expand" and (inner := regrouped(self.inputs[0].shape, self.shape, shape)):
            return self.inputs[0].reshape(*inner).expand(*shape)
        return self.then("Reshape", integers(shape), shape=shape)

    def transpose(self, *order: int) -> "Node":
        """Axes of size one are left out and neighbours are merged, so that inverses cancel."""
        shape = tuple(self.shape[axis] for axis in order)
        kept = [axis for axis, size in enumerate(self.shape) if size != 1]
        runs: list[list[int]] = []
        for axis in (axis for axis in order if axis in kept):
            if runs and kept.index(axis) == kept.index(runs[-1][-1]) + 1:
                runs[-1].append(axis)
            else:
                runs.append([axis])
        if len(runs) < 2:
            return self.reshape(*shape)
        source = self.reshape(*(math.prod(self.shape[a] for a in run) for run in sorted(runs)))
        perm = tuple(sorted(runs).index(run) for run in runs)
        if source.op == "Transpose":
            before = source.attributes["perm"]
            return source.inputs[0].transpose(*(before[axis] for axis in perm)).reshape(*shape)
        moved = source.then("Transpose", shape=[source.shape[axis] for axis in perm], perm=perm)
        return moved.reshape(*shape)

    def expand(self, *shape: int) -> "Node":
        if math.prod(shape) == self.size:
            return self.reshape(*shape)
        return self.unexpanded().then("Expand", integers(shape), shape=shape)

    def unexpanded(self) -> "Node":
        return self.inputs[0] if self.op == "Expand" else self

    def source(self) -> "Node":
        """The same numbers in the shape in which they were computed."""
        return self.inputs[0] if self.op == "Reshape" else self

    def along(self, axis: int, exact: bool = True) -> tuple["Node", int]:
        """`source()` and its counterpart of `axis`, if it has one. That saves a Reshape."""
        axis, source = axis % self.ndim, self.source()
        other = matching_axis(self.shape, axis, source.shape)
        if other is None or (exact and source.shape[other] != self.shape[axis]):
            return self, axis
        return source, other

    def slice(self, axis: int, start: int, stop: int) -> "Node":
        if stop - start == self.shape[axis]:
            return self
        x, other = self.along(axis, exact=False)
        run = x.shape[other] // self.shape[axis]
        part = _sliced(x, other, start * run, stop * run)
        return part.reshape(*resized(self.shape, axis, stop - start))

    def gather(self, axis: int, index: "Node") -> "Node":
        x, other = self.along(axis)
        taken = x.then("Gather", index, shape=resized(x.shape, other, *index.shape), axis=other)
        return taken.reshape(*resized(self.shape, axis, *index.shape))

    def pad(self, axis: int, before: int, after: int, value: float = 0) -> "Node":
        fill = constant(np.array(value, self.dtype))
        edges = [fill.expand(*resized(self.shape, axis, size)) for size in (before, after)]
        return concat([edges[0], self, edges[1]], axis)

    def softmax(self, axis: int, op: str = "Softmax") -> "Node":
        x, other = self.along(axis)
        return x.then(op, axis=other).reshape(*self.shape)

    def reduce(self, op: str, *axes: int) -> "Node":
        """Reduce over `axes`, which stay with size one."""
        axes = tuple(axis % self.ndim for axis in axes)
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(self.shape))
        if shape == self.shape:
            return self
        x = self.source() if regrouped(shape, self.shape, self.source().shape) else self
        kept = regrouped(shape, self.shape, x.shape) or shape
        gone = [axis for axis, size in enumerate(x.shape) if size != kept[axis]]
        return x.then(op, integers(gone), shape=kept).reshape(*shape)


def constant(value: NDArray[Any]) -> Node:
    return Node("Constant", (), value.shape, value.dtype, {"value": np.require(value, None, "C")})


def integers(values: Any) -> Node:
    return constant(np.array(values, np.int64))


def unsupported(reason: str, shape: Shape, dtype: DTypeLike) -> Node:
    return Node("Unsupported", (), shape, np.dtype(dtype), {"reason": reason})


def _sliced(x: Node, axis: int, start: int, stop: int) -> Node:
    """A slice of a slice, or one within a part of a Concat, is taken from where that came from."""
    if x.op == "Slice":
        first, _, along = (each.attributes["value"].item() for each in x.inputs[1:])
        if along == axis:
            return x.inputs[0].slice(axis, first + start, first + stop)
    if x.op == "Concat" and x.attributes["axis"] == axis and start < stop:
        first = 0
        for part in x.inputs:
            if first <= start and stop <= first + part.shape[axis]:
                return part.slice(axis, start - first, stop - first)
            first += part.shape[axis]
    bounds = (integers([each]) for each in (start, stop, axis))
    return x.then("Slice", *bounds, shape=resized(x.shape, axis, stop - start))


def concat(parts: Sequence[Node], axis: int) -> Node:
    parts = [part for part in parts if part.size]
    if len(parts) == 1:
        return parts[0]
    shape = resized(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    model, other = max(parts, key=lambda part: part.op == "Reshape").along(axis)
    first, *rest = (part.reshape(*resized(model.shape, other, part.shape[axis])) for part in parts)
    joined = first.then("Concat", *rest, shape=resized(first.shape, other, shape[axis]), axis=other)
    return joined.reshape(*shape)


def elementwise(op: str, *operands: Any, dtype: DTypeLike | None = None) -> Node:
    """Apply a broadcasting operator. Plain numbers take the type of the last node."""
    kind = next(each.dtype for each in reversed(operands) if isinstance(each, Node))
    nodes = [x if isinstance(x, Node) else constant(np.array(x, kind)) for x in operands]
    inputs = [node.unexpanded() for node in nodes]
    shape = target = broadcast(*(node.shape for node in inputs))
    largest = [node.source() for node in inputs if node.size == math.prod(shape)]
    for source in sorted(largest, key=lambda node: (node.op == "Constant", node.ndim != 2)):
        if all(regrouped(node.shape, shape, source.shape) is not None for node in inputs):
            target = source.shape
            break
    fitted = tuple(_operand(node, shape, target) for node in inputs)
    result = Node(op, fitted, broadcast(*(node.shape for node in fitted)), np.dtype(dtype or kind))
    return result.reshape(*shape).expand(*broadcast(*(node.shape for node in nodes)))


def _operand(node: Node, full: Shape, target: Shape) -> Node:
    shape, source = regrouped(node.shape, full, target) or (), node.source()
    if node.op == "Constant" and node.size > 1 and shape[-1] == 1 and target[-1] < SHORT_ROW:
        return node.reshape(*shape).expand(*shape[:-1], target[-1])
    return (
        source
        if (1,) * (len(shape) - source.ndim) + source.shape == shape
        else node.reshape(*shape)
    )


def scalar_factor(x: Node) -> tuple[Node, float]:
    """x as y·c, for a plain number c."""
    source = x.source()
    if source.op == "Mul" and source.dtype.kind == "f":
        y, c = source.inputs
        if c.op == "Constant" and c.size == 1:
            return y.reshape(*x.shape), c.attributes["value"].item()
    return x, 1


def matmul(a: Node, b: Node, bias: Node | None = None, alpha: float = 1.0) -> Node:
    """α·a·b + bias, for two matrices or two stacks. Transposes are read in place."""
    shape, ((a, first), (b, second)) = (*a.shape[:-1], b.shape[-1]), map(scalar_factor, (a, b))
    alpha *= first * second
    if a.ndim > 2 and b.unexpanded().size == math.prod(b.shape[-2:]):
        a, b = a.reshape(-1, a.shape[-1]), b.unexpanded().reshape(*b.shape[-2:])
    elif a.ndim > 2:
        a, b = (each.reshape(-1, *each.shape[-2:]) for each in (a, b))
    product = (*a.shape[:-1], b.shape[-1])
    (a, flip_a), (b, flip_b) = _untransposed(a), _untransposed(b)
    attributes: dict[str, Any] = {"transA": flip_a, "transB": flip_b, "alpha": float(alpha)}
    if a.ndim > 2:
        result = a.then("com.microsoft.FusedMatMul", b, shape=product, **attributes)
        return result.reshape(*shape) if bias is None else result.reshape(*shape) + bias
    added = () if bias is None else (bias.unexpanded(),)
    return a.then("Gemm", b, *added, shape=product, **attributes).reshape(*shape)


def swapped(x: Node) -> Node:
    """The transpose of the last two axes."""
    return x.transpose(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)


def _untransposed(x: Node) -> tuple[Node, int]:
    """x, or the value of which it is the transpose, with a flag that says which."""
    inner = x.source()
    swaps = inner.op == "Transpose" and inner.attributes["perm"] in ((1, 0), (0, 2, 1))
    if swaps and inner.shape[-2:] == x.shape[-2:]:
        return inner.inputs[0].reshape(*x.shape[:-2], x.shape[-1], x.shape[-2]), 1
    return x, 0
