"""Users' own code, named on the command line as `package.module:name`."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from segue.core.errors import ConfigError, SegueError


def import_object(reference: str) -> Any:
    """Import `package.module:name`. The working directory is searched too, as `python -m` does."""
    module, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise ConfigError(f"{reference!r} is not of the form package.module:name.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    with blaming(f"Importing {module!r}"):
        try:
            return getattr(importlib.import_module(module), name)
        except (ModuleNotFoundError, AttributeError) as error:
            raise ConfigError(f"Cannot import {reference!r}: {error}.") from error


def call_with(factory: Any, name: str, options: Mapping[str, Any]) -> Any:
    """Call `factory(**options)`. An option that it lacks or needs is the user's mistake."""
    if not callable(factory):
        raise ConfigError(f"{name} is a {type(factory).__name__}. Name a function that makes one.")
    signature = inspect.signature(factory)
    try:
        signature.bind(**options)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "none"
        raise ConfigError(f"{name} {error}. The options that it takes: {takes}.") from None
    with blaming(name):
        return factory(**options)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """An error in a user's own code becomes a `ConfigError` that says where it was raised."""
    try:
        yield
    except SegueError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise ConfigError(
            f"{name} raised {type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
        ) from error
