"""Run slow generative robot policies in real time.

The public names load on first use, so that the robot side never pays for torch or ONNX Runtime.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from segue.control.executor import Executor as Executor
    from segue.control.loop import drive as drive
    from segue.control.pacing import ticks as ticks
    from segue.control.realtime import Realtime as Realtime
    from segue.control.trace import read_trace as read_trace
    from segue.core.errors import *  # noqa: F403
    from segue.core.policy import Policy as Policy
    from segue.core.policy import Prefix as Prefix
    from segue.core.policy import Request as Request
    from segue.core.spec import ActionSpace as ActionSpace
    from segue.core.spec import Feature as Feature
    from segue.core.spec import Spec as Spec
    from segue.generate.export import export as export
    from segue.loading import load as load
    from segue.reflex import Reflex as Reflex
    from segue.strategies import *  # noqa: F403

_HOMES = {
    "control.executor": "Executor",
    "control.loop": "drive",
    "control.pacing": "ticks",
    "control.realtime": "Realtime",
    "control.trace": "read_trace",
    "core.errors": "AssetError ConfigError FormatError LinkError MissingExtraError "
    "ObservationError PolicyError SegueError StalledError WorkerError",
    "core.policy": "Policy Prefix Request",
    "core.spec": "ActionSpace Feature Spec",
    "generate.export": "export",
    "loading": "load",
    "reflex": "Reflex",
    "strategies": "BID RTC Blend Ensemble Replace Strategy Sync",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF.keys() - {"export"})  # which would import torch


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'segue' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"segue.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOME_OF)
