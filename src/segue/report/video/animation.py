"""The runs side by side, on the clock that they were recorded on."""

import math
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from segue.control.trace import Trace
from segue.core.checks import check_positive
from segue.core.task import Scene, Shape
from segue.report.frames import Frame, camera_view, frames, robot_spot
from segue.report.runs import Run, Window, runs_of, window_of
from segue.report.style import COLOURS, clock_text
from segue.report.video.bars import Bars
from segue.report.video.canvas import MARGIN, WIDTH, Canvas, Point
from segue.report.video.encode import FPS, encode

HEADING, STRIP, FOOT = 34, 14, 36
TALLEST = 400
TRAIL_S = 6
REST_S = 1.5
"""The last frame stays up this long, so that the outcome can be read."""


class _Passed(NamedTuple):
    spot: Point
    frame: Frame


class _Stage:
    """One run's panel. It moves only forwards, and so holds little of a long run."""

    def __init__(self, run: Run, window: Window) -> None:
        self.run, self._window = run, window
        self._frames = frames(run, window)
        self.frame = next(self._frames)
        self._next: Frame | None = self.frame
        self._trail: deque[_Passed] = deque()
        self._bars = None if run.filmed else Bars(run)

    @property
    def aspect(self) -> float:
        if self._bars:
            return self._bars.ASPECT
        if not self.run.trace.scenes:
            return camera_view(self.run, 0, 240).width / 240
        left, bottom, right, top = self._scene(self.frame).view
        return abs((right - left) / (top - bottom or 1)) or 1

    def advance(self, time_s: float) -> None:
        while self._next is not None and self._next.time_s <= time_s + 1e-6:
            self.frame, self._next = self._next, next(self._frames, None)
            if self.frame.start:
                self._trail.clear()
            if self.run.trace.scenes and (spot := robot_spot(self._scene(self.frame))):
                self._trail.append(_Passed(spot, self.frame))
            while self._trail and self._trail[0].frame.time_s < self.frame.time_s - TRAIL_S:
                self._trail.popleft()

    def _scene(self, frame: Frame) -> Scene:
        return self.run.trace.scenes[frame.scene][1]

    def picture(self, width: int, height: int) -> Image.Image:
        if self._bars:
            return self._bars.picture(self.frame.row, width, height)
        if not self.run.trace.scenes:
            view = camera_view(self.run, self.frame.picture, height)
            return ImageOps.pad(view, (width, height), color=COLOURS["floor"])
        canvas, scene = Canvas(width, height, "floor", oversample=3), self._scene(self.frame)
        left, bottom, right, top = scene.view
        scale = min(width / (abs(right - left) or 1), height / (abs(top - bottom) or 1))
        colour = self.run.look.colour

        def place(point: Point) -> Point:
            x, y = point[0] - (left + right) / 2, point[1] - (bottom + top) / 2
            return width / 2 + x * scale, height / 2 - y * scale

        def draw(shapes: Iterator[Shape]) -> None:
            for shape in shapes:
                fill, points = COLOURS.get(shape.role, colour), list(map(place, shape.points))
                if shape.radius > 0 and points:
                    canvas.disc(points[0], max(shape.radius * scale, 1), fill)
                else:
                    canvas.polygon(points, fill)

        draw(shape for shape in scene.shapes if shape.role != "robot")
        trail = [(place(spot), frame) for spot, frame in self._trail]
        for spot, frame in trail:
            if frame.phase in ("hold", "wait"):
                canvas.disc(spot, 7, COLOURS[frame.phase])
        canvas.line([spot for spot, _ in trail], colour)
        for spot, frame in trail:
            if frame.seam:
                canvas.disc(spot, 3.2, COLOURS["paper"], colour)
        draw(shape for shape in scene.shapes if shape.role == "robot")
        if trail and self.frame.phase != "run":
            canvas.disc(trail[-1][0], 13, None, COLOURS[self.frame.phase])
        return canvas.finished()

    def strip(self, width: int, time_s: float) -> Image.Image:
        """The run so far as a bar, in the strategy's colour while it moves."""
        start_s, end_s = self._window
        times = start_s + (np.arange(width) + 0.5) * (end_s - start_s) / width
        run = self.run
        rows = np.maximum(np.searchsorted(run.time_s, times, "right") - 1, 0)
        unseen = (times > min(time_s, run.end_s)) | run.over[rows]
        paused = run.pauses[rows] & (times > run.time_s[rows] + run.period_s)
        fills = [COLOURS["floor"], COLOURS["wait"], COLOURS["hold"], run.look.colour]
        bar = Image.fromarray(
            np.select([unseen, paused, run.holds[rows]], [0, 1, 2], 3).astype(np.uint8)[None]
        )
        bar.putpalette(bytes.fromhex("".join(fill[1:] for fill in fills)))
        return bar.resize((width, 6))


def write_animation(
    path: str | os.PathLike[str],
    traces: Mapping[str, Trace],
    start_s: float = 0.0,
    seconds: float | None = None,
    speed: float = 1.0,
) -> None:
    """Film the traces' scenes, or else their cameras, or else their commands, as .gif or .mp4.

    The film follows the recorded times, not the count of steps: when `Sync` blocks, its picture
    stands still for just as long. `speed` below 1 is slow motion.
    """
    check_positive("speed", speed)
    runs = [run for run in runs_of(traces) if run.end_s]
    encode(path, _film(runs, window_of(runs, start_s, seconds), speed))


def _seam_sign() -> Image.Image:
    canvas = Canvas(10, 10, oversample=3)
    canvas.disc((5, 5), 4, COLOURS["paper"], COLOURS["ink"])
    return canvas.finished()


def _film(runs: Sequence[Run], window: Window, speed: float) -> Iterator[Image.Image]:
    stages = [_Stage(run, window) for run in runs]
    aspect = max(stage.aspect for stage in stages)
    rows = math.ceil(len(stages) / (2 if aspect > 2 else 4))
    columns = math.ceil(len(stages) / rows)
    width = (WIDTH - MARGIN) // columns - MARGIN
    height = 2 * max(round(min(width / aspect, TALLEST) / 2), 1)
    pitch = HEADING + height + STRIP
    clocks = " and ".join(sorted({run.trace.header.clock for run in runs}))
    about = f"{clocks} clock, " + ("real time" if speed == 1 else f"{speed:g}x speed")
    if len(latencies_ms := np.concatenate([run.timed_replies["latency_ms"] for run in runs])):
        about = f"median latency {np.median(latencies_ms):.0f} ms, {about}"
    ring = _seam_sign()
    for count in range(math.ceil((window.end_s - window.start_s) / speed * FPS - 1e-6) + 1):
        time_s = min(window.start_s + count * speed / FPS, window.end_s)
        canvas = Canvas(WIDTH, rows * pitch + FOOT)
        for index, stage in enumerate(stages):
            stage.advance(time_s)
            x, y = MARGIN + index % columns * (width + MARGIN), index // columns * pitch + HEADING
            used = canvas.pill((x + width, y - 15), stage.frame.caption, stage.frame.phase)
            canvas.name((x, y - 15), stage.run.look, width - used)
            canvas.image.paste(stage.picture(width, height), (x, y))
            canvas.image.paste(stage.strip(width, time_s), (x, y + height + 4))
        foot = rows * pitch + FOOT / 2 - 2
        after = canvas.legend((MARGIN, foot), {"hold": "Hold", "wait": "Nothing sent"})
        if any(run.trace.scenes for run in runs):
            canvas.image.paste(ring, (round(after), round(foot - 5)))
            canvas.text((after + 15, foot), "Seam between chunks", 12, COLOURS["muted"])
        canvas.text((WIDTH - MARGIN - 70, foot), about, 12, COLOURS["muted"], "rm")
        canvas.text((WIDTH - MARGIN, foot), clock_text(time_s), 16, COLOURS["ink"], "rm")
        yield canvas.image
    yield from [canvas.image] * round(REST_S * FPS)
