"""Checks of settings, with messages that name the setting and its value."""

import math
from numbers import Integral, Real

from segue.core.errors import ConfigError


def check_int(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ConfigError(f"{name} must be a whole number {span}, not {value!r}.")


def check_positive(name: str, value: object, *, or_zero: bool = False) -> None:
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and (number > 0 or (or_zero and number == 0))):
        wanted = "zero or more" if or_zero else "above zero"
        raise ConfigError(f"{name} must be a finite number, {wanted}, not {value!r}.")
