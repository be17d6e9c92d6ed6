"""The Unitree G1 humanoid under PredActor: a policy that obeys text and goes where it is sent.

The public names load on first use, and none of them imports torch or MuJoCo.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from segue.g1.command import Command as Command
    from segue.g1.controller import Controller as Controller
    from segue.g1.robot import State as State

_HOME_OF = {"Command": "command", "Controller": "controller", "State": "robot"}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'segue.g1' has no attribute {name!r}")
    return getattr(importlib.import_module(f"segue.g1.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOME_OF)
