"""Knowing when a user's code has changed, so that work which was kept is not reused."""

import hashlib
import inspect
from pathlib import Path
from typing import Any


def own_code(*objects: Any) -> list[bytes]:
    """Hashes of the source files of a user's classes and factories. Segue's own are left out."""
    modules = [inspect.getmodule(each) for each in objects]
    own = [module for module in modules if module and not module.__name__.startswith("segue.")]
    files = [Path(getattr(module, "__file__", None) or "") for module in own]
    return [hashlib.sha256(file.read_bytes()).digest() for file in files if file.is_file()]
