"""What the humanoid is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segue.core.errors import ConfigError

RANGES = {
    "vx": (-0.8, 1.6),
    "vy": (-0.5, 0.5),
    "wz": (-1.2, 1.2),
    "height": (0.5, 0.8),
    "vertical_velocity": (-0.3, 0.3),
    "destination": (-1e4, 1e4),
    "wrist x": (-0.3, 0.5),
    "wrist y": (-0.6, 0.6),
    "wrist z": (-0.2, 0.7),
    "blend": (0.0, 1.0),
}
"""The least and greatest value of each number in a command: what the training data covers."""

MAX_TEXT = 300
_WRIST = ("wrist x", "wrist y", "wrist z")
_PARTS = {
    "velocity": ("vx", "vy", "wz"),
    "height": ("height",),
    "destination": ("destination", "destination"),
    "vertical_velocity": ("vertical_velocity",),
    "left_wrist": _WRIST,
    "right_wrist": _WRIST,
    "blend": ("blend",),
}


@dataclass(frozen=True)
class Command:
    """A behaviour in words, and any steering on top of it.

    Args:
        text: What to do, such as "walk" or "raise both hands".
        velocity: `(vx, vy, wz)` in the heading frame, in m/s and rad/s.
        height: The pelvis above the floor, in m.
        destination: `(x, y)` in the frame of `State.position`, in m.
        vertical_velocity: How fast the pelvis rises, in m/s.
        left_wrist: `(x, y, z)` from the pelvis in the heading frame, in m.
        right_wrist: Likewise.
        blend_text: A second behaviour.
        blend: The share of `blend_text`, from 0 to 1.
    """

    text: str = "stand"
    velocity: Sequence[float] | None = None
    height: float | None = None
    destination: Sequence[float] | None = None
    vertical_velocity: float | None = None
    left_wrist: Sequence[float] | None = None
    right_wrist: Sequence[float] | None = None
    blend_text: str | None = None
    blend: float = 0.0

    def __post_init__(self) -> None:
        check_text(self.text)
        if self.blend_text is not None:
            check_text(self.blend_text)
        for name, parts in _PARTS.items():
            if (value := getattr(self, name)) is not None or name == "blend":
                object.__setattr__(self, name, _checked(name, value, parts))
        if self.velocity is not None and self.destination is not None:
            raise ConfigError("Give a velocity or a destination, not both.")
        if self.blend and self.blend_text is None:
            raise ConfigError(f"blend is {self.blend}, but there is no blend_text to blend with.")


def check_text(text: object) -> None:
    if not isinstance(text, str) or not text.strip():
        raise ConfigError(f"A command's text must be words such as 'walk', not {text!r}.")
    if len(text) > MAX_TEXT:
        raise ConfigError(f"A command's text has at most {MAX_TEXT} characters, not {len(text)}.")


def _checked(name: str, value: Any, parts: Sequence[str]) -> float | tuple[float, ...]:
    """`value` as plain floats, each within its range."""
    single = len(parts) == 1
    given = np.asarray(value, object)
    if given.shape != (() if single else (len(parts),)) or not all(
        isinstance(number, int | float | np.number) and not isinstance(number, bool)
        for number in given.flat
    ):
        wanted = "a number" if single else f"{len(parts)} numbers"
        raise ConfigError(f"{name} must be {wanted}, not {value!r}.")
    numbers = tuple(map(float, given.flat))
    for part, number in zip(parts, numbers, strict=True):
        low, high = RANGES[part]
        if not low - 1e-6 <= number <= high + 1e-6:  # a limit sent as float32 is still in range
            raise ConfigError(f"{part} must be from {low:g} to {high:g}, not {number:g}.")
    return numbers[0] if single else numbers
