"""The humanoid's controller: a state in, PD targets out, fifty times a second."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from segue.core.errors import ConfigError, ObservationError, PolicyError
from segue.g1 import robot
from segue.g1.command import Command
from segue.g1.motion import Future
from segue.g1.packed import Description, Function, Packed
from segue.g1.pilot import Order, Pilot
from segue.g1.settings import Sampling
from segue.g1.text import interpreter_for


class _Lag:
    """The target that the motors had when a state was measured, if targets take a delay to arrive.

    Shown its newest target instead, the policy thinks that its stride is further on than it is, and
    hurries until it falls. The old targets are mixed with binomial weights whose mean age is the
    delay: a single one would split the ticks into interleaved loops that drift apart.
    """

    def __init__(self, max_delay_ticks: int) -> None:
        self._span = max(2 * max_delay_ticks, 1)
        self._ages = np.arange(self._span + 1)
        self._ways = np.array([math.comb(self._span, age) for age in self._ages], float)

    def steady(self, target: np.ndarray) -> np.ndarray:
        return np.tile(target, (self._span + 1, 1))

    def __call__(self, sent: np.ndarray, delay_s: float) -> np.ndarray:
        share = delay_s / robot.DT / self._span
        return (self._ways * share**self._ages * (1 - share) ** self._ages[::-1]) @ sent


class Controller:
    """Runs a PredActor policy on one robot. It starts with the command "stand".

    `command` may be set from any thread. Everything else belongs to the control thread.

    Attributes:
        kp: The PD gains that the targets are meant for.
        kd: Likewise.
        default_pose: The posture to start from.
        behaviours: The names of all that it can do. Each is a text that needs no download.
        max_delay_s: The greatest `delay_s`.
    """

    def __init__(self, description: Description, graphs: Mapping[str, Function]) -> None:
        self.description, self._graphs = description, graphs
        self.kp, self.kd = robot.KP.copy(), robot.KD.copy()
        self.default_pose = robot.DEFAULT_POSE.copy()
        self.behaviours = description.vocabulary.names
        self.max_delay_s = description.sampling.max_delay_ticks * robot.DT
        self._lag = _Lag(description.sampling.max_delay_ticks)
        self._interpreter = interpreter_for(description.behaviours)
        self._worker = futures.ThreadPoolExecutor(1, "segue-text")
        self._newest = object()
        self.command = Command()
        self.reset()

    @classmethod
    def load(
        cls,
        source: str | Path = "g1",
        *,
        eager: bool = False,
        sampling: Sampling | None = None,
        costs: Sequence[Callable[[Any], Any]] = (),
        device: str = "cpu",
    ) -> "Controller":
        """Load the shipped policy or a bundle folder. Each option runs it in PyTorch instead.

        Args:
            eager: Run the PyTorch definition that the bundle was compiled from.
            sampling: Other steps, levels or text guidance than the bundle's.
            costs: Differentiable functions of the predicted motion, to be steered down. See
                `segue.g1.model.guidance.Cost`.
            device: A torch device, such as cuda.
        """
        packed = Packed.open(source)
        if not (eager or sampling or costs or device != "cpu"):
            names = ("act", "roll") if packed.sampling.rolling else ("act",)
            return cls(packed.description, {name: packed.bundle.graph(name) for name in names})
        from segue.g1.model import export

        description = replace(packed.description, sampling=sampling or packed.sampling)
        model = export.restore(packed)
        return cls(description, export.eager(model, description.sampling, costs, device))

    def fork(self) -> "Controller":
        """A controller for another robot, which shares the loaded policy and text encoder."""
        return Controller(self.description, self._graphs)

    @property
    def command(self) -> Command:
        """Setting it matches the text, in the calling thread. If that fails, nothing changes."""
        return self._order.command

    @command.setter
    def command(self, command: Command) -> None:
        self._order = Order.of(command, self.description, self._interpreter)
        self._newest = object()

    def submit(self, command: Command) -> "futures.Future[None]":
        """Set the command once a worker thread has understood it, unless a newer one came."""
        ticket = self._newest = object()

        def adopt() -> None:
            order = Order.of(command, self.description, self._interpreter)
            if ticket is self._newest:
                self._order = order

        return self._worker.submit(adopt)

    def knows(self, text: str) -> bool:
        """Whether `text` is a known wording, which needs no encoder."""
        return self._interpreter.knows(text)

    def load_encoder(self) -> None:
        """Load the sentence encoder now. Otherwise the first free text waits for it."""
        self._interpreter.load()

    def reset(self) -> None:
        """Forget the past. The command stays."""
        self._inputs = self.description.blank_inputs()
        self._pilot = Pilot(self.description.vocabulary)
        self._rng = np.random.default_rng(0)
        self._sent: np.ndarray | None = None
        """The last targets, newest first."""
        self._future: np.ndarray | None = None
        self._started = self._unfinished = False

    def step(self, state: robot.State, delay_s: float = 0.0) -> np.ndarray:
        """The `(29,)` PD targets for the moment `delay_s` after `state` was measured."""
        if not 0 <= delay_s <= self.max_delay_s:
            raise ConfigError(
                f"delay_s must be from 0 to {self.max_delay_s:g}, not {delay_s}: only that far "
                "are the predicted actions clean."
            )
        self.finish()
        sent = self._lag.steady(state.q) if self._sent is None else self._sent
        seen, inputs = self._observe(state, self._lag(sent, delay_s)), self._inputs
        inputs.update(self._pilot.advance(self._order, state))
        history = inputs["history"][0]
        history[:-1] = history[1:] if self._started else seen
        history[-1] = seen
        inputs["delay"][0] = delay_s / robot.DT
        if not self._started and "roll" in self._graphs:
            # Every slot must descend from fresh noise, to be at the level that it is read at.
            for _ in range(max(slots for slots, _ in self.description.stream_shapes().values())):
                self._roll()
        self._draw_noise()
        outputs = self._graphs["act"](inputs)
        target = outputs["target"][0]
        if not np.isfinite(target).all():
            raise PolicyError("The policy gave a target that is not finite.")
        self._sent = np.concatenate([target[None], sent[:-1]])
        self._future = outputs.get("future")
        self._started, self._unfinished = True, "roll" in self._graphs
        return target.astype(float)

    def executed(self, target: ArrayLike) -> None:
        """Say what was really sent to the motors, if it was not what `step` gave."""
        sent = np.array(target, np.float32)
        if sent.shape != (robot.DOF,) or not np.isfinite(sent).all():
            raise ObservationError(f"An executed target is 29 finite numbers, not {target!r}.")
        if self._sent is None:
            self._sent = self._lag.steady(sent)
        self._sent[0] = sent

    def finish(self) -> None:
        """Do the work that can wait until the command has left. Otherwise the next step does."""
        if self._unfinished:
            self._unfinished = False
            self._roll()

    @property
    def future(self) -> Future | None:
        """The motion that the last step predicted, before it was steered."""
        predicted = self._future
        return None if predicted is None else Future.integrate(predicted[0])

    @property
    def behaviour(self) -> str:
        """What the last step ran."""
        return self.behaviours[self._pilot.label]

    @property
    def arrived(self) -> bool:
        return self._pilot.arrived

    def _observe(self, state: robot.State, sent: np.ndarray) -> np.ndarray:
        seen = robot.observation(state.q, state.dq, state.quat, state.gyro, sent)
        if self.description.architecture.base_velocity:
            if state.velocity is None:
                raise ObservationError("This policy was trained with State.velocity, and needs it.")
            seen = np.concatenate([seen, state.velocity])
        if not np.isfinite(seen).all():
            raise ObservationError("The state holds a number that is not finite.")
        return seen

    def _draw_noise(self) -> None:
        if self.description.sampling.is_random:
            for name in self.description.stream_shapes():
                self._rng.standard_normal(dtype=np.float32, out=self._inputs[f"{name}_noise"])

    def _roll(self) -> None:
        if not self._started:
            self._draw_noise()
        for name, array in self._graphs["roll"](self._inputs).items():
            self._inputs[name.removeprefix("next_")] = array
