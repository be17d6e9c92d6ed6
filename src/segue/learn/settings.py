"""How a model is trained. This imports no torch, so a command can list these as its options."""

from dataclasses import dataclass
from typing import Literal

from segue.core.checks import check_int, check_positive
from segue.core.errors import ConfigError


@dataclass(frozen=True)
class Training:
    """The optimiser and its schedule: a linear warm-up, a flat part, and a line down to zero."""

    steps: int = 10_000
    """Optimiser steps."""
    lr: float = 2e-3
    """The peak learning rate."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """Muon trains the large matrices, and leaves all else to AdamW."""
    weight_decay: float = 0.02
    """Decay of the matrices. Biases and norms have none."""
    warmup: int = 100
    """Steps over which the rate rises."""
    flat: float = 0.3
    """The share of the run after which the rate falls."""
    clip: float = 1.0
    """The largest gradient norm."""
    seed: int = 0
    """Seeds every batch and all noise."""
    device: str = "cpu"
    """A torch device, such as cuda."""
    bf16: bool = True
    """Compute in bfloat16 where the hardware has it."""

    def __post_init__(self) -> None:
        check_int("steps", self.steps)
        check_int("warmup", self.warmup, 0)
        check_int("seed", self.seed, 0, 2**63 - 1)
        check_positive("lr", self.lr)
        check_positive("clip", self.clip)
        check_positive("weight_decay", self.weight_decay, or_zero=True)
        if not 0 <= self.flat < 1:
            raise ConfigError(f"flat must be at least 0 and below 1, not {self.flat}.")
        if self.optimizer not in ("muon", "adamw"):
            raise ConfigError(f"optimizer must be 'muon' or 'adamw', not {self.optimizer!r}.")

    def rate(self, step: int) -> float:
        """The learning rate of `step`, counted from 0."""
        rising = (step + 1) / max(self.warmup, 1)
        falling = (1 - step / self.steps) / (1 - self.flat)
        return self.lr * min(rising, 1.0, falling)


@dataclass(frozen=True)
class Cloning:
    """The policy that is fitted to demonstrations, and how it is shown them."""

    model: Literal["mlp", "mixer", "transformer", "unet"] = "mlp"
    """The network. The RTC paper's is: --model mixer --width 256 --depth 4"""
    width: int = 128
    """Channels."""
    depth: int = 3
    """Blocks, or a U-Net's levels."""
    sampler: Literal["flow", "diffusion"] = "flow"
    """Flow matching, or diffusion sampled by DDIM."""
    passes: int | None = None
    """Network passes for one chunk: by default 10, or those of the policy that is fine-tuned. With
    few, RTC more often fails to keep a chunk on its route."""
    horizon: int = 32
    """Actions in a chunk."""
    history: int = 1
    """Ticks of observation that the policy sees."""
    relative_to: str | None = None
    """The observation from which position actions are measured."""
    max_delay: int | None = None
    """Training-time RTC: learn to continue up to this many committed actions, with no guidance."""
    batch: int = 256
    """Windows in each step."""
    jitter: float = 0.0
    """Noise on the observations, as a share of their spread. It helps with few demonstrations."""
    held_out: float = 0.05
    """The share of episodes that is kept for validation."""

    def __post_init__(self) -> None:
        check_int("batch", self.batch)
        for name in ("passes", "max_delay"):
            if (value := getattr(self, name)) is not None:
                check_int(name, value)
        check_positive("jitter", self.jitter, or_zero=True)
        if not 0 <= self.held_out < 1:
            raise ConfigError(f"held_out must be at least 0 and below 1, not {self.held_out}.")
        if self.sampler not in ("flow", "diffusion"):
            raise ConfigError(f"sampler must be 'flow' or 'diffusion', not {self.sampler!r}.")
