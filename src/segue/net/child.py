"""A local policy in a child process, reached as a remote one is, so it cannot hold our GIL.

The parent writes one line of JSON to the child's standard input: the source, the loader's options
and a random key. The child answers with one line: its URL, or why it could not start.
"""

import json
import os
import secrets
import select
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from segue.core.errors import ConfigError, LinkError, PolicyError, SegueError
from segue.core.policy import Policy, Request
from segue.core.spec import Rows
from segue.net import limits, protocol
from segue.net.client import connect

_LOAD_S = 600.0  # a large model may have to be read, or fetched, first

# The child takes our import path before it imports anything. Python would put the working
# directory first, where a user's `queue.py` or `secrets.py` would replace the standard one.
_PROGRAM = """\
import sys
sys.path[:], sys.argv[1:] = sys.argv[1:], []
import segue, segue.net.child
segue.net.child.serve_parent(segue.load)
"""


def isolate(source: str, **options: Any) -> "Isolated":
    """Load `source` with `options` in a child process, which ends when this one does."""
    return Isolated(source, options)


class Isolated:
    """The parent's side. It is a `Policy`."""

    def __init__(self, source: str, options: dict[str, Any]) -> None:
        key = secrets.token_urlsafe(32)
        order = {"source": source, "options": options, "key": key}
        try:
            line = json.dumps(order, default=os.fspath).encode() + b"\n"
        except TypeError:
            raise ConfigError(
                f"An isolated policy's options must be plain data, as in JSON, not {options!r}."
            ) from None
        # In a session of its own, the child does not hear the terminal's Ctrl-C, so it answers
        # until the robot has stopped.
        self.process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._stop = weakref.finalize(self, _stop, self.process, os.getpid())
        try:
            self.url = self._await_url(source, line)
            # The link cannot fail, so a slow answer is only ever worth waiting for.
            self._remote = connect(self.url, api_key=key, compress=False, timeout=limits.STARTUP_S)
        except BaseException:
            self._stop()
            raise
        self.name, self.spec = self._remote.name, self._remote.spec
        self.fingerprint = getattr(self._remote, "fingerprint", "")
        self.reflex = getattr(self._remote, "reflex", None)
        self.max_delay = getattr(self._remote, "max_delay", 0)

    def _await_url(self, source: str, order: bytes) -> str:
        assert self.process.stdin is not None and self.process.stdout is not None
        with suppress(BrokenPipeError):
            self.process.stdin.write(order)
            self.process.stdin.flush()
        if not select.select([self.process.stdout], [], [], _LOAD_S)[0]:
            raise PolicyError(f"{source!r} did not load in {_LOAD_S:.0f} s.")
        if not (line := self.process.stdout.readline()):
            raise PolicyError(f"The process for {source!r} ended while loading; see its output.")
        if "error" in (answer := json.loads(line)):
            raise protocol.error_from(answer["error"])
        return str(answer["url"])

    @property
    def timing(self) -> dict[str, float]:
        return self._remote.timing

    def predict(self, request: Request) -> Rows:
        return self.predict_batch([request])[0]

    def predict_batch(self, requests: Sequence[Request]) -> Rows:
        try:
            if self.process.poll() is None:  # else its port may be someone else's by now
                return self._remote.predict_batch(requests)
        except LinkError:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.5)
            if self.process.returncode is None:
                raise
        raise PolicyError(
            f"The process of {self.name!r} ended with status {self.process.returncode}."
        )

    def close(self) -> None:
        self._remote.close()
        self._stop()

    def __enter__(self) -> "Isolated":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _stop(process: "subprocess.Popen[bytes]", parent: int) -> None:
    if os.getpid() != parent:  # a fork of the parent is leaving
        return
    with process:
        process.terminate()
        try:
            process.wait(2)
        except subprocess.TimeoutExpired:
            process.kill()


def serve_parent(load: Callable[..., Policy]) -> None:
    """The child's side: serve `load(source, **options)` to the holder of the key."""
    from segue.net.server import Server

    to_parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the policy prints must not be taken for our answer
    order = json.loads(sys.stdin.readline())
    source = order["source"]
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with to_parent:
        try:
            server = Server(port=0, api_key=order["key"], private=True)
            server.prepare(load(source, **order["options"]), source)
        except SegueError as error:
            print(json.dumps({"error": protocol.error_text(error)}), file=to_parent)
            return
        print(json.dumps({"url": server.url}), file=to_parent)
    server.serve()


def _exit_with_parent() -> None:
    os.read(0, 1)  # the parent writes no more, so this returns when it is gone, even by kill -9
    os._exit(0)
