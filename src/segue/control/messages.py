"""The trace format: MCAP with JSON messages, one type per topic.

`step` counts calls of `Executor.step` over the whole trace. `tick` starts again at each reset.
"""

from typing import Any, Literal

from msgspec import Struct

from segue.core.spec import Spec
from segue.core.task import Scene

FORMAT_VERSION = 1
METADATA_NAME = "segue"


class Header(Struct):
    """Stored as MCAP metadata. `start_ns` is the log time from which readers count."""

    spec: Spec
    policy: str
    strategy: str
    settings: dict[str, Any] = {}
    clock: Literal["wall", "virtual"] = "wall"
    start_ns: int = 0


class Tick(Struct, gc=False):
    """One command. It is row `row` of chunk `chunk`, or a hold if they are −1."""

    step: int
    tick: int
    action: list[float]
    chunk: int
    row: int
    observation: dict[str, Any]


class Asked(Struct):
    """A request left. `weights` is its prefix's mask, and `stretch` the ticks per row."""

    id: int
    step: int
    tick: int
    expected_delay: int
    weights: list[float]
    stretch: float


Fate = Literal["merged", "expired", "rejected", "lost", "failed", "abandoned"]


class Answered(Struct):
    """A request ended, at `step`.

    The first `trimmed` rows of `actions` came too late to run. `fade` is the new chunk's share of
    the rows that were mixed with the old plan. `timing_ms` is the time spent by phase.
    """

    id: int
    step: int
    fate: Fate
    delay: int
    latency_ms: float
    timing_ms: dict[str, float]
    trimmed: int
    fade: list[float]
    actions: list[list[float | None]]


class Event(Struct):
    """Anything else: a fallback, a warning, a reset, a stop or an episode's outcome."""

    step: int
    kind: str
    detail: str = ""


class Picture(Struct):
    """A camera frame, laid out as Foxglove's `CompressedImage`."""

    timestamp: dict[str, int]
    frame_id: str
    data: bytes
    format: str = "png"


TOPICS: dict[type, str] = {
    Tick: "/tick",
    Asked: "/request",
    Answered: "/chunk",
    Event: "/event",
    Scene: "/scene",
    Picture: "/image",
}
