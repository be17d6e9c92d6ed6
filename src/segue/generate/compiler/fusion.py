"""Put a graph in order, share repeated work, and merge neighbours into matrix products."""

from collections import Counter
from collections.abc import Callable, Mapping

from segue.core.errors import ConfigError
from segue.generate.compiler.nodes import Node, scalar_factor

Outputs = Mapping[str, Node]


def optimized(outputs: Outputs, known: dict[object, Node]) -> Outputs:
    """Graphs that are given the same `known` hold one copy of each constant between them."""
    outputs = _rewritten(outputs, lambda _, node: known.setdefault(_identity(node), node))
    uses = Counter(each for node in schedule(outputs) for each in node.inputs)
    uses.update(outputs.values())
    return _rewritten(outputs, lambda old, node: _fused(node, [uses[x] == 1 for x in old.inputs]))


def schedule(outputs: Outputs) -> list[Node]:
    """The nodes on which the outputs depend, in the order in which they were made."""
    seen, waiting = set(outputs.values()), list(outputs.values())
    while waiting:
        fresh = set(waiting.pop().inputs) - seen
        seen |= fresh
        waiting += fresh
    return sorted(seen, key=lambda node: node.serial)


def _rewritten(outputs: Outputs, rule: Callable[[Node, Node], Node]) -> Outputs:
    """Apply `rule(old, new)` to each node, where `new` has the rewritten inputs."""
    new: dict[Node, Node] = {}
    for old in schedule(outputs):
        if old.op == "Unsupported":
            raise ConfigError(old.attributes["reason"])
        inputs = tuple(new[each] for each in old.inputs)
        node = Node(old.op, inputs, old.shape, old.dtype, old.attributes) if inputs else old
        new[old] = rule(old, node)
    return {name: new[node] for name, node in outputs.items()}


def _identity(node: Node) -> object:
    """Nodes that are equal in this compute the same value."""
    if node.op == "Constant":
        return node.digest, node.shape
    return node.op, node.shape, node.dtype, *node.inputs, *node.attributes.items()


def _fused(node: Node, private: list[bool]) -> Node:
    """Let a Gemm or a norm that nothing else reads do the scaling or addition that follows it."""
    if node.op not in ("Add", "Mul"):
        return node
    for maker, other, alone in zip(node.inputs, node.inputs[::-1], private, strict=True):
        if not (alone and maker.shape == node.shape):
            continue
        if maker.op == "LayerNormalization" and (norm := _affine(maker, node.op, other)):
            return norm
        if maker.op != "Gemm":
            continue
        if node.op == "Add" and len(maker.inputs) == 2:
            attributes = maker.attributes | {"beta": 1.0}
            return Node("Gemm", (*maker.inputs, other), node.shape, node.dtype, attributes)
        if (scaled := scalar_factor(node))[0] is maker:
            gains = {key: maker.attributes.get(key, 1.0) * scaled[1] for key in ("alpha", "beta")}
            return Node("Gemm", maker.inputs, node.shape, node.dtype, maker.attributes | gains)
    return node


def _affine(norm: Node, op: str, row: Node) -> Node | None:
    x, scale, *bias = norm.inputs
    if bias or row.size != x.shape[-1] or row.shape[-1:] != x.shape[-1:]:
        return None
    if op == "Add":
        return x.then(norm.op, scale, row.reshape(-1), **norm.attributes)
    if scale.op == "Constant" and (scale.attributes["value"] == 1).all():
        return x.then(norm.op, row.reshape(-1), **norm.attributes)
    return None
