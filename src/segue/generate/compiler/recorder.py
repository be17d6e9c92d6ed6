"""Run a function once, and turn each ATen operator that touches an input into nodes."""

import warnings
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from segue.core.errors import ConfigError
from segue.generate.compiler import convolution, indexing, layers, pointwise
from segue.generate.compiler.memory import Memory, dtype_of, inverse, layout
from segue.generate.compiler.nodes import SHORT_ROW, Node, unsupported
from segue.generate.dispatch import SHAPE_ONLY, DispatchMode, tensors_in, written_by

LOWERINGS = convolution.LOWERINGS | indexing.LOWERINGS | layers.LOWERINGS | pointwise.LOWERINGS
IGNORED = SHAPE_ONLY | {"zero", "is_same_size", "_assert_async", "_assert_tensor_metadata"}
STATIC_ADVICE = "A graph has no branches and fixed shapes: use torch.where in its place."


def record(
    function: Callable[[dict[str, Tensor]], Mapping[str, Tensor]],
    inputs: Mapping[str, Tensor],
    stored: Mapping[str, Tensor],
    memory: Memory,
) -> dict[str, Node]:
    """The nodes of the function's results."""
    memory.begin()
    copies = {
        name: tensor.detach().clone(memory_format=torch.contiguous_format)
        for name, tensor in inputs.items()
    }
    for op, tensors in (("Input", copies), ("Stored", stored)):
        for name, tensor in tensors.items():
            node = Node(op, (), tuple(tensor.shape), dtype_of(tensor), {"name": name})
            memory.write(tensor.detach(), node)
    # Without oneDNN, recurrent layers run as plain operators.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "TF32")
        with torch.backends.mkldnn.flags(enabled=False), _NoEscape(memory), _Recorder(memory):
            results = function(copies)
    return {name: memory.read(tensor.detach()) for name, tensor in results.items()}


class _NoEscape(TorchFunctionMode):
    """Refuse the ways out of torch that bypass ATen. Any such mode also turns fused layers off."""

    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.memory = memory

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.one_hot:
            classes = next(iter([*args[1:], *(kwargs or {}).values()]), -1)
            if classes > 0:  # PyTorch's own reads the indices to check their range
                return (args[0][..., None] == torch.arange(classes)).long()
        if func is torch._nested_tensor_from_mask_left_aligned:
            return False  # nn.TransformerEncoder asks, to choose a fused path
        leaves = func in (Tensor.numpy, Tensor.tolist, Tensor.__array__)
        if leaves and self.memory.is_traced(args[0]):
            raise ConfigError(
                f"Cannot export Tensor.{func.__name__}() of a value that depends on the input. "
                "Keep the computation in PyTorch."
            )
        return func(*args, **(kwargs or {}))


class _Recorder(DispatchMode):
    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.memory = memory
        self.decomposing: list[Any] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if _is_composite(func):
            with self:
                return func.decompose(*args, **kwargs)
        if func.is_view or torch.Tag.inplace_view in func.tags or name in IGNORED:
            return func(*args, **kwargs)
        if torch.Tag.nondeterministic_seeded in func.tags and name not in LOWERINGS:
            raise ConfigError(
                f"Cannot export the operator {func}: it is random, and a policy's only randomness "
                "is the request's seed. Dropout must follow the module's `training` flag."
            )
        traced = [each for each in tensors_in((*args, *kwargs.values())) if self._traces(each)]
        if func._schema.is_mutable:
            return self._mutate(func, args, kwargs, bool(traced))
        result = func(*args, **kwargs)
        if not traced:
            return result
        results = list(result) if isinstance(result, tuple | list) else [result]
        if not all(each is None or isinstance(each, Tensor) for each in results):
            raise ConfigError(
                f"Cannot export the operator {func}: the model turns a value that depends on the "
                f"input into a Python number, as `if` and `.item()` do. {STATIC_ADVICE}"
            )
        made = list(tensors_in(results))
        empty = torch.Tag.dynamic_output_shape not in func.tags and not any(map(Tensor.numel, made))
        if empty or any(map(self._traces, made)):
            return result  # nothing, or a view although its schema does not say so
        nodes = self._lower(func, args, kwargs, results[0])
        for index, tensor in enumerate(results):
            if tensor is not None:
                node = nodes[index] if index < len(nodes) else None
                self.memory.write(tensor, node or self._missing(func, tensor))
        return result

    def _traces(self, tensor: Tensor) -> bool:
        return self.memory.is_traced(tensor)

    def _missing(self, func: Any, tensor: Tensor) -> Node:
        outermost = self.decomposing[0] if self.decomposing else func
        advice = "Write that part of the model with other operators."
        if torch.Tag.dynamic_output_shape in outermost.tags:
            advice = STATIC_ADVICE
        reason = f"Cannot export the operator {outermost}. {advice}"
        return unsupported(reason, tuple(tensor.shape), dtype_of(tensor))

    def _mutate(self, func: Any, args: Any, kwargs: Any, traced: bool) -> Any:
        """Record `op_` or `op(out=…)` as `op`, followed by a write."""
        targets = written_by(func, args, kwargs)
        if not traced:
            for tensor in targets:
                self.memory.forget(tensor)
            return func(*args, **kwargs)
        name = func.overloadpacket.__name__
        pure = getattr(torch.ops.aten, name.removesuffix("_"), None)
        if pure is None or len(targets) != 1 or not (name.endswith("_") or "out" in kwargs):
            raise ConfigError(f"Cannot export the operator {func}, which works in place.")
        with self:
            value = pure(*args, **{key: each for key, each in kwargs.items() if key != "out"})
        result = func(*args, **kwargs)
        self.memory.write(targets[0], self.memory.read(value))
        return result

    def _lower(self, func: Any, args: Any, kwargs: Any, result: Tensor | None) -> list[Node | None]:
        name = func.overloadpacket.__name__
        if func.namespace == "aten" and name in LOWERINGS and result is not None:
            order = _memory_order(result) if name in pointwise.LOWERINGS else None
            nodes, options = self._read(args, order), self._read(kwargs, order)
            wanted = result if order is None else result.permute(order)
            facts = {"differentiated": any(each.requires_grad for each in tensors_in(args))}
            like = Node("Result", (), tuple(wanted.shape), dtype_of(wanted), facts)
            lowered = LOWERINGS[name](like, *nodes, **options)
            if lowered is not None:
                if order is not None:
                    lowered = lowered.expand(*like.shape).transpose(*inverse(order))
                return list(lowered) if isinstance(lowered, tuple) else [lowered]
        if name in convolution.RESAMPLERS and (node := self._resampled(func, args, kwargs)):
            return [node]
        return self._decompose(func, args, kwargs)

    def _resampled(self, func: Any, args: Any, kwargs: Any) -> Node | None:
        axes = convolution.RESAMPLERS[func.overloadpacket.__name__]
        x = self.memory.read(args[0])
        return convolution.resample(x, axes, lambda probe: func(probe, *args[1:], **kwargs))

    def _decompose(self, func: Any, args: Any, kwargs: Any) -> list[Node | None]:
        """Fall back on PyTorch's own definition of the operator in simpler ones."""
        simpler = decomposition_table.get(func) or getattr(func, "impl_aten", func.decompose)
        if func in self.decomposing or torch.Tag.dynamic_output_shape in func.tags:
            return []
        self.decomposing.append(func)
        try:
            with self:
                result = simpler(*args, **kwargs)
        finally:
            self.decomposing.pop()
        results = result if isinstance(result, tuple | list) else [result]
        return [self.memory.read(each) if isinstance(each, Tensor) else None for each in results]

    def _read(self, value: Any, order: list[int] | None) -> Any:
        if isinstance(value, dict):
            return {key: self._read(each, order) for key, each in value.items()}
        if isinstance(value, tuple | list):
            return [self._read(each, order) for each in value]
        if not isinstance(value, Tensor):
            return value
        if order is not None and value.ndim:
            value = value[(None,) * (len(order) - value.ndim)].permute(order)
        return self.memory.read(value)


@cache
def _is_composite(func: Any) -> bool:
    """Such as `reshape`, which its schema calls a view although it may copy."""
    defines = partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    return func.namespace == "aten" and defines("CompositeImplicitAutograd") and not defines("CPU")


def _memory_order(result: Tensor) -> list[int] | None:
    """Elementwise work in this order of axes lets a transpose before it and one after cancel."""
    order = layout(result)
    return None if result.is_contiguous() or result.shape[order[-1]] < SHORT_ROW else order
