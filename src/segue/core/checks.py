"""Checks of settings, with messages that name the setting and its value."""

import dataclasses
import math
from numbers import Integral, Real
from typing import Any

from segue.core.errors import ConfigError


def check_int(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ConfigError(f"{name} must be a whole number {span}, not {value!r}.")


def check_flag(name: str, value: object) -> None:
    """Text such as "false" would otherwise count as true."""
    if not isinstance(value, bool):
        raise ConfigError(f"{name} must be True or False, not {value!r}.")


def check_flags(settings: Any) -> None:
    """`check_flag` for each field of a dataclass whose default is True or False."""
    for field in dataclasses.fields(settings):
        if isinstance(field.default, bool):
            check_flag(field.name, getattr(settings, field.name))


def check_positive(name: str, value: object, *, or_zero: bool = False) -> None:
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and (number > 0 or (or_zero and number == 0))):
        wanted = "zero or more" if or_zero else "above zero"
        raise ConfigError(f"{name} must be a finite number, {wanted}, not {value!r}.")
