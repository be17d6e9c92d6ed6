"""One control tick on board: state message in, command out."""

import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from segue.core.checks import check_positive
from segue.core.errors import ConfigError
from segue.g1 import robot
from segue.g1.command import Command
from segue.g1.onboard.inbox import STAND, Inbox, Udp
from segue.g1.onboard.journal import Journal, Timing
from segue.g1.onboard.link import Motors, Senses
from segue.g1.onboard.safety import Fault, Lateness, Limits, Request, Stage
from segue.g1.onboard.supervised import Driver
from segue.g1.onboard.watchdog import Watchdog
from segue.g1.text import interpreter_for

if TYPE_CHECKING:
    from segue.g1.controller import Controller

Mode = Literal["offline", "listen", "compute", "control"]

DAMPING_REPEATS = 5
"""Stiff motors are sent this many damping commands whatever else happens, in case one is lost."""
_AT_REST = robot.State(robot.DEFAULT_POSE, np.zeros(robot.DOF), np.eye(4)[0], np.zeros(3))


class Control(NamedTuple):
    """The means to move the robot, which exist in the control mode alone."""

    motors: Motors
    watchdog: Watchdog


class Loop:
    """Call `tick` at 50 Hz, `idle` in between, and `close` on every way out.

    Args:
        senses: None runs the policy on a robot at rest that does not exist.
        control: None publishes nothing.
        shadow: Run the policy whenever the state is sound, with no operator. Not with `control`.
        link_delay_s: The delay that this process cannot measure: in the network and the motors.
        free_text: Whether the controller's text encoder has been loaded.
    """

    def __init__(
        self,
        controller: "Controller",
        senses: Senses | None,
        control: Control | None,
        journal: Journal,
        limits: Limits,
        udp: Udp,
        *,
        shadow: bool = False,
        link_delay_s: float = 0.0,
        free_text: bool = False,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        check_positive("link_delay_s", link_delay_s, or_zero=True)
        if link_delay_s > (most_s := round(max(controller.max_delay_s - robot.DT, 0), 6)):
            raise ConfigError(
                f"link_delay_s is {link_delay_s:g}, but may be at most {most_s:g}. The policy's "
                f"actions are clean only up to {controller.max_delay_s:g} s ahead, and the delay "
                "that is measured needs one tick of that."
            )
        self.senses, self.journal = senses, journal
        self._controller, self._control, self._limits = controller, control, limits
        self._driver, self._taster = Driver(controller, limits), controller.fork()
        self._taster.step(_AT_REST)  # a graph's first run is its slowest
        self.supervisor = self._driver.supervisor
        self._shadow, self._free_text = shadow and not control, free_text
        self._link_delay_s, self._now = link_delay_s, now
        self.requests: deque[Request] = deque(maxlen=16)
        """The operator's, from any thread."""
        self._stop_asked = False
        self._command, self._owed = STAND, 0
        self.callbacks_s = deque([0.0], maxlen=2)
        """The last two ticks' times from state message in to command out."""
        self._began_s = self._sent_s = np.inf
        self.inbox = Inbox(udp, self._vet, self._is_clip, self.stop, now)

    def stop(self) -> None:
        """Go to Passive in the next tick, ahead of any other request. For any thread."""
        self._stop_asked = True

    def tick(self) -> None:
        began_s = self._now()
        due_s, self._began_s = min(began_s, self._began_s + robot.DT), began_s
        supervisor, senses = self.supervisor, self.senses
        if senses:
            senses.listen(began_s)
        self._follow_inbox(began_s)
        unwatched = self._control and self._control.watchdog.check()

        taken_s = self._now()
        hazard = senses.receive(taken_s) if senses else None
        barred = senses.bar(taken_s) if senses and self._control else None
        state, torque, age_s = self._sensed(taken_s)
        hazard = self._hung(taken_s) or barred or hazard or unwatched
        supervisor.advance(hazard or (state, torque), self._request())
        if self._shadow and supervisor.stage is Stage.PASSIVE and not supervisor.hazard:
            supervisor.skip_to_running()
        if supervisor.stage is Stage.RUNNING and not supervisor.ticks:
            self._start_policy()
        # This tick's own work is yet to be done. One slow tick says little about the next.
        delay_s = age_s + min(self.callbacks_s) + self._link_delay_s
        target = self._driver.target(state, min(delay_s, self._controller.max_delay_s))
        if hung := self._hung(self._now()):
            supervisor.trip(hung)
            target = None
        self._publish(target, silent=barred is not None)
        sent_s = self._now()

        if self._control:
            self._control.watchdog.beat(self._owed > 0)
        if target is not None and (hung := self._hung(self._now())):  # in the write itself
            supervisor.trip(hung)
            self._publish(None)
        self._sent_s = sent_s
        if supervisor.stage is Stage.RUNNING:
            self._controller.finish()
        self.callbacks_s.append(sent_s - taken_s)
        timing = Timing(sent_s - taken_s, sent_s - due_s, self._now() - sent_s, delay_s)
        supervisor.timed(late := self._lateness(timing))
        self.journal.follow(sent_s, supervisor)
        if state is not _AT_REST or not senses:
            self.journal.tick(sent_s, (state, torque), self._command, target, timing, bool(late))

    def idle(self, until_s: float) -> None:
        """Between ticks, note when each state arrives. DDS itself gives only the sender's clock."""
        while self.senses and self.senses.states.wait(max(until_s - self._now(), 0)):
            self.senses.collect(now_s := self._now())
            if now_s >= until_s:
                break

    def close(self, reason: Fault) -> None:
        """Damp the motors now, and again for a few ticks."""
        self.supervisor.trip(reason)
        self.supervisor.refusal = None
        while self._control and self._owed:
            self._publish(None)
            time.sleep(robot.DT)
            self._control.watchdog.beat(self._owed > 0)
        self.journal.follow(self._now(), self.supervisor)
        self.inbox.close()

    def _sensed(self, now_s: float) -> tuple[robot.State, np.ndarray, float]:
        """The newest state, its torques and its age."""
        if self.senses and self.senses.state:
            return self.senses.state, self.senses.torque, now_s - self.senses.seen_s
        return _AT_REST, _AT_REST.dq, 0.0

    def _lateness(self, timing: Timing) -> Lateness | None:
        """Delay counts in Ready too, so that it shows while the gantry still holds the robot."""
        if timing.tick > self._limits.tick_s:
            return "overruns"
        reach_s = max(self._controller.max_delay_s, self._limits.tick_s)
        armed = self.supervisor.stage is not Stage.PASSIVE
        return "delay" if armed and timing.delay > reach_s else None

    def _hung(self, now_s: float) -> Fault | None:
        """The watchdog has damped the robot by now, and a late command must not undo that."""
        if (gap_s := now_s - self._sent_s) > self._limits.hang_s:
            return Fault("hang", f"The controller sent nothing for {gap_s:.2f} s.")
        return None

    def _request(self) -> Request | None:
        if self._stop_asked:
            self._stop_asked = False
            self.requests.clear()
            return "stop"
        request = self.requests.popleft() if self.requests else None
        if not (self._control and self.senses):
            return None
        return request or self.senses.request

    def _start_policy(self) -> None:
        """From standing. Nothing that was asked for before a stop is taken up again."""
        self.inbox.clear()
        self._controller.command = self._command = STAND
        self._controller.reset()

    def _follow_inbox(self, now_s: float) -> None:
        if not self.inbox.alive:
            raise RuntimeError("The thread that takes commands has ended.")
        command = self.inbox.command(now_s)
        if command.destination and not self._located(now_s + robot.DT):
            self.journal.event(now_s, "odometry", "It has stopped, so the robot stands.")
            self.inbox.clear()
            command = STAND
        if command is not self._command:
            self._controller.command = self._command = command

    def _located(self, time_s: float) -> bool:
        senses = self.senses
        return bool(
            senses and senses.state and senses.state.position is not None and senses.located(time_s)
        )

    def _vet(self, command: Command) -> None:
        if command.destination and not self._located(self._now()):
            raise ConfigError("A destination needs odometry, and the robot publishes none.")
        for text in (command.text, command.blend_text):
            if text and not (self._free_text or self._controller.knows(text)):
                raise ConfigError(
                    f"{text!r} is not a wording that the policy knows. Start deploy with "
                    f"--free-text, or use one of: {', '.join(self._controller.behaviours)}."
                )
        self._taster.command = command

    def _is_clip(self, text: str) -> bool:
        behaviours = self._controller.description.behaviours
        return not behaviours[interpreter_for(behaviours).match(text)].steerable

    def _publish(self, target: np.ndarray | None, silent: bool = False) -> None:
        if self._control is None:
            return
        motors, watchdog = self._control
        if target is not None:
            if not self._owed:
                watchdog.beat(stiff=True)
            self._owed = DAMPING_REPEATS
            motors.drive(target, self._controller.kp, self._controller.kd)
        elif self._owed or not silent:
            motors.damp()
            self._owed = max(self._owed - 1, 0)
