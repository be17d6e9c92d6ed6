"""Compute once whatever does not depend on a function's inputs, so that a CUDA graph omits it."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from segue.generate.dispatch import SHAPE_ONLY, DispatchMode, tensors_in, written_by


class Hoisting(DispatchMode):
    """Remembers the result of each operator that reads only constants.

    That covers all that depends only on τ, and the casts of the weights under autocast. The first
    pass finds the constants that are later written to, so only later passes give right results.
    """

    def __init__(self) -> None:
        super().__init__()
        self.varying: WeakSet[Any] = WeakSet()
        self.waits_at: str | None = None
        """An operator at which the host must wait for a result, which no graph can hold."""
        # The arguments are kept as well, so that no other tensor can take their addresses.
        self.known: dict[object, tuple[Any, Any]] = {}
        self.origins: dict[Any, object] = {}
        self.overwritten: set[object] = set()

    def watch(self, inputs: Iterable[Tensor]) -> None:
        """Start on a function of `inputs`. Functions of one model share their constants."""
        self.varying.update(tensor.untyped_storage() for tensor in inputs)
        self.waits_at = None

    def __enter__(self) -> "Hoisting":
        # Otherwise `torch.tensor(..., device="cuda")` copies to the device unseen.
        self._lifted = torch._C._only_lift_cpu_tensors()
        torch._C._set_only_lift_cpu_tensors(True)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        torch._C._set_only_lift_cpu_tensors(self._lifted)
        super().__exit__(*error)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        for tensor in written_by(func, args, kwargs):
            self.varying.add(storage := tensor.untyped_storage())
            if storage in self.origins:
                self.overwritten.add(self.origins[storage])
        read = [*args, *kwargs.items()]
        if (name := func.overloadpacket.__name__) in SHAPE_ONLY:
            read[0] = args[0].shape, args[0].stride(), args[0].dtype, args[0].device
        fixed = not any(tensor.untyped_storage() in self.varying for tensor in tensors_in(read))
        # An empty tensor may be filled by a kernel that PyTorch does not see, such as Triton's.
        fixed &= "empty" not in name and torch.Tag.nondeterministic_seeded not in func.tags
        key = (func, _key(read)) if fixed else None
        if not fixed or key in self.overwritten:
            result = func(*args, **kwargs)
            if _waits(func, args, result):
                self.waits_at = str(func)
            self.varying.update(tensor.untyped_storage() for tensor in tensors_in([result]))
            return result
        if key not in self.known:
            self.known[key] = func(*args, **kwargs), read
            for tensor in tensors_in([self.known[key][0]]):
                self.origins.setdefault(tensor.untyped_storage(), key)
        return _aliases(self.known[key][0])


def _waits(func: Any, args: Any, result: Any) -> bool:
    name = func.overloadpacket.__name__
    if name == "_to_copy":
        return result.is_cpu != args[0].is_cpu
    if name in ("index", "index_put", "index_put_", "_index_put_impl_"):
        indices = list(tensors_in(args[1]))
        return any(each.dtype == torch.bool or each.device != args[0].device for each in indices)
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*func.tags})


def _key(value: Any) -> object:
    if isinstance(value, tuple | list):
        return tuple(map(_key, value))
    if not isinstance(value, Tensor):
        return type(value), value
    # `torch.tensor(...)` makes a new literal on the host at every call.
    literal = value.is_cpu and value.numel() <= 4096
    place = repr(value.tolist()) if literal else value.data_ptr()
    return place, value.shape, value.stride(), value.dtype


def _aliases(result: Any) -> Any:
    """Autograd marks what an operator gives, so each call gets tensors of its own."""
    if isinstance(result, tuple | list):
        return type(result)([_aliases(each) for each in result])
    return result.detach() if isinstance(result, Tensor) else result
