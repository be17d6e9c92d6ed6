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
NAMESAKES = (
    "Abs Acos Asin Atan Ceil Cos Cosh Erf Exp Floor Log Neg Reciprocal Relu Round Sigmoid Sign Sin "
    "Sinh Sqrt Tan Tanh"
)
DIRECT = {name.lower(): name for name in NAMESAKES.split()}
DIRECT.update(sgn="Sign", maximum="Max", minimum="Min", clamp_min="Max", clamp_max="Min")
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
    return elementwise(op, *(typed(x, bool) for x in operands)) if out.dtype == bool else None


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
    ne=lambda out, a, b: compare("Equal", out, a, b).apply("Not"),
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
    rsqrt=lambda out, x: direct("Sqrt", out, x).apply("Reciprocal"),
    log1p=lambda out, x: (x.cast(out.dtype) + 1).apply("Log"),
    log2=lambda out, x: direct("Log", out, x) * (1 / math.log(2)),
    log10=lambda out, x: direct("Log", out, x) * (1 / math.log(10)),
    exp2=lambda out, x: direct("Pow", out, 2, x),
    expm1=lambda out, x: direct("Exp", out, x) - 1,
    trunc=lambda out, x: x.apply("Sign") * x.apply("Abs").apply("Floor"),
    sigmoid_backward=lambda out, g, y: g * (y - y * y),
    tanh_backward=lambda out, g, y: g * (1 - y * y),
    silu=lambda out, x: silu(x),
)


@LOWERINGS.of("mul")
def multiply(out: Node, a: Any, b: Any) -> Node:
    if out.dtype.kind != "f":
        return direct("Mul", out, a, b)
    return typed(a, out.dtype) * (b.cast(out.dtype) if isinstance(b, Node) else b)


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
    angle = where(compare("Equal", out, y, 0), 0, (y / x).apply("Atan"), out.dtype)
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
    return x.apply("com.microsoft.QuickGelu", alpha=1.0)


@LOWERINGS.of("silu_backward")
def silu_backward(out: Node, g: Node, x: Node) -> Node:
    """(x·σ)′ = σ·(1 + x − x·σ)"""
    return g * (x.apply("Sigmoid") * (x - silu(x) + 1))


def _mish_gate(x: Node) -> Node:
    """tanh(softplus(x)) = 2 / (1 + (1 − σ)²) − 1. ONNX Runtime's Softplus is far slower."""
    rest = 1 - x.apply("Sigmoid")
    return elementwise("Div", 2, rest * rest + 1) - 1


@LOWERINGS.of("mish")
def mish(out: Node, x: Node) -> Node:
    return x * _mish_gate(x)


@LOWERINGS.of("mish_backward")
def mish_backward(out: Node, g: Node, x: Node) -> Node:
    """(x·t)′ = t + σ·(x − x·t²)"""
    gate = _mish_gate(x)
    return g * (gate + x.apply("Sigmoid") * (x - x * gate * gate))


TANH_GELU = (math.sqrt(8 / math.pi), 0.044715)


def _tanh_gate(x: Node) -> Node:
    """σ(k·(x + c·x³)), which approximates Φ(x)."""
    k, c = TANH_GELU
    return (x * (x * x * (k * c) + k)).apply("Sigmoid")


def _erf_terms(x: Node) -> tuple[Node, Node]:
    """s = x / √2, and 1 + erf(s) = 2·Φ(x)."""
    s = x * math.sqrt(0.5)
    return s, s.apply("Erf") + 1


@LOWERINGS.of("gelu")
def gelu(out: Node, x: Node, approximate: str = "none") -> Node:
    if not out.attributes["differentiated"]:
        return x.apply("Gelu", approximate=approximate)
    if approximate == "tanh":
        return x * _tanh_gate(x)
    return elementwise("Mul", *_erf_terms(x)) * math.sqrt(0.5)


@LOWERINGS.of("gelu_backward")
def gelu_backward(out: Node, g: Node, x: Node, approximate: str = "none") -> Node:
    if approximate == "tanh":
        (k, c), gate = TANH_GELU, _tanh_gate(x)
        return g * (gate + x * gate * (1 - gate) * (x * x * (3 * k * c) + k))
    s, doubled = _erf_terms(x)
    bell = (math.log(2 / math.sqrt(math.pi)) - elementwise("Mul", s, s)).apply("Exp")
    return g * (doubled + elementwise("Mul", s, bell)) * 0.5
