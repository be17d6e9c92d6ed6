"""The policy's size and how it is sampled. This imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segue.core.checks import check_flags, check_int, check_positive
from segue.core.errors import ConfigError
from segue.g1 import motion, robot
from segue.g1.levels import NOISE, Schedule

LEVEL_WIDTH = 64
"""The part of a token that holds its noise levels."""

Levels = Sequence[Sequence[int]] | None


@dataclass(frozen=True)
class Architecture:
    """The network. The defaults are the shipped policy's."""

    width: int = 128
    """Numbers per token."""
    layers: int = 2
    """Decoder layers."""
    heads: int = 4
    """Attention heads."""
    feed_forward: int = 512
    """The hidden width of each layer's MLP."""
    history: int = 4
    """Observed ticks."""
    state_slots: int = 16
    """Ticks of predicted motion. With 0 there is no state stream, and so no steering."""
    action_slots: int = 12
    """Ticks of predicted actions."""
    past: int = 0
    """Slots before the executed one."""
    ticks_per_token: int = 4
    """Consecutive slots that share a token. Each keeps its own noise level."""
    text_size: int = 64
    """The width of a behaviour's embedding."""
    memory_mlp: int = 0
    """The hidden width of the Mish MLP on each memory token, or 0."""
    shortcut: int = 384
    """The hidden width of an MLP from the whole history to every token, or 0."""
    whole_body: bool = False
    """Predict all 192 columns and project them by [W·A | I], rather than 24 and by W."""
    emphasis: float = 4.0
    """W, on the columns that steering edits."""
    base_velocity: bool = False
    """Also observe the base's linear velocity, which a real G1 does not measure."""

    def __post_init__(self) -> None:
        for name in ("layers", "heads", "feed_forward", "history", "ticks_per_token", "text_size"):
            check_int(name, getattr(self, name))
        for name in ("state_slots", "past", "memory_mlp", "shortcut"):
            check_int(name, getattr(self, name), 0)
        check_int("width", self.width, LEVEL_WIDTH + 1)
        check_int("action_slots", self.action_slots, self.past + 2)
        check_positive("emphasis", self.emphasis)
        wholes = (self.state_slots, self.action_slots, LEVEL_WIDTH // 2)
        if self.width % self.heads or any(whole % self.ticks_per_token for whole in wholes):
            raise ConfigError(
                f"heads ({self.heads}) must divide width ({self.width}), and ticks_per_token "
                f"({self.ticks_per_token}) must divide each of {wholes}."
            )

    @property
    def columns(self) -> tuple[int, ...]:
        """The columns of `motion` that are predicted."""
        return tuple(range(motion.SIZE)) if self.whole_body else motion.KEY_COLUMNS

    @property
    def state_size(self) -> int:
        """The width of one slot of the state stream, after the emphasis projection."""
        return len(self.columns) * (1 + self.whole_body)

    @property
    def observation_size(self) -> int:
        return robot.OBS_DIM + 3 * self.base_velocity


PRESETS = {
    "shipped": Architecture(),
    "large": Architecture(width=192, layers=3, feed_forward=640, shortcut=512),
    "paper": Architecture(
        width=256,
        layers=2,
        feed_forward=1024,
        state_slots=20,
        action_slots=20,
        past=3,
        ticks_per_token=1,
        text_size=512,
        memory_mlp=1024,
        shortcut=0,
        whole_body=True,
        base_velocity=True,
    ),
}

ROLLING_FIRST = {"state": 9, "action": 14}
"""The level at which a rolling tick starts its first slot."""
ACTION_FALL = 8
"""Actions stay noisy until the last step, so that an early guess does not outweigh steering."""


@dataclass(frozen=True)
class Sampling:
    """How one tick's action is drawn."""

    steps: int = 2
    """Denoising steps, each one pass of the network. Steering needs two."""
    rolling: bool = False
    """Carry partly denoised samples from tick to tick, instead of restarting from noise."""
    cfg: float = 1.0
    """Classifier-free guidance: null + cfg·(text − null). At 1, no null pass is needed."""
    eta: float = 0.0
    """DDIM's η: 0 is deterministic, and 1 is DDPM."""
    temperature: float = 0.0
    """The scale of the starting noise."""
    max_delay_ticks: int = 3
    """The greatest delay coordinate."""
    state_levels: Levels = None
    """A (steps + 1) × slots matrix of noise levels, in place of the usual one."""
    action_levels: Levels = None
    """Likewise."""

    def __post_init__(self) -> None:
        check_flags(self)
        check_int("steps", self.steps, 1, NOISE)
        check_int("max_delay_ticks", self.max_delay_ticks, 0)
        for name in ("cfg", "eta", "temperature"):
            check_positive(name, getattr(self, name), or_zero=True)

    @property
    def is_random(self) -> bool:
        return bool(self.eta or self.temperature)

    def executable(self, architecture: Architecture) -> range:
        """The action slots that the delay coordinate can reach."""
        most = architecture.action_slots - architecture.past - 1
        check_int("max_delay_ticks", self.max_delay_ticks, 0, most)
        return range(architecture.past, architecture.past + self.max_delay_ticks + 1)

    def schedules(self, architecture: Architecture) -> dict[str, Schedule]:
        """The checked levels of each stream that the network has."""
        streams = {
            "state": (architecture.state_slots, self.state_levels, NOISE),
            "action": (architecture.action_slots, self.action_levels, ACTION_FALL),
        }
        schedules = {
            name: self._schedule(name, *stream) for name, stream in streams.items() if stream[0]
        }
        schedules["action"].check_clean(self.executable(architecture))
        return schedules

    def _schedule(self, name: str, slots: int, given: Levels, fall: int) -> Schedule:
        if given is not None:
            if [len(row) for row in given] != [slots] * (self.steps + 1):
                raise ConfigError(f"{name}_levels must be {self.steps + 1} rows of {slots}.")
            schedule = Schedule(np.array(given))
        elif self.rolling:
            schedule = Schedule.rolling(self.steps, slots, ROLLING_FIRST[name])
        else:
            schedule = Schedule.restarting(self.steps, slots, fall)
        if self.rolling:
            schedule.sources()
        else:
            schedule.check_restarts()
        return schedule
