"""Strategies as they are typed on the command line."""

import dataclasses
import re
from typing import Any, get_type_hints

import msgspec

from segue.core.errors import ConfigError
from segue.core.plugins import import_object
from segue.strategies.base import Strategy
from segue.strategies.bid import BID
from segue.strategies.blend import Blend
from segue.strategies.ensemble import Ensemble
from segue.strategies.replace import Replace
from segue.strategies.rtc import RTC
from segue.strategies.sync import Sync

BUILT_IN: dict[str, type[Strategy]] = {
    "sync": Sync,
    "replace": Replace,
    "async": Replace,
    "blend": Blend,
    "ensemble": Ensemble,
    "bid": BID,
    "rtc": RTC,
}


def parse_strategy(text: str, **defaults: Any) -> Strategy:
    """Read `blend`, `rtc:mask=hard,every=4`, `package.module:Class` or `package.module:Class:n=2`.

    Any of them may end in `+reflex`. `defaults` fill in the settings that this strategy has and
    `text` leaves out. `every` means something else to `Sync`, which does not take it from there.
    """
    plain, reflex = re.subn(r"\s*\+\s*reflex(?=:|$)", "", text.strip(), count=1, flags=re.I)
    name, _, settings = plain.partition(":")
    if name.lower() in BUILT_IN:
        kind = BUILT_IN[name.lower()]
    elif own := re.fullmatch(r"([\w.]+:\w+)(?::(.*))?", plain):
        kind, settings = import_object(own[1]), own[2] or ""
        if not (isinstance(kind, type) and issubclass(kind, Strategy)):
            raise ConfigError(f"{own[1]!r} is not a subclass of segue.Strategy.")
    else:
        raise ConfigError(
            f"Unknown strategy {text!r}. Use {', '.join(BUILT_IN)} or package.module:Class, "
            "alone or as in rtc+reflex."
        )
    hints = get_type_hints(kind)
    types = {field.name: hints[field.name] for field in dataclasses.fields(kind)}
    del types["reflex"]  # it has the suffix
    values = {key: value for key, value in defaults.items() if key in types and value is not None}
    if reflex:
        values["reflex"] = True
    if not kind.overlaps:
        values.pop("every", None)
    for setting in filter(str.strip, settings.split(",")):
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or key not in types:
            raise ConfigError(
                f"{setting!r} is not a setting of {kind.__name__}. "
                f"Write name=value, with a name from: {', '.join(types)}."
            )
        try:
            typed = None if value.lower() == "none" else value
            values[key] = msgspec.convert(typed, types[key], strict=False)
        except msgspec.ValidationError as error:
            raise ConfigError(f"{kind.__name__} cannot take {key}={value}: {error}.") from error
    return kind(**values)
