"""Matrix products, reductions, normalisation and attention, with their input gradients."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from segue.generate.compiler.lowering import Lowerings
from segue.generate.compiler.nodes import Node, constant, elementwise, integers, matmul, swapped
from segue.generate.compiler.pointwise import where

LOWERINGS = Lowerings()
LOWERINGS.update(
    mm=lambda out, a, b: matmul(a, b),
    bmm=lambda out, a, b: matmul(a, b),
    mv=lambda out, a, b: matmul(a, b.reshape(-1, 1)),
    dot=lambda out, a, b: (a * b).reduce("ReduceSum", 0),
    _softmax=lambda out, x, axis, _: x.softmax(axis),
    _log_softmax=lambda out, x, axis, _: x.softmax(axis, "LogSoftmax"),
    _safe_softmax=lambda out, x, axis, dtype=None: _nan_as_zero(x.softmax(axis)),
    _softmax_backward_data=lambda out, g, y, axis, _: _softmax_backward(g, y, axis),
    cumsum=lambda out, x, axis, **_: x.cast(out.dtype).then("CumSum", integers(axis)),
)


@LOWERINGS.of("addmm baddbmm")
def add_product(out: Node, bias: Node, a: Node, b: Node, beta: float = 1, alpha: float = 1) -> Node:
    return matmul(a, b, bias * beta if beta else None, alpha)


def reduction(op: str, out: Node, x: Node, axes: Any = None, *_: Any, **__: Any) -> Node:
    axes = [axes] if isinstance(axes, int) else axes or range(x.ndim)
    x = x.cast(bool).cast(np.int32) if out.dtype == bool else x.cast(out.dtype)
    return x.reduce(op, *axes) if x.ndim else x


def position(op: str, out: Node, x: Node, axis: int | None = None, *_: Any) -> Node:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    return Node(op, (x,), x.reduce("ReduceSum", axis).shape, np.dtype(np.int64), {"axis": axis})


def extreme(which: str, out: Node, x: Node, axis: int | None = None, *_: Any) -> tuple[Node, ...]:
    return reduction(f"Reduce{which}", out, x, axis), position(f"Arg{which}", out, x, axis)


for _name, _op in {"sum": "Sum", "mean": "Mean", "prod": "Prod"}.items():
    LOWERINGS[_name] = partial(reduction, f"Reduce{_op}")
for _op, _logical in (("Max", "any"), ("Min", "all")):
    LOWERINGS[_logical] = LOWERINGS[f"a{_op.lower()}"] = partial(reduction, f"Reduce{_op}")
    LOWERINGS[f"arg{_op.lower()}"] = partial(position, f"Arg{_op}")
    LOWERINGS[_op.lower()] = partial(extreme, _op)


@LOWERINGS.of("var")
def variance(
    out: Node, x: Node, axes: Any = None, correction: float | None = None, keepdim: bool = False
) -> Node:
    centred = x - reduction("ReduceMean", out, x, axes)
    freedom = x.size // out.size - (1 if correction is None else correction)
    return reduction("ReduceSum", out, centred * centred, axes) / freedom


def _standardized(x: Node, size: int, eps: float, *affine: Node) -> tuple[Node, Node, Node]:
    """x̂ = (x − mean)·r over runs of `size` elements, with the mean and r."""
    rows = x.reshape(-1, size)
    affine = affine or (constant(np.ones(size, x.dtype)),)
    normal = rows.then("LayerNormalization", *affine, epsilon=eps)
    moments = [normal.output(index, (rows.shape[0], 1), x.dtype) for index in (1, 2)]
    return normal.reshape(*x.shape), moments[0], moments[1]


def _standardized_backward(g: Node, x: Node, mean: Node, rstd: Node) -> Node:
    """r·(g − mean(g) − x̂·mean(g·x̂))"""
    rstd = rstd.reshape(-1, 1)
    g, x = (each.reshape(rstd.size, -1) for each in (g, x))
    normal = rstd.inputs[0] if rstd.op == "Output" else (x - mean.reshape(-1, 1)) * rstd
    along = (g * normal).reduce("ReduceMean", 1)
    return (g - g.reduce("ReduceMean", 1) - normal * along) * rstd


def _affine(x: Node, weight: Node | None, bias: Node | None = None) -> Node:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _per_channel(x: Node, *parameters: Node | None) -> Node:
    columns = (each and each.reshape(-1, 1) for each in parameters)
    return _affine(x.reshape(*x.shape[:2], -1), *columns)


@LOWERINGS.of("native_layer_norm")
def layer_norm(
    out: Node, x: Node, shape: Sequence[int], weight: Node | None, bias: Node | None, eps: float
) -> tuple[Node, ...]:
    size = math.prod(shape)
    if weight and bias and not out.attributes["differentiated"]:
        return _standardized(x, size, eps, weight.reshape(size), bias.reshape(size))
    normal, mean, rstd = _standardized(x, size, eps)
    return _affine(normal, weight, bias), mean, rstd


@LOWERINGS.of("native_layer_norm_backward")
def layer_norm_backward(
    out: Node, g: Node, x: Node, shape: Any, mean: Node, rstd: Node, weight: Node | None, *_: Any
) -> Node:
    return _standardized_backward(_affine(g, weight), x, mean, rstd)


@LOWERINGS.of("native_group_norm")
def group_norm(
    out: Node, x: Node, weight: Node | None, bias: Node | None, *sizes: Any
) -> tuple[Node, ...]:
    _, channels, length, groups, eps = sizes
    normal, mean, rstd = _standardized(x, channels // groups * length, eps)
    return _per_channel(normal, weight, bias), mean, rstd


@LOWERINGS.of("native_group_norm_backward")
def group_norm_backward(
    out: Node, g: Node, x: Node, mean: Node, rstd: Node, weight: Node | None, *_: Any
) -> Node:
    return _standardized_backward(_per_channel(g, weight), x, mean, rstd)


def _softmax_backward(g: Node, y: Node, axis: int) -> Node:
    return (g - (g * y).reduce("ReduceSum", axis)) * y


def _nan_as_zero(x: Node) -> Node:
    """PyTorch gives zeros for a row of attention that is masked throughout."""
    return where(elementwise("IsNaN", x, dtype=bool), 0, x, x.dtype)


def _attention(
    q: Node, k: Node, causal: bool, mask: Node | None, scale: float | None
) -> tuple[Node, float]:
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    scores = matmul(q, swapped(k), mask, scale)
    if causal:
        scores = scores + constant(np.triu(np.full(scores.shape[-2:], -np.inf, q.dtype), 1))
    weights = scores.softmax(-1)
    return weights if mask is None else _nan_as_zero(weights), scale


def _for_each_query_head(q: Node, x: Node) -> Node:
    """In grouped-query attention, heads share their keys and values."""
    batch, heads, *rest = x.shape
    spread = x.reshape(batch, heads, 1, *rest).expand(batch, heads, q.shape[1] // heads, *rest)
    return spread.reshape(batch, -1, *rest)


@LOWERINGS.of("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    out: Node,
    q: Node,
    k: Node,
    v: Node,
    dropout: float = 0.0,
    causal: bool = False,
    attn_mask: Node | None = None,
    scale: float | None = None,
) -> Node:
    k, v = _for_each_query_head(q, k), _for_each_query_head(q, v)
    return matmul(_attention(q, k, causal, attn_mask, scale)[0], v)


@LOWERINGS.of("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    out: Node,
    g: Node,
    q: Node,
    k: Node,
    v: Node,
    *saved: Any,
    attn_mask: Node | None = None,
    scale: float | None = None,
) -> tuple[Node, ...]:
    heads = k.shape[:2]
    k, v = _for_each_query_head(q, k), _for_each_query_head(q, v)
    weights, scale = _attention(q, k, saved[-1], attn_mask, scale)
    # Softmax's mean gradient, Σ (g·vᵀ) ⊙ weights, is also Σ g ⊙ output, which is far smaller.
    scores = (matmul(g, swapped(v)) - (g * saved[0]).reduce("ReduceSum", -1)) * weights
    shared = (matmul(swapped(scores), q, alpha=scale), matmul(swapped(weights), g))
    summed = (x.reshape(*heads, -1, *x.shape[2:]).reduce("ReduceSum", 2) for x in shared)
    return matmul(scores, k, alpha=scale), *summed
