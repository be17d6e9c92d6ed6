"""What the network comparisons and tests stand on: server processes, and a link that misbehaves."""

import queue
import random
import re
import select
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from segue.core.errors import LinkError

_PACKET_BYTES = 16_384
_RETRANSMIT_S = 0.2  # TCP hides a lost packet, at the price of at least this wait


@dataclass(frozen=True)
class Running:
    url: str
    process: "subprocess.Popen[str]"

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])


@contextmanager
def serving(*arguments: str, module: str = "segue", **popen: Any) -> Iterator[Running]:
    """Run `python -m module arguments…`, which prints its URL once it is ready."""
    command = [sys.executable, "-m", module, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            assert process.stdout is not None
            ready = select.select([process.stdout], [], [], 120)[0]
            if not (url := ready and re.search(r"wss?://\S+", process.stdout.readline())):
                raise LinkError(f"The server did not start: {' '.join(command)}")
            yield Running(url[0], process)
        finally:
            process.kill()


class Link(socketserver.ThreadingTCPServer):
    """A TCP proxy on loopback, in front of `port`. Its conditions apply to each direction.

    Args:
        delay_s: Added to every packet.
        jitter_s: The most that is added to that, at random.
        loss: The share of packets that have to be sent again.
        bits_per_s: The link's rate.
    """

    daemon_threads = True

    def __init__(
        self,
        port: int,
        *,
        delay_s: float = 0.0,
        jitter_s: float = 0.0,
        loss: float = 0.0,
        bits_per_s: float = float("inf"),
    ) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port, self.url = port, f"ws://127.0.0.1:{self.server_address[1]}"
        self.delay_s, self.jitter_s, self.loss, self.bits_per_s = (
            delay_s,
            jitter_s,
            loss,
            bits_per_s,
        )
        self._random, self._era, self._closed = random.Random(0), 0, threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def go_silent(self) -> None:
        """Leave the open connections half-open: nothing gets through, not even a close."""
        self._era += 1

    def server_close(self) -> None:
        self._closed.set()
        self.shutdown()
        super().server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 60) as server:
            threads = []
            for source, sink in ((request, server), (server, request)):
                source.settimeout(60)
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                wire: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
                for work, end in ((self._take, source), (self._deliver, sink)):
                    threads.append(
                        threading.Thread(target=work, args=(end, wire, self._era), daemon=True)
                    )
                    threads[-1].start()
            for thread in threads:
                thread.join(3600)

    def _take(self, source: socket.socket, wire: Any, era: int) -> None:
        free_at = 0.0
        with suppress(OSError):
            while packet := source.recv(_PACKET_BYTES):
                free_at = max(free_at, time.monotonic()) + len(packet) * 8 / self.bits_per_s
                late_s = self.delay_s + self._random.uniform(0, self.jitter_s)
                late_s += _RETRANSMIT_S * (self._random.random() < self.loss)
                wire.put((free_at + late_s, packet))
        wire.put((0.0, b""))

    def _deliver(self, sink: socket.socket, wire: Any, era: int) -> None:
        with suppress(OSError, queue.Empty):
            while True:
                due, packet = wire.get(timeout=90)
                if (wait_s := due - time.monotonic()) > 0:
                    time.sleep(wait_s)
                if era != self._era:
                    self._closed.wait(3600)
                    return
                if not packet:
                    return sink.shutdown(socket.SHUT_WR)
                sink.sendall(packet)
