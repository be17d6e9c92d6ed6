"""Names and colours, the same on the page and in video."""

from collections import Counter
from collections.abc import Mapping
from itertools import cycle
from typing import NamedTuple

COLOURS = {
    "paper": "#ffffff",
    "floor": "#f4f6fa",
    "rule": "#dfe4ec",
    "ink": "#151b2b",
    "muted": "#5d6779",
    # The shapes of a scene.
    "obstacle": "#4a5468",
    "object": "#a9b4c6",
    "goal": "#cdeedb",
    # The phases of a run.
    "run": "#e6eaf1",
    "hold": "#fbbf3c",
    "wait": "#8a5a2b",
    "success": "#12805c",
    "collision": "#d03245",
    "timeout": "#a8690a",
    "ended": "#5d6779",
    # The pipeline. Consecutive chunks take turns at the two colours.
    "server": "#33405c",
    "chunk0": "#cbdffd",
    "chunk1": "#c2ebe3",
    "sent0": "#7fb0fa",
    "sent1": "#5ccbb8",
    "trimmed": "#f6e7e2",
    "frozen": "#6d3fd4",
    "soft": "#b9a2f2",
    "fallback": "#d03245",
}
DARK = {"wait", "server", "fallback", "success", "collision", "timeout", "ended"}
"""The fills that need white text."""


class Look(NamedTuple):
    """How a strategy appears. `about` is one sentence on what it does, if it is built in."""

    name: str
    colour: str
    about: str = ""


_BUILT_IN = {
    "sync": Look(
        "Sync",
        "#6b7689",
        "Runs a chunk, then stops and waits for the next. The longer the delay, the longer it "
        "stands still.",
    ),
    "replace": Look(
        "Replace",
        "#e8710a",
        "Plans while it moves, and switches as soon as a chunk arrives. That chunk knows nothing "
        "of the old plan, so the motion can jump at the seam.",
    ),
    "blend": Look(
        "Blend",
        "#d6409f",
        "Cross-fades into each new chunk. The seam is softer, but the new chunk may still have "
        "chosen another route.",
    ),
    "ensemble": Look(
        "Ensemble",
        "#0d9488",
        "Averages every chunk that covers a tick. That is smooth, but the average of two good "
        "routes can run into what lies between them.",
    ),
    "bid": Look(
        "BID",
        "#8b5cf6",
        "Draws several chunks and keeps the one nearest to the old plan. Each request costs "
        "several samples.",
    ),
    "rtc": Look(
        "RTC",
        "#1d5fe8",
        "Freezes the actions that will run during inference, and has the policy inpaint the rest. "
        "Each chunk continues the last, and still reacts to what is new.",
    ),
}
_BUILT_IN["rtc+reflex"] = Look(
    "RTC + reflex",
    "#0f9d58",
    "RTC, and a tiny network that corrects every tick from the newest observation. It learnt what "
    "the same policy would do with no delay.",
)
_BUILT_IN["async"] = _BUILT_IN["replace"]
_SPARE = ("#1d5fe8", "#e8710a", "#0d9488", "#d6409f", "#8b5cf6", "#65a30d", "#92400e", "#0ea5e9")


def built_in(strategy: str) -> Look | None:
    name = strategy.partition(":")[0].strip().lower().removesuffix("+reflex")
    return _BUILT_IN.get(name + "+reflex" * ("+reflex" in strategy.lower()))


def looks(strategies: Mapping[str, str]) -> dict[str, Look]:
    """A look for each label, given its strategy.

    The label `rtc:every=4` reads "RTC", or "RTC (every=4)" beside another RTC. A label that does
    not name its strategy gains the name: "tuesday (RTC)".
    """
    families = {label: built_in(strategy) for label, strategy in strategies.items()}
    uses = Counter(filter(None, families.values()))
    taken = {family.colour for family in uses}
    spare = cycle([colour for colour in _SPARE if colour not in taken])
    found: dict[str, Look] = {}
    for label, family in families.items():
        name, settings = label, label.partition(":")[2]
        if family and built_in(label) == family:
            name = family.name + (f" ({settings})" if settings and uses[family] > 1 else "")
        elif family:
            name = f"{label} ({family.name})"
        first = family and all(look.colour != family.colour for look in found.values())
        found[label] = Look(name, family.colour if family and first else next(spare))
    return found


def clock_text(seconds: float) -> str:
    """`4.20 s`, `12:05` or `1:00:00`."""
    if seconds < 60:
        return f"{seconds:.2f} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"
