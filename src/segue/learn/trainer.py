"""The one training loop, for any model and any loss."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from segue.core.errors import ConfigError, needs_extra
from segue.learn.progress import progress_bar
from segue.learn.settings import Training
from segue.learn.shards import difference

with needs_extra("train"):
    import torch

    from segue.generate import cuda
    from segue.learn.checkpoint import Checkpoint
    from segue.learn.muon import Muon
    from segue.learn.replicas import Replicas

READ_EVERY = 25
"""Reading a loss makes the host wait for the GPU, so they are read this many at a time."""

Loss = Callable[[np.random.Generator], torch.Tensor]
"""Draws a batch with the generator, runs the model on it, and gives a scalar."""


def train(
    model: torch.nn.Module,
    loss: Loss,
    settings: Training,
    checkpoint: str | Path,
    *,
    recipe: Mapping[str, Any] | None = None,
    adamw_only: Sequence[str] = (),
    save_every_s: float = 20.0,
) -> list[float]:
    """Train `model` in place, on `settings.device`, going on from `checkpoint` if it exists.

    The generator given to `loss`, and torch's own, are seeded from the seed and the step number
    alone. A run that is killed and started again therefore ends on the very same weights.

    Under `torchrun` or `accelerate launch`, each process draws its own batch and all step by the
    mean gradient. The first process writes the checkpoint.

    Args:
        model: It ends in eval mode. Seed its construction yourself.
        loss: Called once a step, under autocast. It moves its own batch to the device.
        settings: The optimiser and its schedule.
        checkpoint: A file, written every `save_every_s` and at the end.
        recipe: JSON data on all else that defines the run, such as the model's size and the
            data's fingerprint. It is saved, and a checkpoint with another recipe is refused.
        adamw_only: Parts of the names of matrices that Muon should leave alone.

    Returns:
        The loss of each step that this call took.
    """
    device = find_device(settings.device)
    bf16 = settings.bf16 and has_bf16(device)
    optimisers = _optimisers(model.to(device), settings, adamw_only, bf16)
    schedule = {k: v for k, v in vars(settings).items() if k not in ("device", "bf16")}
    if (replicas := Replicas.launched()).count > 1:
        schedule["processes"] = replicas.count
    run = msgspec.json.decode(msgspec.json.encode({**(recipe or {}), "training": schedule}))
    start = _resume(checkpoint, run, model, optimisers)
    replicas.join(model, start, device)
    losses: list[float] = []
    unread: list[torch.Tensor] = []
    saved_at = -math.inf  # the first step saves, so a path that cannot be written fails at once
    model.train()
    with (
        progress_bar("Training", settings.steps, start, shown=replicas.leads) as advance,
        torch.random.fork_rng([device] if device.type == "cuda" else []),
    ):
        for step in range(start, settings.steps):
            generator = np.random.default_rng([settings.seed, step, replicas.rank])
            torch.manual_seed(int(generator.integers(2**63)))
            with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
                value = loss(generator)
            model.zero_grad()
            value.backward()
            mean = replicas.average(model, value.detach().float())
            norm = _descend(model, optimisers, settings.rate(step), settings.clip)
            unread.append(torch.stack([mean, norm]))
            saving = step + 1 == settings.steps or time.monotonic() - saved_at >= save_every_s
            if saving or len(unread) == READ_EVERY:
                losses += _read(unread, step + 1 - len(unread), settings)
                advance(len(unread), f"loss {np.mean(losses[-100:]):.4f}")
                unread.clear()
            if saving:
                if replicas.leads:
                    Checkpoint.capture(step + 1, run, model, optimisers).write(checkpoint)
                saved_at = time.monotonic()
    replicas.wait()
    model.eval()
    return losses


def find_device(name: str) -> torch.device:
    """The device that this process trains on."""
    return cuda.find_device(Replicas.launched().device(name))


def has_bf16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _optimisers(
    model: torch.nn.Module, settings: Training, adamw_only: Sequence[str], bf16: bool
) -> list[torch.optim.Optimizer]:
    tables = {one.weight for one in model.modules() if isinstance(one, torch.nn.Embedding)}
    large: list[torch.Tensor] = []
    decayed: list[torch.Tensor] = []
    plain: list[torch.Tensor] = []
    for name, parameter in model.named_parameters():
        suits_muon = (
            settings.optimizer == "muon"
            and parameter.ndim == 2
            and min(parameter.shape) >= 32
            and parameter not in tables
            and not any(part in name for part in adamw_only)
        )
        (large if suits_muon else decayed if parameter.ndim > 1 else plain).append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": decayed, "weight_decay": settings.weight_decay},
        {"params": plain},
    ]
    adamw = torch.optim.AdamW(groups, settings.lr, (0.9, 0.98), weight_decay=0.0, fused=True)
    dtype = torch.bfloat16 if bf16 else torch.float32
    return [adamw, Muon(large, settings.lr, settings.weight_decay, dtype)] if large else [adamw]


def _resume(
    path: str | Path,
    recipe: Mapping[str, Any],
    model: torch.nn.Module,
    optimisers: Sequence[torch.optim.Optimizer],
) -> int:
    if not Path(path).exists():
        return 0
    earlier = Checkpoint.read(path)
    if change := difference(earlier.recipe, recipe):
        raise ConfigError(
            f"{path} is from a run with {change}. Repeat its settings to resume it, or choose "
            "another output."
        )
    earlier.restore(model, optimisers)
    return earlier.step


def _descend(
    model: torch.nn.Module,
    optimisers: Sequence[torch.optim.Optimizer],
    rate: float,
    clip: float,
) -> torch.Tensor:
    """Take one step, and give the gradient's norm."""
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), clip, foreach=True)
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = rate
        optimiser.step()
    return norm


def _read(results: list[torch.Tensor], first_step: int, settings: Training) -> list[float]:
    pairs = torch.stack(results).tolist()
    for step, (loss, norm) in enumerate(pairs, first_step):
        if not math.isfinite(loss + norm):
            raise ConfigError(
                f"Training diverged at step {step}: the loss is {loss:g} and the gradient's norm "
                f"{norm:g}. Try a learning rate below {settings.lr:g}."
            )
    return [loss for loss, _ in pairs]
