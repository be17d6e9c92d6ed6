"""The workers of one machine: this process, and a child for each further core."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from segue.workers.child import Child, Lost
from segue.workers.job import ATTEMPTS, TIMEOUT_S, Arguments, Done, given_up

log = logging.getLogger("segue")


class LocalPool:
    """The caller starts on the jobs at once, and each child joins in when it has started.

    So a few short jobs never wait for a process to start. One thread looks after each child.
    """

    def __init__(self, function: Callable[..., Any], count: int) -> None:
        self._function, self._count = function, count
        self._changed = threading.Condition()
        self._waiting: deque[tuple[int, Arguments, Done]] = deque()
        self._threads: list[threading.Thread] = []
        self._children: list[Child] = []
        self._away = self._given_up = 0
        self._error: Exception | None = None
        self._closed = False

    def __enter__(self) -> "LocalPool":
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for child in self._children:
            child.close()
        for thread in self._threads:
            thread.join(10)

    def run(self, jobs: Sequence[Arguments], done: Done) -> None:
        with self._changed:
            self._waiting.extend((index, job, done) for index, job in enumerate(jobs))
            self._changed.notify_all()
        while len(self._threads) < min(self._count, len(jobs)) - 1:
            self._threads.append(threading.Thread(target=self._look_after, daemon=True))
            self._threads[-1].start()
        # One thread, as in a child: a sum's last bit must not depend on where the job ran.
        with threadpool_limits(1):
            while True:
                with self._changed:
                    if self._error or not self._waiting:
                        break
                    index, job, _ = self._waiting.popleft()
                result = self._function(*job)
                with self._changed:
                    done(index, result)
        with self._changed:
            self._changed.wait_for(lambda: self._error or not self._away, ATTEMPTS * TIMEOUT_S)
        if self._error:
            raise self._error
        if self._given_up:
            raise given_up(self._given_up)

    def _look_after(self) -> None:
        try:
            child: Child | None = self._start()
            while taken := self._take():
                child = self._see_through(child, *taken)
        except Lost as error:
            self._warn(f"{error} The other workers go on.")
        except Exception as error:  # noqa: BLE001  (`run` raises it)
            with self._changed:
                self._error = self._error or error
                self._changed.notify_all()

    def _start(self) -> Child:
        with self._changed:
            if self._closed:
                raise Lost("The pool has closed.")
            self._children.append(child := Child())
        child.call(callable, self._function)  # to receive the function is to import its module
        return child

    def _take(self) -> tuple[int, Arguments, Done] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed, TIMEOUT_S)
            if self._closed or self._error or not self._waiting:
                return None
            self._away += 1
            return self._waiting.popleft()

    def _see_through(
        self, child: Child | None, index: int, job: Arguments, done: Done
    ) -> Child | None:
        """A lost job goes to a new child, never to the caller, whom it might take down too."""
        for _ in range(ATTEMPTS):
            try:
                child = child or self._start()
                result = child.call(self._function, *job)
                break
            except Lost as error:
                child = None
                self._warn(f"{error} Only its job is lost.")
        with self._changed:
            if child is None:
                self._given_up += 1
            elif not self._closed:
                done(index, result)
            self._away -= 1
            self._changed.notify_all()
        return child

    def _warn(self, message: str) -> None:
        if not self._closed:
            log.warning(message)
