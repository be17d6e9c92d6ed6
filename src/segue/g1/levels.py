"""Noise levels for every position of the horizon at every denoising step."""

from dataclasses import dataclass

import numpy as np

from segue.core.errors import ConfigError

NOISE = 20
"""The level of pure noise. Level 0 is clean."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """One stream's `(steps + 1, slots)` levels. Step k takes the sample from row k to row k + 1."""

    levels: np.ndarray

    def __post_init__(self) -> None:
        levels = self.levels
        if levels.dtype.kind != "i" or levels.min() < 0 or levels.max() > NOISE:
            raise ConfigError(f"Levels are whole numbers from 0 to {NOISE}, not {levels.tolist()}.")
        if (np.diff(levels, axis=0) > 0).any() or not levels[:-1].all():
            raise ConfigError(
                "A slot's level must never rise, and may be 0 only after the last step, unlike "
                f"in {levels.tolist()}."
            )

    @classmethod
    def restarting(cls, steps: int, slots: int, fall: int = NOISE) -> "Schedule":
        """Every slot starts from noise and falls evenly by `fall`, but ends clean."""
        column = NOISE - np.arange(steps) * fall // steps
        return cls(np.tile(np.r_[column, 0][:, None], slots))

    @classmethod
    def rolling(cls, steps: int, slots: int, first: int) -> "Schedule":
        """Slot j is at level `first` + j − k in step k, so that one step pays for one shift."""
        ramp = max(first, NOISE + 1 - slots) + np.arange(slots) - np.arange(steps)[:, None]
        return cls(np.vstack([ramp.clip(1, NOISE), np.zeros(slots, int)]))

    def check_restarts(self) -> None:
        if (self.levels[0] != NOISE).any():
            raise ConfigError(
                f"Without rolling, every slot starts from noise, at level {NOISE}, "
                f"not {self.levels[0].tolist()}."
            )

    def sources(self) -> np.ndarray:
        """For each slot j, the row whose sample at slot j + 1 starts it in the next tick.

        Row 0 stands for fresh noise. A sample is never reused at any level but its own.
        """
        rows = np.zeros(self.levels.shape[1], int)
        for slot, level in enumerate(self.levels[0]):
            if level == NOISE:
                continue
            on_hand = self.levels[1:, slot + 1 : slot + 2].ravel().tolist()
            if level not in on_hand:
                raise ConfigError(
                    f"Rolling cannot start slot {slot} at level {level}: the last tick leaves "
                    f"slot {slot + 1} at levels {on_hand}. Use one of those, or {NOISE}."
                )
            rows[slot] = 1 + on_hand.index(level)
        return rows

    def check_clean(self, slots: range) -> None:
        for slot in slots:
            if level := self.levels[-1, slot]:
                raise ConfigError(
                    f"Action slot {slot} ends at level {level}, but only clean slots can be "
                    "executed or interpolated. End it at level 0, or lower max_delay_ticks."
                )
