"""A training run's whole state in one safetensors file: weights, optimisers, step and recipe."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from segue.core.errors import ConfigError, FormatError, needs_extra
from segue.core.files import staged_file

with needs_extra("train"):
    import torch
    from safetensors import SafetensorError, safe_open
    from safetensors.torch import save_file

VERSION = 1


class _Header(msgspec.Struct):
    version: int
    step: int = 0
    recipe: dict[str, Any] = {}
    crc32: int = 0


@dataclass(frozen=True)
class Checkpoint:
    """`step` optimiser steps into the run that `recipe` describes."""

    step: int
    recipe: dict[str, Any]
    tensors: dict[str, torch.Tensor]

    @classmethod
    def capture(
        cls,
        step: int,
        recipe: dict[str, Any],
        model: torch.nn.Module,
        optimisers: Sequence[torch.optim.Optimizer],
    ) -> "Checkpoint":
        tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
        for number, optimiser in enumerate(optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{number}/{index}/{key}": state[key] for key in state}
        # Copies, since safetensors refuses tied weights.
        copies = {name: value.to("cpu", copy=True).contiguous() for name, value in tensors.items()}
        return cls(step, recipe, copies)

    @classmethod
    def read(cls, path: str | Path) -> "Checkpoint":
        if not Path(path).is_file():
            raise ConfigError(f"There is no checkpoint file {path}.")
        try:
            with safe_open(path, "pt") as file:
                text = (file.metadata() or {}).get("checkpoint", "")
                header = msgspec.json.decode(text, type=_Header)
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, msgspec.DecodeError) as error:
            raise FormatError(f"{path} is damaged, or is not a checkpoint: {error}.") from error
        if header.version != VERSION:
            raise FormatError(
                f"{path} has checkpoint format {header.version}, and this release reads "
                f"{VERSION}. Upgrade Segue."
            )
        checkpoint = cls(header.step, header.recipe, tensors)
        if checkpoint._checksum() != header.crc32:
            raise FormatError(f"{path} is damaged: its checksum is wrong.")
        return checkpoint

    def write(self, path: str | Path) -> None:
        header = _Header(VERSION, self.step, self.recipe, self._checksum())
        with staged_file(path) as scratch:
            save_file(self.tensors, scratch, {"checkpoint": msgspec.json.encode(header).decode()})

    def restore(
        self, model: torch.nn.Module, optimisers: Sequence[torch.optim.Optimizer] = ()
    ) -> None:
        """Load the weights into `model` and, to go on training, the optimisers' state."""
        try:
            model.load_state_dict(self._under("model/"))
        except RuntimeError as error:
            raise ConfigError(f"The checkpoint is of another model. {error}") from error
        for number, optimiser in enumerate(optimisers):
            state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
            for name, value in self._under(f"optimiser{number}/").items():
                index, key = name.split("/")
                state[int(index)][key] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})

    def _under(self, prefix: str) -> Mapping[str, torch.Tensor]:
        items = self.tensors.items()
        return {name.removeprefix(prefix): one for name, one in items if name.startswith(prefix)}

    def _checksum(self) -> int:
        crc = zlib.crc32(msgspec.json.encode([self.step, self.recipe, sorted(self.tensors)]))
        for _, tensor in sorted(self.tensors.items()):
            crc = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, crc)
        return crc
