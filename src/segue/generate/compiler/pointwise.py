"""Operators that work element by element, among them activations and their derivatives.

A derivative repeats the expressions of its activation, so that the two share them.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from segue.generate.compiler.lowering import Lowerings
from segue.generate.compiler.nodes import Node, constant, elementwise

LOWERINGS = Lowerings()
DIRECT = {name.lower(): name for name in ["Abs", "Acos", "Asin", "Atan", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor", "Log", "Neg", "Reciprocal", "Relu", "Round", "Sigmoid", "Sign", "Sin", "Sinh", "Sqrt", "Tan", "Tanh", "Mul"]} | {"sgn": "Sign", "maximum": "Max", "minimum": "Min", "clamp_min": "Max", "clamp_max": "Min"}  # fmt: skip
LOGIC = {"and": "And", "or": "Or", "xor": "Xor", "not": "Not"}
COMPARISONS = {
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}


def typed(value: Any, dtype: Any) -> Node:
    return value.cast(dtype) if isinstance(value, Node) else constant(np.array(value, dtype))


def direct(op: str, out: Node, *operands: Any) -> Node:
    if op in ("Ceil", "Floor", "Round") and out.dtype.kind != "f":
        return operands[0]
    if out.dtype == bool:
        op = {"Mul": "And", "Min": "And", "Add": "Or", "Max": "Or"}[op]
    return elementwise(op, *(typed(each, out.dtype) for each in operands))


def logic(op: str, out: Node, *operands: Any) -> Node | None:
    return direct_bool(op, *operands) if out.dtype == bool else None


def direct_bool(op: str, *operands: Any) -> Node:
    return elementwise(op, *(typed(each, bool) for each in operands))


def compare(op: str, out: Node, *operands: Any) -> Node:
    kinds = [x.dtype if isinstance(x, Node) else np.dtype(type(x)) for x in operands]
    dtype = next((kind for kind in kinds if kind.kind == "f"), np.dtype(np.int64))
    return elementwise(op, *(typed(each, dtype) for each in operands), dtype=bool)


def where(condition: Node, a: Any, b: Any, dtype: Any) -> Node:
    wide = dtype if np.dtype(dtype).kind == "f" else np.int64
    return elementwise("Where", condition, typed(a, wide), typed(b, wide)).cast(dtype)


LOWERINGS.update({name: partial(direct, op) for name, op in DIRECT.items()})
LOWERINGS.update({name: partial(compare, op) for name, op in COMPARISONS.items()})
for _family in ("logical", "bitwise"):
    LOWERINGS.update({f"{_family}_{name}": partial(logic, op) for name, op in LOGIC.items()})
LOWERINGS.update(
    ne=lambda out, a, b: compare("Equal", out, a, b).then("Not"),
    isnan=lambda out, x: elementwise("IsNaN", x.cast(np.float32), dtype=bool),
    where=lambda out, condition, a, b: where(condition, a, b, out.dtype),
    masked_fill=lambda out, x, mask, value: where(mask, value, x, out.dtype),
    clone=lambda out, x, **_: x,
    _to_copy=lambda out, x, **_: x,
    copy=lambda out, _, source, *__: source,
    fill=lambda out, _, value: typed(value, out.dtype),
    add=lambda out, a, b, alpha=1: direct("Add", out, a, typed(b, out.dtype) * alpha),
    sub=lambda out, a, b, alpha=1: direct("Sub", out, a, typed(b, out.dtype) * alpha),
    rsub=lambda out, a, b, alpha=1: direct("Sub", out, b, typed(a, out.dtype) * alpha),
    rsqrt=lambda out, x: direct("Sqrt", out, x).then("Reciprocal"),
    log1p=lambda out, x: (x.cast(out.dtype) + 1).then("Log"),
    expm1=lambda out, x: direct("Exp", out, x) - 1,
    trunc=lambda out, x: x.then("Sign") * x.then("Abs").then("Floor"),
    sigmoid_backward=lambda out, g, y: g * (y - y * y),
    tanh_backward=lambda out, g, y: g * (1 - y * y),
    silu=lambda out, x: silu(x),
)


@LOWERINGS.of("div")
def divide(out: Node, a: Any, b: Any, rounding_mode: str | None = None) -> Node:
    if rounding_mode is None:
        return direct("Div", out, a, b)
    quotient = typed(a, np.float64) / typed(b, np.float64)
    return LOWERINGS[rounding_mode](quotient, quotient)


@LOWERINGS.of("floor_divide")
def floor_divide(out: Node, a: Any, b: Any) -> Node:
    return divide(out, a, b, "floor")


@LOWERINGS.of("remainder")
def remainder(out: Node, a: Any, b: Any) -> Node:
    return typed(a, out.dtype) - floor_divide(out, a, b).cast(out.dtype) * typed(b, out.dtype)


@LOWERINGS.of("atan2")
def atan2(out: Node, y: Node, x: Node) -> Node:
    y, x = y.cast(out.dtype), x.cast(out.dtype)
    angle = where(compare("Equal", out, y, 0), 0, (y / x).then("Atan"), out.dtype)
    half_turn = where(compare("Less", out, y, 0), -math.pi, math.pi, out.dtype)
    return where(compare("Less", out, x, 0), angle + half_turn, angle, out.dtype)


@LOWERINGS.of("pow")
def power(out: Node, x: Any, exponent: Any) -> Node:
    x = typed(x, out.dtype)
    if exponent in (1, 2, 3):
        return math.prod([x] * (int(exponent) - 1), start=x)
    return direct("Pow", out, x, exponent)


@LOWERINGS.of("clamp hardtanh")
def clamp(out: Node, x: Node, low: Any = None, high: Any = None) -> Node:
    x = x if low is None else direct("Max", out, x, low)
    return x if high is None else direct("Min", out, x, high)


@LOWERINGS.of("threshold_backward")
def threshold_backward(out: Node, g: Node, x: Node, threshold: float) -> Node:
    return g * compare("Greater", out, x, threshold).cast(g.dtype)


def silu(x: Node) -> Node:
    return x.then("com.microsoft.QuickGelu", alpha=1.0)


@LOWERINGS.of("silu_backward")
def silu_backward(out: Node, g: Node, x: Node) -> Node:
    """(x·σ)′ = σ·(1 + x − x·σ)"""
    return g * (x.then("Sigmoid") * (x - silu(x) + 1))


def _mish_terms(x: Node) -> tuple[Node, Node, Node]:
    """tanh(softplus(x)) = n / (n + 2), with e = exp(x) and n = e·(e + 2). It is 1 from x = 20."""
    e = elementwise("Min", x, 20).then("Exp")
    n = e * (e + 2)
    return e, n, n + 2


@LOWERINGS.of("mish")
def mish(out: Node, x: Node) -> Node:
    _, n, d = _mish_terms(x)
    return x * (n / d)


@LOWERINGS.of("mish_backward")
def mish_backward(out: Node, g: Node, x: Node) -> Node:
    e, n, d = _mish_terms(x)
    return g * (n / d + x * (n - e) * 4 / (d * d))


TANH_GELU = (math.sqrt(8 / math.pi), 0.044715)


def _gelu_gate(x: Node, approximate: str) -> Node:
    """Φ(x), or its approximation σ(k·(x + c·x³))."""
    if approximate == "tanh":
        k, c = TANH_GELU
        return (x * (x * x * (k * c) + k)).then("Sigmoid")
    return ((x * math.sqrt(0.5)).then("Erf") + 1) * 0.5


@LOWERINGS.of("gelu")
def gelu(out: Node, x: Node, approximate: str = "none") -> Node:
    return x * _gelu_gate(x, approximate)


@LOWERINGS.of("gelu_backward")
def gelu_backward(out: Node, g: Node, x: Node, approximate: str = "none") -> Node:
    gate = _gelu_gate(x, approximate)
    if approximate == "tanh":
        k, c = TANH_GELU
        return g * (gate + x * gate * (1 - gate) * (x * x * (3 * k * c) + k))
    s = x * math.sqrt(0.5)
    return g * (gate + s * (-0.5 * math.log(math.pi) - s * s).then("Exp"))
