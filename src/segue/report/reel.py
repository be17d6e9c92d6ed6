"""A run's frames, packed for the page's player."""

import base64
import io
from typing import Any

from segue.report.frames import camera_view, frames, robot_spot
from segue.report.runs import Run, Window

MOST_PICTURES = 80
PICTURE_HEIGHT = 180


def reel(run: Run, window: Window) -> dict[str, Any]:
    """Frames point to scenes or pictures, and scenes to shapes, so nothing is stored twice."""
    shapes: dict[tuple[Any, ...], int] = {}
    images: list[dict[str, Any]] = []
    packed, shown, shown_s = [], -1, -float("inf")
    least_gap_s = (window.end_s - window.start_s) / MOST_PICTURES
    for frame in frames(run, window):
        if run.trace.scenes:
            if frame.scene != shown:
                images.append(_scene(run, frame.scene, shapes))
                shown = frame.scene
        elif frame.picture != shown and frame.time_s - shown_s >= least_gap_s:
            images.append({"picture": _thumbnail(run, frame.picture)})
            shown, shown_s = frame.picture, frame.time_s
        packed.append(
            {
                "time": round(frame.time_s, 4),
                "phase": frame.phase,
                "caption": frame.caption,
                "seam": frame.seam,
                "start": frame.start,
                "image": len(images) - 1,
            }
        )
    return {"frames": packed, "images": images, "shapes": list(shapes)}


def _scene(run: Run, index: int, shapes: dict[tuple[Any, ...], int]) -> dict[str, Any]:
    _, scene = run.trace.scenes[index]
    unit = 1e4 / (abs(scene.view[2] - scene.view[0]) or 1)  # finer than any screen
    listed = []
    for shape in scene.shapes:
        numbers = (shape.radius, *(each for point in shape.points for each in point))
        plain = (shape.role, *(round(number * unit) for number in numbers))
        listed.append(shapes.setdefault(plain, len(shapes)))
    spot = robot_spot(scene)
    return {
        "view": [round(edge * unit) for edge in scene.view],
        "spot": spot and [round(each * unit) for each in spot],
        "shapes": listed,
    }


def _thumbnail(run: Run, index: int) -> str:
    jpeg = io.BytesIO()
    camera_view(run, index, PICTURE_HEIGHT).save(jpeg, "jpeg", quality=70)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
