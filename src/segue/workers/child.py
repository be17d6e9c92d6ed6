"""A process on one core that calls functions for its parent, and dies with it."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import cloudpickle
from loky.backend import get_context

from segue.core.errors import WorkerError
from segue.workers.job import TIMEOUT_S, attempt

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Lost(WorkerError):
    """The process ended before it answered."""


class Child:
    """One thread at a time may `call` it, and any may `close` it."""

    def __init__(self) -> None:
        context = get_context("loky")  # unlike spawn, it does not run the user's script again
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), env=ONE_THREAD)
        self._process.start()
        theirs.close()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        message = cloudpickle.dumps((function, *arguments))
        try:
            self._pipe.send_bytes(message)
            if not self._pipe.poll(TIMEOUT_S):
                raise WorkerError(f"A job has run for {TIMEOUT_S // 3600} hours. Make it smaller.")
            answer = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise Lost(f"The worker process {self._process.pid} has died.") from error
        return answer.result()

    def close(self) -> None:
        self._process.terminate()
        self._process.join(10)


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends this
    messages: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, messages), daemon=True).start()
    while True:
        pipe.send(attempt(_call, messages.get()))


def _call(message: bytes) -> Any:
    function, *arguments = cloudpickle.loads(message)
    return function(*arguments)


def _listen(pipe: Connection, messages: SimpleQueue[bytes]) -> None:
    with suppress(EOFError, OSError):
        while True:
            messages.put(pipe.recv_bytes())
    os._exit(1)  # the parent has gone
