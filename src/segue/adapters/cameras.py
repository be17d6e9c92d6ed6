"""Reading a camera on a thread of its own, so that the control loop never waits for a frame."""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import ObservationError

FIRST_FRAME_S = 10.0


class Feed:
    """The newest frame of a camera, and the `time.monotonic()` at which it came.

    A camera that fails or hangs keeps its last frame, whose age then tells the executor not to
    plan from it. It is tried again until the feed is closed.

    Args:
        name: The camera's name, for messages.
        read: Gives a frame. It may block.
        hz: The control rate. The camera is read at most four times a tick.
    """

    def __init__(self, name: str, read: Callable[[], Any], hz: float) -> None:
        self._name, self._read, self._pause_s = name, read, 0.25 / hz
        self._newest: tuple[NDArray[Any], float] | None = None
        self._error: Exception | None = None
        self._ready, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._pump, name=f"camera {name}", daemon=True)
        self._thread.start()

    def newest(self) -> tuple[NDArray[Any], float]:
        """Only the first frame is waited for."""
        self._ready.wait(FIRST_FRAME_S)
        if self._newest is None:
            cause = f": {self._error!r}" if self._error else "."
            raise ObservationError(
                f"The camera {self._name!r} gave no frame in {FIRST_FRAME_S:g} s{cause}"
            ) from self._error
        return self._newest

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1.0)

    def _pump(self) -> None:
        while not self._closed.wait(self._pause_s):
            try:
                frame = self._read()
            except Exception as error:  # noqa: BLE001  the frame's age carries the failure on
                self._error = error
                continue
            if frame is not None:
                self._newest = np.array(frame), time.monotonic()  # drivers reuse their buffers
                self._ready.set()
