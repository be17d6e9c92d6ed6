"""Settings typed as NAME=VALUE, for code whose options Segue does not know."""

from typing import Any

import msgspec

from segue.core.errors import ConfigError

_PYTHON = {"True": "true", "False": "false"}


def name_and_value(text: str, what: str) -> tuple[str, Any]:
    """The value is JSON, or else text. `what` names the setting in an error."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and name.isidentifier()):
        raise ConfigError(f"{what} takes NAME=VALUE, not {text!r}.")
    try:
        return name, msgspec.json.decode(_PYTHON.get(value, value))
    except msgspec.DecodeError:
        return name, value
