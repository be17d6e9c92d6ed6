"""Operators that move elements: joining, padding, gathering and scattering."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from segue.generate.compiler.lowering import Lowerings
from segue.generate.compiler.nodes import Node, concat, constant, elementwise, integers
from segue.generate.compiler.pointwise import typed, where
from segue.generate.compiler.shapes import resized

LOWERINGS = Lowerings()
LOWERINGS.update(
    cat=lambda out, parts, axis=0: concat([part.cast(out.dtype) for part in parts], axis),
    embedding=lambda out, table, index, *_: table.gather(0, index),
    index_select=lambda out, x, axis, index: x.gather(axis, index),
    gather=lambda out, x, axis, index, **_: x.then(
        "GatherElements", index, shape=index.shape, axis=axis
    ),
    select_backward=lambda out, g, shape, axis, at: _placed(
        g.reshape(*resized(out.shape, axis, 1)), out, axis, slice(at, at + 1 or None)
    ),
    slice_backward=lambda out, g, shape, axis, *span: _placed(g, out, axis, slice(*span)),
)


def _placed(g: Node, out: Node, axis: int, span: slice) -> Node:
    """Zeros in the shape of `out`, with g in `span`."""
    length = out.shape[axis]
    start, stop, step = span.indices(length)
    if step == 1:
        return g.pad(axis, start, length - stop)
    source = np.full(length, g.shape[axis])
    source[span] = np.arange(g.shape[axis])
    return g.pad(axis, 0, 1).gather(axis, integers(source))


@LOWERINGS.of("constant_pad_nd")
def pad(out: Node, x: Node, widths: Sequence[int], value: float = 0) -> Node:
    for back, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        axis = x.ndim - 1 - back
        x = x.slice(axis, max(-before, 0), x.shape[axis] + min(after, 0))
        x = x.pad(axis, max(before, 0), max(after, 0), value)
    return x


@LOWERINGS.of("flip")
def flip(out: Node, x: Node, axes: Sequence[int]) -> Node:
    for axis in axes:
        x = x.gather(axis, integers(range(x.shape[axis])[::-1]))
    return x


@LOWERINGS.of("repeat")
def repeat(out: Node, x: Node, times: Sequence[int]) -> Node:
    x = x.reshape(*(1,) * (out.ndim - x.ndim), *x.shape)
    return x.then("Tile", integers(times), shape=out.shape)


@LOWERINGS.of("topk")
def top(
    out: Node, x: Node, count: int, axis: int = -1, largest: bool = True, *_: Any
) -> tuple[Node, Node]:
    values = x.then("TopK", integers([count]), shape=out.shape, axis=axis, largest=int(largest))
    return values, values.output(1, out.shape, np.int64)


@LOWERINGS.of("sort")
def sort(
    out: Node, x: Node, dim: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Node, Node]:
    return top(out, x, x.shape[dim], dim, descending)


@LOWERINGS.of("scatter")
def scatter(out: Node, x: Node, axis: int, index: Node, source: Any, reduce: str = "none") -> Node:
    source = typed(source, x.dtype)
    for each in range(source.ndim):
        source = source.slice(each, 0, index.shape[each])
    source, reduction = source.expand(*index.shape), reduce.replace("multiply", "mul")
    return x.then("ScatterElements", index, source, axis=axis, reduction=reduction)


LOWERINGS["scatter_add"] = partial(scatter, reduce="add")


def _front(x: Node, indices: Sequence[Node | None]) -> tuple[list[int], Node, int] | None:
    """Advanced indexing, as one index into the indexed axes once they are moved to the front.

    Gives that order of axes, the index, and where its axes belong in the result.
    """
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype == bool for index in given.values()):
        return None
    flat = integers(0)
    for axis, index in given.items():
        wrapped = elementwise("Mod", index.cast(np.int64), x.shape[axis])
        flat = flat * x.shape[axis] + wrapped
    order = [*given, *(each for each in range(x.ndim) if each not in given)]
    return order, flat, min(given) if max(given) - min(given) < len(given) else 0


@LOWERINGS.of("index _unsafe_index")
def index(out: Node, x: Node, indices: Sequence[Node | None]) -> Node | None:
    if (found := _front(x, indices)) is None:
        return None
    order, flat, place = found
    rest = [x.shape[axis] for axis in order[sum(each is not None for each in indices) :]]
    taken = x.transpose(*order).reshape(-1, *rest).gather(0, flat)
    others = list(range(flat.ndim, taken.ndim))
    return taken.transpose(*others[:place], *range(flat.ndim), *others[place:])


@LOWERINGS.of("index_put _unsafe_index_put _index_put_impl")
def index_put(
    out: Node, x: Node, indices: Sequence[Any], values: Node, accumulate: bool = False, *_: Any
) -> Node | None:
    places = index(out, constant(np.arange(x.size).reshape(x.shape)), indices)
    if places is None:
        mask, masked = indices[-1], sum(each is not None for each in indices) == 1
        if not masked or values.size > 1:
            return None
        mask = mask.reshape(*mask.shape, *(1,) * (x.ndim - len(indices) + 1 - mask.ndim))
        return where(mask, x + values if accumulate else values, x, x.dtype)
    spread = values.expand(*places.shape).reshape(-1)
    reduction = "add" if accumulate else "none"
    return scatter(out, x.reshape(-1), 0, places.reshape(-1), spread, reduction)
