"""What a deployment did, told once to the trace, the figures and the operator."""

from collections import Counter, deque
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segue.control.histogram import Histogram
from segue.control.messages import Event, Header, Tick
from segue.control.recording import TraceWriter
from segue.core.spec import ActionSpace, Spec
from segue.g1 import robot
from segue.g1.command import Command
from segue.g1.onboard.safety import Fault, Stage, Supervisor

SPEC = Spec(robot.HZ, 1, ActionSpace(robot.DOF, "position", measured="q", names=robot.JOINTS))


class Timing(NamedTuple):
    """One tick's, in seconds."""

    callback: float
    """From taking the state message to the command having left."""
    tick: float
    """From when the tick was due to the command having left."""
    deferred: float
    """The policy's work after that."""
    delay: float
    """What the policy was told to make up for."""


class Journal:
    """Memory does not grow with the length of a run, and no call waits."""

    def __init__(self, record: Path | None, policy: str, settings: dict[str, Any]) -> None:
        self.notices: deque[str] = deque(maxlen=100)
        """Lines for the operator, which another thread prints."""
        self.stages: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self.steps = self.overruns = 0
        self.timings = {name: Histogram() for name in Timing._fields}
        """In milliseconds, over the ticks in which the policy ran."""
        self._stage, self._inside = Stage.PASSIVE, 0
        self._fault: Fault | None = None
        self._writer = record and TraceWriter(record, Header(SPEC, policy, "onboard", settings))

    def event(self, now_s: float, kind: str, detail: str) -> None:
        self.notices.append(f"{kind}: {detail}")
        if self._writer:
            self._writer.write(now_s, Event(self.steps, kind, detail))

    def follow(self, now_s: float, supervisor: Supervisor) -> None:
        """Note a refusal, a fault or a change of stage."""
        if supervisor.refusal:
            self.event(now_s, "refused", supervisor.refusal)
        if (fault := supervisor.fault) and fault != self._fault:
            self.faults[fault.kind] += 1
            self.event(now_s, fault.kind, fault.detail)
        self._fault = fault
        if supervisor.stage is not self._stage:
            self._stage = supervisor.stage
            self.event(now_s, "stage", self._stage.value)

    def tick(
        self,
        now_s: float,
        sensed: tuple[robot.State, np.ndarray],
        command: Command,
        target: np.ndarray | None,
        timing: Timing,
        overran: bool,
    ) -> None:
        """Damping has no target, so the trace shows it as a hold at the measured angles."""
        running = self._stage is Stage.RUNNING
        self.stages[self._stage.value] += 1
        self.overruns += overran
        if running:
            self._inside += timing.tick <= robot.DT
            for histogram, seconds in zip(self.timings.values(), timing, strict=True):
                histogram.add(seconds * 1e3)
        if self._writer:
            state, torque = sensed
            numbers = {**vars(state), "torque": torque, "command": command.velocity}
            seen: dict[str, Any] = {
                key: np.round(value, 5) for key, value in numbers.items() if value is not None
            }
            for name, seconds in timing._asdict().items():
                seen[f"{name}_ms"] = round(seconds * 1e3, 3)
            seen |= {"prompt": command.text, "stage": self._stage.value}
            action = (state.q if target is None else target).tolist()
            chunk = 0 if running else -1
            self._writer.write(now_s, Tick(self.steps, self.steps, action, chunk, chunk, seen))
        self.steps += 1

    def stats(self) -> dict[str, Any]:
        return {
            "ticks": dict(self.stages),
            "running_ticks_inside_20_ms": self._inside,
            "overruns": self.overruns,
            "faults": dict(self.faults),
            "dropped_trace_messages": self._writer.dropped if self._writer else 0,
            **{name: histogram.summary("_ms") for name, histogram in self.timings.items()},
        }

    def close(self) -> None:
        if self._writer:
            self._writer.close()
