"""Arithmetic on shapes, for doing an operation in the shape that its operand already has."""

import math
from functools import cache
from itertools import accumulate, pairwise
from operator import mul

import numpy as np

Shape = tuple[int, ...]


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@cache
def broadcast(*shapes: Shape) -> Shape:
    return np.broadcast_shapes(*shapes)


@cache
def regrouped(shape: Shape, full: Shape, target: Shape) -> Shape | None:
    """What `shape`, which broadcasts to `full`, becomes when `full` is reshaped to `target`.

    None if an axis of `target` would be broadcast only in part.
    """
    padded = (1,) * (len(full) - len(shape)) + shape
    spans = list(zip(accumulate(full, mul), padded, full, strict=True))
    ends = list(accumulate(target, mul))
    kept = [(end, size > 1) for end, size, whole in spans if whole > 1]
    turns = (end for (end, a), (_, b) in pairwise(kept) if a != b)
    if not set(turns) <= set(ends):
        return None
    return tuple(
        size if size > 1 and next(flag for stop, flag in kept if stop >= end) else 1
        for size, end in zip(target, ends, strict=True)
    )


def matching_axis(shape: Shape, axis: int, target: Shape) -> int | None:
    """The axis of `target` that starts where `axis` does and holds a whole number of it."""
    outer = math.prod(shape[:axis])
    for other, size in enumerate(target):
        if size > 1 and math.prod(target[:other]) == outer and size % shape[axis] == 0:
            return other
    return None
