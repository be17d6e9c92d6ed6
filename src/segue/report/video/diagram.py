"""The pipeline as a film: each box appears when the robot first knew of it."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence

from PIL import Image

from segue.control.trace import Trace
from segue.core.errors import ConfigError
from segue.report.pipeline import LANES, LEGEND, ROBOT, SERVER, Box, boxes
from segue.report.runs import Run, Window, runs_of, window_of
from segue.report.style import COLOURS, clock_text
from segue.report.video.canvas import MARGIN, WIDTH, Canvas, ink_on, text_width
from segue.report.video.encode import FPS, encode

GUTTER, AXIS, HEADING, STRIP, FOOT = 64, 26, 28, 142, 34
PAGE_TICKS = 36
"""As many as fit with their labels."""
MOST_PAGES = 4
FRAMES_PER_TICK = 3
REST_S = 1.5


def write_pipeline(
    path: str | os.PathLike[str],
    traces: Mapping[str, Trace],
    start_s: float = 0.0,
    seconds: float | None = None,
) -> None:
    """Film the traces' requests, chunks and commands on one clock, in slow motion.

    The file is a .gif or an .mp4. By default it covers two horizons, rounded up to whole
    screenfuls but no more than four, and it turns the page as it goes.
    """
    runs = [run for run in runs_of(traces) if run.end_s]
    if runs and not any(run.trace.requests for run in runs):
        raise ConfigError("There is no pipeline to draw: no trace holds a request.")
    if seconds is None and runs:
        horizon = max(run.trace.header.spec.horizon for run in runs)
        seconds = min(math.ceil(2 * horizon / PAGE_TICKS), MOST_PAGES) * _page_s(runs)
    encode(path, _film(runs, window_of(runs, start_s, seconds)))


def _page_s(runs: Sequence[Run]) -> float:
    return PAGE_TICKS * min(run.period_s for run in runs)


def _film(runs: Sequence[Run], window: Window) -> Iterator[Image.Image]:
    page_s = _page_s(runs)
    frame_s = page_s / PAGE_TICKS / FRAMES_PER_TICK
    for number in range(math.ceil((window.end_s - window.start_s) / page_s - 1e-6)):
        page = Window(window.start_s + number * page_s, window.start_s + (number + 1) * page_s)
        found = [boxes(run, page) for run in runs]
        end_s = min(page.end_s, window.end_s)
        for count in range(1, math.ceil((end_s - page.start_s) / frame_s - 1e-6) + 1):
            frame = _frame(runs, found, page, min(page.start_s + count * frame_s, end_s))
            yield frame
        yield from [frame] * round(REST_S * FPS)


def _frame(
    runs: Sequence[Run], found: Sequence[Sequence[Box]], page: Window, now_s: float
) -> Image.Image:
    bottom = AXIS + len(runs) * STRIP
    canvas, muted = Canvas(WIDTH, bottom + FOOT), COLOURS["muted"]
    page_s = page.end_s - page.start_s

    def x(time_s: float) -> float:
        share = min(max((time_s - page.start_s) / page_s, 0), 1)
        return GUTTER + share * (WIDTH - MARGIN - GUTTER)

    for tick in range(0, PAGE_TICKS - 5, 10):
        time_s = page.start_s + tick * page_s / PAGE_TICKS
        canvas.box(x(time_s), 8, x(time_s) + 1, AXIS - 4, COLOURS["rule"])
        canvas.text((x(time_s) + 5, 15), clock_text(time_s), 12, muted)
    slowed = 1 / (page_s / PAGE_TICKS / FRAMES_PER_TICK * FPS)
    canvas.text((WIDTH - MARGIN, 15), f"slowed {slowed:.2g}x", 12, muted, "rm")
    for index, (run, its_boxes) in enumerate(zip(runs, found, strict=True)):
        y = AXIS + index * STRIP + HEADING
        canvas.name((MARGIN, y - 14), run.look, WIDTH - 2 * MARGIN)
        for lane, (top, under) in LANES.items():
            canvas.text((MARGIN, y + (top + under) / 2), lane, 11, muted)
        for top, under in (SERVER, ROBOT):
            canvas.box(GUTTER, y + top, WIDTH - MARGIN, y + under, COLOURS["floor"])
        for box in its_boxes:
            if box.born_s < now_s - 1e-9:
                # What the server and the robot do takes time. A chunk's rows come all at once.
                grows = box.top == SERVER[0] or box.bottom == ROBOT[1]
                end_s = min(box.end_s, now_s) if grows else box.end_s
                _draw(canvas, box, x(box.start_s), x(end_s), y)
        canvas.box(x(now_s) - 1, y - 3, x(now_s) + 1, y + ROBOT[1] + 3, COLOURS["ink"])
    canvas.legend((MARGIN, bottom + FOOT / 2 - 2), LEGEND)
    return canvas.image


def _draw(canvas: Canvas, box: Box, left: float, right: float, y: float) -> None:
    if box.fill:
        canvas.box(left, y + box.top, right - (right - left > 5), y + box.bottom, COLOURS[box.fill])
    if box.label and text_width(box.label, 10) < right - left:
        colour = COLOURS["muted"] if box.fill == "trimmed" else ink_on(box.fill)
        at = (left + right) / 2, y + (box.top + box.bottom) / 2
        canvas.text(at, box.label, 10, colour, "mm")
