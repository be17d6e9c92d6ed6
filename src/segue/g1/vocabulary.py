"""The behaviours that a policy knows, and the mixture of learned codes that names each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from segue.core.errors import FormatError

KNOT_S = 0.5
"""A clip has one code for every half second, which is how the network is told the time."""
HALTED = {"crouch-walk": "squat"}
STEERED = 3
"""The first three codes say that velocity, height or the arms are left to steering."""


@dataclass(frozen=True)
class Known:
    """What a policy keeps of a `Behaviour`."""

    name: str
    wordings: tuple[str, ...] = ()
    mirror: str | None = None
    seconds: float | None = None
    steerable: bool = True
    plain: bool = False


class Vocabulary:
    """Behaviours by number. A mixture of zeros is the null condition."""

    def __init__(self, behaviours: Sequence[Known]) -> None:
        self.behaviours = tuple(behaviours)
        self.names = tuple(each.name for each in behaviours)
        if not {"stand", "walk"} <= set(self.names):
            raise FormatError(f"A policy needs 'stand' and 'walk', but has only {self.names}.")
        self.stand, self.walk = self.names.index("stand"), self.names.index("walk")
        self.plain = np.array([each.plain for each in behaviours])
        self.mirror = np.array(
            [self.names.index(each.mirror) if each.mirror else -1 for each in behaviours]
        )
        """Each behaviour's mirror image, or −1."""
        halted = dict.fromkeys(np.array(self.names)[self.plain], "stand") | HALTED
        self.at_rest = [self.names.index(halted.get(name, name)) for name in self.names]
        """What each behaviour becomes when the velocity is zero."""
        self._spans = np.ceil([(each.seconds or 0) / KNOT_S for each in behaviours]).astype(int)
        ends = STEERED + np.cumsum(self._spans + 1)
        self._first, self.size = ends - self._spans - 1, int(ends[-1])

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Vocabulary":
        """From a dataset's description of its labels."""
        try:
            return cls(msgspec.convert(metadata.get("behaviours"), tuple[Known, ...]))
        except ValueError as error:
            raise FormatError(f"The list of behaviours is damaged: {error}.") from error

    def mixture(self, label: np.ndarray, clock_s: np.ndarray, steered: np.ndarray) -> np.ndarray:
        """`(n, size)` weights, for `(n,)` behaviours and times and `(n, 3)` flags.

        Once velocity is left to steering, all plain locomotion is one behaviour. A narrow label
        would otherwise outweigh the guidance.
        """
        label = np.where(self.plain[label] & (steered[:, 0] > 0), self.walk, label)
        code = self._first[label] + np.minimum(clock_s / KNOT_S, self._spans[label])
        weights = np.maximum(1 - abs(np.arange(self.size) - code[:, None]), 0, dtype=np.float32)
        weights[:, :STEERED] = steered
        return weights
