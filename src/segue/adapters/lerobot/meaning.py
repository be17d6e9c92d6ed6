"""What LeRobot's actions mean, from their names and from the statistics of the training data."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from segue.adapters.matching import check_respelling
from segue.core.errors import ConfigError, FormatError
from segue.core.spec import ActionSpace

ACTION = "action"
STATE = "observation.state"
INFO = "meta/info.json"
WITHIN_A_RUN = (".", "pretrained_model", "checkpoints/last/pretrained_model")
"""Where, in a folder from lerobot-train, the checkpoint may be."""

DECLARED = ("kind", "names", "discrete", "low", "high", "max_step", "measured")
KINDS = {"pos": "position", "vel": "delta", "torque": "delta"}
"""By the suffix of a joint's name, as in `elbow_flex.pos`."""

CROSSING_S = 0.5
"""The derived step limit lets a joint cross all of its training range in this time."""

Range = NDArray[np.float64]
"""`(2, size)`: the least and the greatest value of each dimension."""


@dataclass(frozen=True)
class Stream:
    """One feature of a dataset."""

    dtype: str
    shape: list[int]
    names: Any = None

    @property
    def joints(self) -> list[str] | None:
        """A name for each number, where there is one. Older datasets keep them in groups."""
        names = self.names
        if isinstance(names, Mapping):
            grouped = all(isinstance(group, list) for group in names.values())
            names = [name for group in names.values() for name in group] if grouped else list(names)
        return names if names and [len(set(names))] == self.shape else None


@dataclass(frozen=True)
class DatasetInfo:
    """The part of a dataset's `meta/info.json` that Segue reads."""

    codebase_version: str
    fps: float
    features: dict[str, Stream] = field(default_factory=dict)
    total_frames: int = 0
    total_tasks: int = 1
    video_path: str | None = None
    chunks_size: int = 1000

    @classmethod
    def read(cls, path: Path) -> "DatasetInfo":
        try:
            return msgspec.json.decode(path.read_text("utf-8-sig"), type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise FormatError(f"{path} is damaged: {error}.") from error

    def joints(self, key: str) -> list[str] | None:
        return self.features[key].joints if key in self.features else None


def kind_by_name(name: str) -> str | None:
    return KINDS.get(name.rpartition(".")[2].casefold())


@dataclass(frozen=True)
class Evidence:
    """What a checkpoint or a dataset shows of its actions.

    Args:
        relative: The model predicts offsets from the state, and `actions` is their range.
    """

    dim: int
    names: Sequence[str] | None
    state_names: Sequence[str] | None
    actions: Range | None
    state: Range | None
    relative: bool = False

    def space(self, hz: float, state_key: str, declared: Mapping[str, Any]) -> ActionSpace:
        """The action space. Whatever is `declared` wins over what is inferred."""
        ours, theirs = list(self.names or ()), list(self.state_names or ())
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise ConfigError(
                f"The training data lists its state as {theirs}, but its actions as {ours}. "
                "Put both in one order, and train again."
            )
        given = {key: value for key, value in declared.items() if value is not None}
        names = given.setdefault("names", self.names)
        check_respelling(self.names, names)
        kind = given.pop("kind", None) or self._kind(names)
        space = ActionSpace(self.dim, kind, **given)
        if not space.is_position.any():
            return space
        same_joints = ours == theirs if ours and theirs else self._targets_follow_state()
        return dataclasses.replace(
            space,
            measured=given.get("measured", state_key if same_joints else None),
            max_step=given.get("max_step", self._step_limit(space, hz)),
        )

    def _kind(self, names: Sequence[str] | None) -> str | list[str]:
        kinds = [kind for name in names or () if (kind := kind_by_name(name))]
        if len(kinds) == self.dim:
            return kinds if len(set(kinds)) > 1 else kinds[0]
        if self.relative or self._targets_follow_state():
            return "position"
        raise ConfigError(
            "Nothing shows whether these actions are absolute targets, and a wrong guess moves "
            "the robot. Give --kind position, or --kind delta for deltas, velocities and forces."
        )

    def _targets_follow_state(self) -> bool:
        """Position targets cover the range that the joints do. A gripper may have other units."""
        if self.state is None or self.state.shape[1] != self.dim:
            return False
        if self.relative or self.actions is None:
            return self.relative
        apart = np.abs(self.actions - self.state).max(0)
        return bool(np.mean(apart <= np.ptp(self.state, axis=0) / 4) >= 0.75)

    def _step_limit(self, space: ActionSpace, hz: float) -> list[float] | None:
        targets = self.state if self.relative else self.actions
        if targets is None or targets.shape[1] < self.dim:
            return None
        span = np.ptp(targets[:, : self.dim], axis=0)
        if not len(moved := span[space.is_position & (span > 0)]):
            return None
        # A joint that stood still in the demonstrations must still be able to reach that pose.
        limit = np.maximum(span, np.median(moved) / 10) / (CROSSING_S * hz)
        return np.where(space.is_position, limit, np.inf).tolist()
