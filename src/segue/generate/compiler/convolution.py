"""Convolution, pooling and resampling, with their input gradients."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from segue.generate.compiler.lowering import Lowerings
from segue.generate.compiler.nodes import Node, constant, elementwise, integers, matmul, swapped

LOWERINGS = Lowerings()
Sizes = Sequence[int]

RESAMPLERS = {
    f"{name}{axes}d{direction}": axes
    for name in (
        *("upsample_nearest", "_upsample_nearest_exact", "upsample_linear", "upsample_bilinear"),
        *("reflection_pad", "replication_pad", "avg_pool", "_adaptive_avg_pool"),
    )
    for axes in (1, 2)
    for direction in ("", "_backward")
}
"""Operators that are one linear map of the last axes, by the number of those axes."""
MOST_POSITIONS = 1024


def resample(x: Node, axes: int, apply: Callable[[Tensor], Tensor]) -> Node | None:
    """Find the matrix of a resampler by applying it to each unit impulse."""
    if (size := math.prod(x.shape[-axes:])) > MOST_POSITIONS:
        return None
    impulses = torch.from_numpy(np.eye(size, dtype=x.dtype)).reshape(size, *x.shape[-axes:])
    first = (0,) * (x.ndim - axes)
    rows = [apply(impulse.expand(x.shape))[first].flatten().clone() for impulse in impulses]
    return matmul(x.reshape(-1, size), constant(torch.stack(rows).numpy()))


@LOWERINGS.of("convolution")
def convolve(
    out: Node,
    x: Node,
    weight: Node,
    bias: Node | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    _: Sizes,
    groups: int,
) -> Node:
    stride, padding, dilation = (_each(each, x.ndim - 2) for each in (stride, padding, dilation))
    if x.ndim == 3 and groups == 1:
        return _as_product(out, x, weight, bias, (stride[0], padding[0], dilation[0]), transposed)
    attributes: dict[str, Any] = {"strides": stride, "pads": padding * 2, "dilations": dilation}
    if transposed:
        reach = np.multiply(stride, np.subtract(x.shape[2:], 1)) - np.multiply(padding, 2)
        reach += np.multiply(dilation, np.subtract(weight.shape[2:], 1)) + 1
        attributes["output_padding"] = tuple((out.shape[2:] - reach).tolist())
    op, added = "ConvTranspose" if transposed else "Conv", () if bias is None else (bias,)
    return x.then(op, weight, *added, shape=out.shape, group=groups, **attributes)


def _as_product(
    out: Node, x: Node, weight: Node, bias: Node | None, geometry: Sizes, transposed: bool
) -> Node:
    """A 1-D convolution as gathered rows times packed weights: far faster on a short horizon."""
    (stride, padding, dilation), length = geometry, x.shape[2]
    rows, taps = np.arange(out.shape[2])[:, None], np.arange(weight.shape[2]) * dilation - padding
    source, between = np.divmod(rows - taps, stride) if transposed else (rows * stride + taps, 0)
    source = np.where((between == 0) & (source >= 0) & (source < length), source, length)
    patches = swapped(x)
    if not np.array_equal(source, np.arange(length)[:, None]):
        patches = patches.pad(1, 0, 1).gather(1, integers(source))
    matrix = weight.transpose(*((2, 0, 1) if transposed else (2, 1, 0))).reshape(-1, out.shape[1])
    product = matmul(patches.reshape(-1, matrix.shape[0]), matrix, bias)
    return swapped(product.reshape(x.shape[0], -1, out.shape[1]))


@LOWERINGS.of("convolution_backward")
def convolve_backward(out: Node, g: Node, x: Node, weight: Node, _: Any, *settings: Any) -> Node:
    stride, padding, dilation, transposed, extra, groups, _ = settings
    return convolve(x, g, weight, None, stride, padding, dilation, not transposed, extra, groups)


@LOWERINGS.of("max_pool2d_with_indices")
def max_pool(
    out: Node,
    x: Node,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> tuple[Node, Node]:
    pooled = x.reshape(-1, *x.shape[-3:])
    pooled = pooled.then(
        "MaxPool",
        shape=(pooled.shape[0], *out.shape[-3:]),
        kernel_shape=_each(kernel, 2),
        strides=_each(stride or kernel, 2),
        pads=_each(padding, 2) * 2,
        dilations=_each(dilation, 2),
        ceil_mode=int(ceil_mode),
    )
    places = pooled.output(1, pooled.shape, np.int64)
    return pooled, elementwise("Mod", places, math.prod(x.shape[-2:]))


@LOWERINGS.of("max_pool2d_with_indices_backward")
def max_pool_backward(out: Node, g: Node, x: Node, *settings: Any) -> Node:
    planes = math.prod(x.shape[:-2])
    zeros = constant(np.zeros((), g.dtype)).expand(planes, x.size // planes)
    places, g = (each.reshape(planes, -1) for each in (settings[-1], g))
    return zeros.then("ScatterElements", places, g, axis=1, reduction="add")


def _each(sizes: Sizes, axes: int) -> tuple[int, ...]:
    return tuple(sizes) * (axes // len(sizes))
