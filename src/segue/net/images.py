"""Camera frames on a slow link: lossless compression, and JPEG for those who ask."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from segue.core.errors import FormatError
from segue.core.observation import resize
from segue.core.policy import Observation
from segue.core.spec import Spec
from segue.net.arrays import checked_shape

MARK = b"__image__"
Pixels = NDArray[np.uint8]


def is_image(value: object) -> bool:
    """Whether `value` is `(..., height, width, 1 or 3)` bytes."""
    return (
        isinstance(value, np.ndarray)
        and value.dtype == np.uint8
        and value.ndim >= 3
        and value.shape[-1] in (1, 3)
        and value.size > 0
    )


def map_images(
    observation: Observation, spec: Spec, change: Callable[[Pixels], Any]
) -> dict[str, Any]:
    """Apply `change` to the declared images or, if nothing is declared, to all that look it."""
    changed = dict(observation)
    for key, value in observation.items():
        if isinstance(value, dict):
            changed[key] = map_images(value, spec, change)
        elif is_image(value) and (spec.observations is None or spec.observations[key].image):
            changed[key] = change(value)
    return changed


def fit(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    return pixels if pixels.shape[-3:-1] == size else resize(pixels, *size)


def compress(pixels: Pixels, jpeg: int | None = None) -> dict[bytes, Any]:
    """The map that stands for `pixels`: a JPEG of that quality per frame, or else lossless."""
    frames = pixels.reshape(-1, *pixels.shape[-3:])
    data = [_to_zstd(frame) if jpeg is None else _to_jpeg(frame, jpeg) for frame in frames]
    return {MARK: "zstd" if jpeg is None else "jpeg", b"shape": pixels.shape, b"data": data}


def expand(found: dict[Any, Any], reserve: Callable[[int], None]) -> Pixels:
    """Undo `compress`. `reserve` hears the size first, and no frame may outgrow it."""
    codec, shape, data = found[MARK], checked_shape(found.get(b"shape")), found.get(b"data")
    if not (
        isinstance(codec, str)
        and codec in ("zstd", "jpeg")
        and len(shape) >= 3
        and shape[-1] in (1, 3)
        and all(shape)
        and max(shape) < 65_536
        and isinstance(data, list)
        and len(data) == math.prod(shape[:-3])
        and all(isinstance(each, bytes | memoryview) for each in data)
    ):
        raise FormatError("An image needs a codec (zstd or jpeg), a shape, and data per frame.")
    reserve(math.prod(shape))
    frames = np.empty((len(data), *shape[-3:]), np.uint8)
    for frame, each in zip(frames, data, strict=True):
        (_from_zstd if codec == "zstd" else _from_jpeg)(each, frame)
    return frames.reshape(shape)


def _to_zstd(frame: Pixels) -> bytes:
    """Each row is sent as its difference from the one above, modulo 256, which is mostly small."""
    rows = frame.copy()
    rows[1:] -= frame[:-1]
    return zstandard.compress(rows.data, 1)


def _from_zstd(data: bytes, frame: Pixels) -> None:
    try:
        if zstandard.frame_content_size(data) != frame.size:
            raise FormatError(f"A compressed image does not have the shape {frame.shape}.")
        rows = np.frombuffer(zstandard.decompress(data), np.uint8).reshape(frame.shape)
    except zstandard.ZstdError:
        raise FormatError("A compressed image is damaged.") from None
    np.cumsum(rows, axis=0, dtype=np.uint8, out=frame)


def _to_jpeg(frame: Pixels, quality: int) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    image = Image.fromarray(frame if frame.shape[-1] == 3 else frame[..., 0])
    image.save(file, "JPEG", quality=quality)
    return file.getvalue()


def _from_jpeg(data: bytes, frame: Pixels) -> None:
    from PIL.JpegImagePlugin import JpegImageFile

    try:
        image = JpegImageFile(io.BytesIO(data))
        # A progressive file can hold any number of scans, each of which costs a whole pass.
        if (image.height, image.width, image.layers) != frame.shape or "progressive" in image.info:
            raise FormatError(f"An image is not a baseline JPEG of the shape {frame.shape}.")
        frame[:] = np.asarray(image).reshape(frame.shape)
    except (OSError, SyntaxError, ValueError):
        raise FormatError("A JPEG image is damaged.") from None
