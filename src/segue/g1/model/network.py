"""The joint state-action denoiser."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from segue.g1 import robot
from segue.g1.levels import NOISE
from segue.g1.model.layers import Layer, pick
from segue.g1.model.units import Units
from segue.g1.settings import LEVEL_WIDTH, Architecture
from segue.g1.vocabulary import Vocabulary
from segue.generate.ddim import cosine_schedule

Streams = Mapping[str, Tensor]
"""A `(B, slots, …)` tensor for "state" and one for "action"."""


def amplitudes() -> Tensor:
    """`(NOISE + 1, 2)`: the a and b of x = a·x₀ + b·ε at each level."""
    signal = F.pad(cosine_schedule(NOISE), (1, 0), value=1.0)
    return torch.stack([signal, 1 - signal], -1).sqrt().float()


@dataclass(frozen=True)
class Context:
    """The observations and the text, as every denoising step of a tick reads them."""

    recalled: Sequence[Sequence[Tensor]]
    shortcut: Tensor | None

    def select(self, rows: Tensor) -> "Context":
        recalled = [[part.index_select(0, rows) for part in layer] for layer in self.recalled]
        shortcut = None if self.shortcut is None else self.shortcut.index_select(0, rows)
        return Context(recalled, shortcut)


class Stream(nn.Module):
    """The way into and out of the transformer for one kind of slot.

    A noisy slot is scaled by a / √(a²·s² + b²), where s is the spread of its clean columns. It then
    has at most unit size, and vanishes as it becomes pure noise.
    """

    spread: Tensor
    input_scale: Tensor
    sinusoids: Tensor

    def __init__(self, architecture: Architecture, slots: int, spread: Tensor) -> None:
        super().__init__()
        self.ticks, width = architecture.ticks_per_token, architecture.width
        self.entry = nn.Linear(self.ticks * len(spread), width - LEVEL_WIDTH)
        self.head = nn.Linear(width, self.ticks * len(spread))
        self.positions = nn.Embedding(slots // self.ticks, width)
        nn.init.normal_(self.positions.weight, std=0.3)
        a, b = amplitudes().T[..., None]
        rates = math.pi / 2 * torch.logspace(0, -1, LEVEL_WIDTH // self.ticks // 2, base=NOISE)
        angles = torch.arange(NOISE + 1)[:, None] * rates
        self.register_buffer("spread", spread)
        self.register_buffer("input_scale", a / torch.hypot(a * spread, b))
        self.register_buffer("sinusoids", torch.cat([angles.sin(), angles.cos()], -1), False)

    def embed(self, noisy: Tensor, levels: Tensor) -> Tensor:
        """`(B, tokens, width)`, from the first slots and their `(B or 1, slots)` levels."""
        count = noisy.shape[1] // self.ticks
        content = self.entry((noisy * self.input_scale[levels]).reshape(len(noisy), count, -1))
        level = self.sinusoids[levels].reshape(len(levels), count, LEVEL_WIDTH)
        joined = torch.cat([content, level.expand(len(noisy), -1, -1)], -1)
        return joined + self.positions.weight[:count]

    def read(self, tokens: Tensor) -> Tensor:
        spread = self.spread.repeat(self.ticks)
        with torch.autocast(
            tokens.device.type, enabled=False
        ):  # bfloat16 is too coarse for a target
            slots = F.linear(tokens, self.head.weight * spread[:, None], self.head.bias * spread)
        return slots.reshape(len(tokens), -1, len(self.spread))


class PredActor(nn.Module):
    """Predicts clean states and actions from noisy ones, the last observations and a behaviour.

    State tokens see all state tokens and no action. Action tokens see both kinds causally. Tokens
    are numbered states first; the mask and the learned positions are what interleave them.
    """

    mask: Tensor

    def __init__(self, architecture: Architecture, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.architecture, self.vocabulary = size, _ = architecture, vocabulary
        self.units = Units(size)
        self.codes = nn.Embedding(vocabulary.size, size.text_size)
        self.memory_entry = nn.Linear(size.observation_size + size.text_size, size.width)
        self.memory_positions = nn.Embedding(size.history, size.width)
        nn.init.normal_(self.memory_positions.weight, std=0.3)
        self.memory_mlp: nn.Module = nn.Identity()
        if hidden := size.memory_mlp:
            self.memory_mlp = nn.Sequential(
                nn.Linear(size.width, hidden), nn.Mish(), nn.Linear(hidden, size.width)
            )
        self.memory_norm, self.final_norm = nn.LayerNorm(size.width), nn.LayerNorm(size.width)
        if hidden := size.shortcut:
            inputs = size.history * size.observation_size + size.text_size
            self.shortcut_up = nn.Linear(inputs, hidden)
            self.shortcut_down = nn.Linear(hidden, size.width)
        self.layers: Sequence[Layer] = nn.ModuleList(  # type: ignore[assignment]
            Layer(size.width, size.heads, size.feed_forward) for _ in range(size.layers)
        )
        kinds = {
            "state": (size.state_slots, self.units.projection.norm(dim=0)),
            "action": (size.action_slots, torch.ones(robot.DOF)),
        }
        self.streams: Mapping[str, Stream] = nn.ModuleDict(  # type: ignore[assignment]
            {name: Stream(size, *kind) for name, kind in kinds.items() if kind[0]}
        )
        states = size.state_slots // size.ticks_per_token
        time = np.r_[:states, : size.action_slots // size.ticks_per_token]
        is_state = np.arange(len(time)) < states
        self.sees = np.where(is_state[:, None], is_state, time <= time[:, None])
        self._first_token = {"state": 0, "action": states}
        self.register_buffer("mask", torch.tensor(np.where(self.sees, 0, -1e4)).float(), False)

    def forward(self, noisy: Streams, levels: Streams, history: Tensor, mixture: Tensor) -> Streams:
        """One whole pass."""
        wanted = {name: range(each.shape[1]) for name, each in noisy.items()}
        return self.finish(self.begin(noisy, levels, wanted), self.encode(history, mixture), wanted)

    def encode(self, history: Tensor, mixture: Tensor, fold: bool = False) -> Context:
        """From `(B, history, observation)` robot units and a `(B, codes)` mixture."""
        seen = self.units.observation(history)
        memory = self._with_text(self.memory_entry, seen, mixture) + self.memory_positions.weight
        memory = self.memory_norm(self.memory_mlp(memory))
        shortcut = None
        if self.architecture.shortcut:
            hidden = self._with_text(self.shortcut_up, seen.flatten(1)[:, None], mixture)
            shortcut = self.shortcut_down(F.gelu(hidden))
        return Context([layer.recall(memory, fold) for layer in self.layers], shortcut)

    def begin(self, noisy: Streams, levels: Streams, wanted: Mapping[str, range]) -> Tensor:
        """The part of a pass that needs no observation: up to the first self-attention.

        Only the work that reaches the slots `wanted` is done, here and in `finish`.
        """
        parts = [self.streams[name].embed(each, levels[name]) for name, each in noisy.items()]
        tokens, (held, asking, *_) = torch.cat(parts, 1), self._live(wanted)
        return self._mix(self.layers[0], pick(tokens, range(tokens.shape[1]), held), held, asking)

    def finish(self, tokens: Tensor, context: Context, wanted: Mapping[str, range]) -> Streams:
        """The clean prediction of the slots `wanted`, from the result of `begin`."""
        live = self._live(wanted)
        if context.shortcut is not None:
            tokens = tokens + context.shortcut
        for depth, (layer, recalled) in enumerate(zip(self.layers, context.recalled, strict=True)):
            if depth:
                tokens = self._mix(layer, tokens, live[depth], live[depth + 1])
            tokens = layer.think(tokens, recalled)
        tokens, clean = self.final_norm(tokens).float(), {}
        for name, slots in wanted.items():
            whole = self.streams[name].read(pick(tokens, live[-1], self._tokens(name, slots)))
            first = slots.start % self.architecture.ticks_per_token
            clean[name] = whole[:, first : first + len(slots)]
        return clean

    def _with_text(self, entry: nn.Linear, seen: Tensor, mixture: Tensor) -> Tensor:
        """entry([seen, mixture·codes]), with the codes' product kept apart so that it folds."""
        own, text = entry.weight.split([seen.shape[-1], self.architecture.text_size], 1)
        return F.linear(seen, own, entry.bias) + (mixture @ (self.codes.weight @ text.T))[:, None]

    def _mix(self, layer: Layer, tokens: Tensor, held: list[int], asking: list[int]) -> Tensor:
        whole = len(asking) == len(self.mask)  # as in training, where indexing would stall a GPU
        return layer.mix(tokens, held, asking, self.mask if whole else self.mask[asking][:, held])

    def _tokens(self, name: str, slots: range) -> range:
        first, ticks = self._first_token[name], self.architecture.ticks_per_token
        return range(first + slots.start // ticks, first + slots[-1] // ticks + 1)

    def _live(self, wanted: Mapping[str, range]) -> list[list[int]]:
        """The tokens that must enter each layer, and last those that must leave the last."""
        live = [[token for name, slots in wanted.items() for token in self._tokens(name, slots)]]
        for _ in self.layers:
            live.insert(0, np.flatnonzero(self.sees[live[0]].any(0)).tolist())
        return live
