"""The few things that a frame is drawn with. Shapes are oversampled, since Pillow's are jagged."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

from segue.report.style import COLOURS, DARK, Look

Point = tuple[float, float]

WIDTH = 960
MARGIN = 16


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@lru_cache(maxsize=4096)
def text_width(text: str, size: int) -> float:
    return _font(size).getlength(text)


def ink_on(fill: str) -> str:
    return COLOURS["paper" if fill in DARK else "ink"]


class Canvas:
    """Coordinates are pixels of the finished image, with y down."""

    def __init__(self, width: int, height: int, fill: str = "paper", oversample: int = 1) -> None:
        self.image = Image.new("RGB", (width * oversample, height * oversample), COLOURS[fill])
        self._pen, self._scale = ImageDraw.Draw(self.image), oversample

    def finished(self) -> Image.Image:
        return self.image.reduce(self._scale)

    def _scaled(self, points: Sequence[Point]) -> list[Point]:
        return [(x * self._scale, y * self._scale) for x, y in points]

    def box(self, left: float, top: float, right: float, bottom: float, colour: str) -> None:
        """The right and bottom edges are left out, so that neighbours tile."""
        left, top, right, bottom = (round(e * self._scale) for e in (left, top, right, bottom))
        if left < right and top < bottom:
            self._pen.rectangle((left, top, right - 1, bottom - 1), colour)

    def disc(self, at: Point, radius: float, fill: str | None, edge: str | None = None) -> None:
        corners = self._scaled([(at[0] + each, at[1] + each) for each in (-radius, radius)])
        self._pen.ellipse(corners, fill, edge, round((1.5 + (fill is None)) * self._scale))

    def polygon(self, points: Sequence[Point], colour: str) -> None:
        if len(points) > 2:
            self._pen.polygon(self._scaled(points), colour)

    def line(self, points: Sequence[Point], colour: str) -> None:
        self._pen.line(self._scaled(points), colour, 2 * self._scale)

    def text(self, at: Point, text: str, size: int, colour: str, anchor: str = "lm") -> None:
        """Only on a canvas that is not oversampled: type has its own smoothing."""
        mask = _lettering(" ".join(text.split()), size)
        left = at[0] - {"l": 0, "m": mask.width / 2, "r": mask.width}[anchor[0]]
        self.image.paste(colour, (round(left), round(at[1] - mask.height / 2)), mask)

    def name(self, at: Point, look: Look, room: float) -> None:
        name = look.name[:120]
        while len(name) > 3 and text_width(name, 16) > room - 16:
            name = name[:-4] + "..."
        self.box(at[0], at[1] - 7, at[0] + 4, at[1] + 7, look.colour)
        self.text((at[0] + 11, at[1]), name, 16, COLOURS["ink"])

    def pill(self, right: Point, text: str, phase: str) -> float:
        """A phase's caption, ending at `right`. Gives its width."""
        (x, y), width = right, text_width(text, 13) + 18
        self._pen.rounded_rectangle((x - width, y - 10, x, y + 10), 5, COLOURS[phase])
        self.text((x - width / 2, y), text, 13, ink_on(phase), "mm")
        return width

    def legend(self, at: Point, meanings: Mapping[str, str]) -> float:
        """Gives the x at which more could follow."""
        x, y = at
        for fill, meaning in meanings.items():
            self.box(x, y - 5, x + 10, y + 5, COLOURS[fill])
            self.text((x + 15, y), meaning, 12, COLOURS["muted"])
            x += text_width(meaning, 12) + 30
        return x


@lru_cache(maxsize=4096)
def _lettering(text: str, size: int) -> Image.Image:
    """Setting type is the slowest part of a frame, and most of it repeats."""
    mask = Image.new("L", (math.ceil(text_width(text, size)) + 1, 2 * size))
    ImageDraw.Draw(mask).text((0, size), text, 255, _font(size), "lm")
    return mask
