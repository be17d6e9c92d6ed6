"""`segue g1 sim` and `segue g1 deploy` side by side on loopback, with a scripted operator."""

import json
import queue
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from segue.control.pacing import ticks
from segue.core.checks import check_int, check_positive
from segue.core.errors import StalledError, needs_extra
from segue.g1.command import RANGES
from segue.g1.controller import Controller
from segue.g1.onboard.bus import LOOPBACK, Network
from segue.g1.onboard.safety import Limits

with needs_extra("g1-sim"):
    import psutil

SEND_HZ = 10
SWITCH_S = 4
PATIENCE_S = 60


@dataclass(frozen=True)
class Rehearsal:
    """What happened.

    Attributes:
        deploy: Its figures, as `--json` writes them, and `sim` likewise.
        fault: What ended the run early, if anything did.
        memory_mb: (samples, 2): the resident memory of the controller and of its watchdog.
    """

    deploy: dict[str, Any]
    sim: dict[str, Any]
    fault: str | None
    switches: int
    memory_mb: list[tuple[float, float]]

    @property
    def running_ticks(self) -> int:
        return self.deploy["ticks"].get("Running", 0)

    @property
    def share_inside(self) -> float:
        return self.deploy["running_ticks_inside_20_ms"] / max(self.running_ticks, 1)

    @property
    def growth_mb(self) -> float:
        """Of both processes, from a tenth of the way through the run to its end."""
        total = np.sum(self.memory_mb, axis=1)
        return float(total[-1] - total[len(total) // 10])


class _Child:
    """One `segue g1` command."""

    def __init__(self, folder: Path, name: str, *options: str) -> None:
        self._name, self._figures = name, folder / f"{name}.json"
        self.process = subprocess.Popen(
            [sys.executable, "-m", "segue", "g1", name, f"--json={self._figures}", *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.last = ""
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self.process.stdout or ():
            self.lines.put(line.decode())

    def heard(self) -> Iterator[str]:
        while not self.lines.empty():
            self.last = self.lines.get().strip()
            yield self.last
        if self.process.poll() is not None:
            raise StalledError(f"`segue g1 {self._name}` ended with {self.process.returncode}.")

    def expect(self, start: str, typing: bytes = b"") -> str:
        """Wait for a line, and meanwhile type the same request again and again."""
        for _ in ticks(SEND_HZ, SEND_HZ * PATIENCE_S):
            if found := next((line for line in self.heard() if line.startswith(start)), None):
                return found
            if self.process.stdin:
                self.process.stdin.write(typing)
        raise StalledError(f"`segue g1 {self._name}` never said {start!r}, but {self.last!r}.")

    def figures(self) -> dict[str, Any]:
        self.close()
        return json.loads(self._figures.read_text())

    def close(self) -> None:
        self.process.terminate()
        self.process.wait(PATIENCE_S)


def programme(behaviours: Sequence[str], seed: int) -> Iterator[dict[str, Any]]:
    """A velocity and a behaviour in turn. Every behaviour comes once before any comes again."""
    rng = np.random.default_rng(seed)
    low, high = np.transpose([RANGES[axis] for axis in ("vx", "vy", "wz")])
    while True:
        for text in rng.permutation(behaviours).tolist():
            yield {"text": "walk", "velocity": rng.uniform(0.7 * low, 0.7 * high, 3).tolist()}
            yield {"text": text}


def rehearse(
    policy: str = "g1",
    duration_s: float = 600.0,
    domain: int = 17,
    seed: int = 0,
    limits: Limits | None = None,
    record: Path | None = None,
) -> Rehearsal:
    """Arm the simulated robot and keep it moving. A trace is always recorded, as on a real run."""
    check_positive("The duration", duration_s)
    check_int("seed", seed, least=0)
    where = f"--domain={Network(LOOPBACK, domain).domain}"
    commands = programme(Controller.load(policy).behaviours, seed)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sim = stack.enter_context(closing(_Child(folder, "sim", where, f"--seed={seed}")))
        sim.expect("The robot hangs")
        options = [
            *(f"--policy={policy}", "--mode=control", f"--interface={LOOPBACK}", where),
            *("--udp.port=0", f"--record={record or folder / 'trace.mcap'}"),
            *(f"--limits.{name}={value}" for name, value in vars(limits or Limits()).items()),
        ]
        deploy = stack.enter_context(closing(_Child(folder, "deploy", *options)))
        port = int(deploy.expect("commands:").rpartition(":")[2])
        deploy.expect("settled:", typing=b"ready\n")
        deploy.expect("stage: Running", typing=b"run\n")

        sender = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        controller = psutil.Process(deploy.process.pid)
        watchdog, memory_mb = controller.children()[0], []
        said, fault, switches = "", None, 0
        for turn in ticks(SEND_HZ, max(round(duration_s * SEND_HZ), 1)):
            if turn % (SWITCH_S * SEND_HZ) == 0:
                packet, switches = json.dumps(next(commands)).encode(), switches + 1
            sender.sendto(packet, ("127.0.0.1", port))
            if turn % SEND_HZ == 0:
                memory_mb.append(
                    (controller.memory_info().rss / 1e6, watchdog.memory_info().rss / 1e6)
                )
            for line in deploy.heard():
                fault, said = said if line == "stage: Passive" else fault, line
            if fault:
                break
        return Rehearsal(deploy.figures(), sim.figures(), fault, switches, memory_mb)
