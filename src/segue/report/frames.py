"""What a run looks like from moment to moment: its scene or its cameras, and its phase."""

import io
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from segue.core.errors import FormatError
from segue.core.task import Scene
from segue.report.runs import Run, Window, chunk_name
from segue.report.style import clock_text

OUTCOMES = ("success", "collision", "timeout")


class Frame(NamedTuple):
    """It lasts until the next. `scene` and `picture` are indices in the trace, or −1."""

    time_s: float
    phase: str
    """A key of `COLOURS`: "run", "hold", "wait", an outcome, or "ended"."""
    caption: str
    row: int
    seam: bool
    start: bool
    scene: int
    picture: int


def frames(run: Run, window: Window) -> Iterator[Frame]:
    """One frame for each step and each pause, and a last one that says how the run ended."""
    trace = run.trace

    def frame(time_s: float, phase: str, caption: str, row: int, stepped: bool = False) -> Frame:
        # A scene is recorded just after its step, and a camera frame just before.
        seen_s = run.origin_s + time_s + run.period_s / 2
        scene, picture = (
            max(int(np.searchsorted(stored.time_s, seen_s, "right")) - 1, 0) if stored else -1
            for stored in (trace.scenes, trace.pictures)
        )
        seam, start = (stepped and bool(marks[row]) for marks in (run.seams, run.starts))
        return Frame(time_s, phase, caption, row, seam, start, scene, picture)

    rows = run.steps(window)
    first = rows.start
    while rows and run.over[first]:  # back to the outcome, which is still on show
        first -= 1
    for row in range(first, rows.stop):
        time_s = float(run.time_s[row])
        if run.over[row]:
            continue
        if run.holds[row]:
            yield frame(time_s, "hold", "Holding", row, stepped=True)
        else:
            chunk = f" chunk {chunk_name(trace.chunk[row])}" if trace.requests else ""
            yield frame(time_s, "run", f"Running{chunk}", row, stepped=True)
        until_s = run.until_s(row)
        if (outcome := run.outcomes.get(row)) is not None:
            phase = outcome if outcome in OUTCOMES else "ended"
            yield frame(until_s, phase, f"{outcome.capitalize()} at {clock_text(until_s)}", row)
        elif row + 1 == len(run.time_s):
            yield frame(until_s, "ended", run.ending, row)
        elif run.pauses[row]:
            yield frame(until_s, "wait", run.pause_text(row), row)


def robot_spot(scene: Scene) -> tuple[float, float] | None:
    """The middle of the scene's first robot shape, which leaves the trail."""
    for shape in scene.shapes:
        if shape.role == "robot" and shape.points:
            xs, ys = zip(*shape.points, strict=True)
            return sum(xs) / len(xs), sum(ys) / len(ys)
    return None


def camera_view(run: Run, index: int, height: int) -> Image.Image:
    """The cameras that were recorded together with picture `index`, side by side."""
    pictures = run.trace.pictures
    times = pictures.time_s
    together = pictures[bisect_left(times, times[index]) : bisect_right(times, times[index])]
    views = []
    for _, picture in {each.frame_id: (t, each) for t, each in together}.values():
        try:
            image = Image.open(io.BytesIO(picture.data), formats=("PNG", "JPEG")).convert("RGB")
        except (OSError, Image.DecompressionBombError) as error:
            raise FormatError(f"{run.look.name} has a damaged camera frame: {error}") from error
        views.append(ImageOps.contain(image, (4 * height, height)))
    joined, left = Image.new("RGB", (sum(view.width for view in views), height)), 0
    for view in views:
        joined.paste(view, (left, 0))
        left += view.width
    return joined
