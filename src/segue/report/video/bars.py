"""The panel of a run that has no scene and no camera: its commands, as bars."""

import math

import numpy as np
from PIL import Image

from segue.report.runs import Run
from segue.report.style import COLOURS
from segue.report.video.canvas import Canvas, text_width

CAPTION = "Commands, from least to greatest"
SIDE, HEADING, FOOT, TYPE = 8, 24, 20, 11


class Bars:
    """Each dimension's bar spans that dimension's own range over the run."""

    ASPECT = 2.6

    def __init__(self, run: Run) -> None:
        self._run, actions = run, run.trace.actions
        self._least, span = actions.min(axis=0), np.ptp(actions, axis=0)
        self._span = np.where(span > 0, span, 1)

    def labels(self, pitch: float) -> dict[int, str]:
        """The joints' names if they all fit, and else as many of their numbers as do."""
        space = self._run.trace.header.spec.actions
        if space.names and all(text_width(name, TYPE) < pitch - 2 for name in space.names):
            return dict(enumerate(space.names))
        every = math.ceil((text_width(str(space.dim), TYPE) + 6) / pitch)
        return {dim: str(dim) for dim in range(0, space.dim, every)}

    def picture(self, row: int, width: int, height: int) -> Image.Image:
        canvas, muted = Canvas(width, height, "floor"), COLOURS["muted"]
        shares = (self._run.trace.actions[row] - self._least) / self._span
        pitch, floor = (width - 2 * SIDE) / len(shares), height - FOOT
        for dim, share in enumerate(shares):
            left, right = (SIDE + (dim + edge) * pitch for edge in (0.15, 0.85))
            top = floor - 2 - share * (floor - 2 - HEADING)
            canvas.box(left, HEADING, right, floor, COLOURS["run"])
            canvas.box(left, top, right, floor, self._run.look.colour)
        for dim, label in self.labels(pitch).items():
            canvas.text((SIDE + (dim + 0.5) * pitch, floor + FOOT / 2), label, TYPE, muted, "mm")
        canvas.text((SIDE, HEADING / 2), CAPTION, TYPE, muted)
        return canvas.image
