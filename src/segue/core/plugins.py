"""Users' own code, named on the command line as `package.module:name`."""

import importlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from segue.core.errors import ConfigError


def import_object(reference: str) -> Any:
    """Import `package.module:name`. The working directory is searched too, as `python -m` does."""
    module, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise ConfigError(f"{reference!r} is not of the form package.module:name.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return getattr(importlib.import_module(module), name)
    except (ModuleNotFoundError, AttributeError) as error:
        raise ConfigError(f"Cannot import {reference!r}: {error}.") from error


def call_with(factory: Any, name: str, options: Mapping[str, Any]) -> Any:
    """Call `factory(**options)`. An option that it lacks or needs is the user's mistake."""
    try:
        inspect.signature(factory).bind(**options)
    except TypeError as error:
        raise ConfigError(f"{name} cannot be called with {dict(options)}: {error}.") from None
    return factory(**options)
