"""What a policy promises: its rate, its horizon, its actions and what it wants to see.

These are plain dataclasses, so `msgspec.to_builtins(spec)` and `msgspec.convert(data, Spec)` carry
them through manifests, traces and the wire.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.checks import check_flags, check_int, check_positive
from segue.core.errors import ConfigError

Rows = NDArray[Any]
"""Actions for consecutive ticks, `(..., ticks, dim)`, in robot units."""

Limit = float | Sequence[float | None] | None
"""One number for all dimensions, or one each. `None` is no limit."""

KINDS = ("delta", "position")


@dataclass(frozen=True)
class ActionSpace:
    """What an action means, and the limits that the guard keeps.

    Args:
        dim: Numbers per action.
        kind: `"delta"` (deltas, velocities, forces: a hold is zero) or `"position"` (absolute
            targets: a hold brakes and stays). One word, or one per dimension.
        discrete: Dimensions that are never interpolated or rate-limited, such as a gripper.
        low: The least command.
        high: The greatest command.
        max_step: The largest change between consecutive commands, holds included.
        measured: The observation that holds the present position, which bounds the first command.
        names: Joint names, by which a robot is matched to the policy.
        brake_s: The time that a position target takes to stop from `max_step`.
    """

    dim: int
    kind: str | Sequence[str]
    discrete: Sequence[int] = ()
    low: Limit = None
    high: Limit = None
    max_step: Limit = None
    measured: str | None = None
    names: Sequence[str] | None = None
    brake_s: float = 0.1

    def __post_init__(self) -> None:
        check_int("dim", self.dim)
        check_positive("brake_s", self.brake_s, or_zero=True)
        self._store("discrete", np.ravel(self.discrete).tolist())
        for index in self.discrete:
            check_int("A discrete dimension", index, 0, self.dim - 1)
        self._store("dim", int(self.dim))
        self._store("discrete", tuple(self.discrete))
        for name in ("kind", "names"):
            if not isinstance(value := getattr(self, name), str | None):
                self._store(name, self._one_each(name, value))
        for name, none in (("low", -np.inf), ("high", np.inf), ("max_step", np.inf)):
            self._store(name, self._plain_limit(name, none))
        self._check_meaning()

    def _store(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _one_each(self, name: str, values: Sequence[Any]) -> tuple[Any, ...]:
        if len(values) != self.dim:
            raise ConfigError(f"{name} has {len(values)} entries, but dim is {self.dim}.")
        return tuple(values)

    def _plain_limit(self, name: str, none: float) -> Limit:
        """JSON has no infinity, so an absent limit is kept as None."""

        def plain(value: Any) -> float | None:
            return None if value is None or value == none else float(value)

        limit = getattr(self, name)
        each = self._one_each(name, limit) if np.ndim(limit) else None
        try:
            return plain(limit) if each is None else tuple(map(plain, each))
        except (TypeError, ValueError):
            raise ConfigError(f"{name} must be one number or {self.dim}, not {limit!r}.") from None

    def _check_meaning(self) -> None:
        if not np.isin(np.array(self.kind, object), KINDS).all():
            raise ConfigError(f"kind must be 'delta' or 'position', not {self.kind!r}.")
        if not ((self.lower <= self.upper) & (self.lower < np.inf) & (self.upper > -np.inf)).all():
            raise ConfigError(
                f"low ({self.low}) must be a number no higher than high ({self.high})."
            )
        if not (self.step_limit > 0).all():
            raise ConfigError(f"max_step must be above zero, not {self.max_step}.")
        if (self.is_delta & ((self.lower > 0) | (self.upper < 0))).any():
            raise ConfigError(
                f"A delta action holds at zero, which is outside low={self.low}, high={self.high}. "
                "Use kind='position' for absolute targets."
            )
        if self.names is not None and len({name.casefold() for name in self.names}) != self.dim:
            raise ConfigError(f"names must be {self.dim} different names, not {self.names!r}.")

    def _array(self, limit: Limit, none: float) -> NDArray[np.float64]:
        each = limit if isinstance(limit, Sequence) else [limit] * self.dim
        return np.array([none if value is None else value for value in each], float)

    @cached_property
    def lower(self) -> NDArray[np.float64]:
        """`low` for each dimension, −inf where there is none."""
        return self._array(self.low, -np.inf)

    @cached_property
    def upper(self) -> NDArray[np.float64]:
        """`high` for each dimension, inf where there is none."""
        return self._array(self.high, np.inf)

    @cached_property
    def step_limit(self) -> NDArray[np.float64]:
        """`max_step` for each dimension, inf where there is none or the dimension is discrete."""
        return np.where(self.is_discrete, np.inf, self._array(self.max_step, np.inf))

    @cached_property
    def is_discrete(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(self.dim), self.discrete)

    @cached_property
    def is_position(self) -> NDArray[np.bool_]:
        """The continuous dimensions that are absolute targets."""
        return (np.array(self.kind) == "position") & ~self.is_discrete

    @cached_property
    def is_delta(self) -> NDArray[np.bool_]:
        """The continuous dimensions that hold at zero."""
        return ~self.is_position & ~self.is_discrete


@dataclass(frozen=True)
class Feature:
    """One tick of one observation array, without the history axis.

    An image is `(height, width, channels)` of uint8. A camera of any other size is scaled to fit
    and padded with black, on the robot. With `resize=False` the model scales images itself, and
    `shape` is only typical.
    """

    shape: Sequence[int]
    image: bool = False
    resize: bool = True

    def __post_init__(self) -> None:
        check_flags(self)
        object.__setattr__(self, "shape", tuple(np.ravel(self.shape).tolist()))
        for size in self.shape:
            check_int("Each size in a shape", size)
        if self.image and (len(self.shape) != 3 or self.shape[2] not in (1, 3)):
            raise ConfigError(f"An image is (height, width, 1 or 3), not {self.shape}.")


@dataclass(frozen=True)
class Spec:
    """The contract between a policy and whatever runs it.

    Args:
        hz: The control rate.
        horizon: Rows per chunk.
        actions: The meaning and limits of a row.
        history: Above 1, each observation array gains a leading axis of the last `history` ticks.
        inpaints: Whether `predict` honours `request.prefix`.
        observations: The arrays that the policy reads. If given, they are checked, and only they
            and the prompt reach the policy. A key such as `"images/top"` also finds a nested array.
    """

    hz: float
    horizon: int
    actions: ActionSpace
    history: int = 1
    inpaints: bool = False
    observations: Mapping[str, Feature] | None = None

    def __post_init__(self) -> None:
        check_flags(self)
        check_positive("hz", self.hz)
        check_int("horizon", self.horizon)
        check_int("history", self.history)
        if not isinstance(self.actions, ActionSpace):
            raise ConfigError(f"actions must be a segue.ActionSpace, not {self.actions!r}.")
        for key, feature in (self.observations or {}).items():
            if not isinstance(feature, Feature):
                raise ConfigError(
                    f"observations[{key!r}] must be a segue.Feature, not {feature!r}."
                )
        for name, plain in (("hz", float), ("horizon", int), ("history", int)):
            object.__setattr__(self, name, plain(getattr(self, name)))
