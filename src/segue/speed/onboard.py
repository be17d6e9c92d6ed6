"""The G1 on board: state message in to command out over DDS, against the paper's actor alone."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import numpy as np

from segue.core.errors import StalledError
from segue.g1.controller import Controller
from segue.g1.onboard.bus import Bus, Network, idl_type
from segue.g1.onboard.inbox import Udp
from segue.g1.onboard.journal import Journal
from segue.g1.onboard.layout import COMMAND, STATE, Layout
from segue.g1.onboard.link import Motors, Senses
from segue.g1.onboard.loop import Control, Loop
from segue.g1.onboard.safety import STOPPED, Limits, Stage
from segue.g1.onboard.simulator import Simulator
from segue.g1.onboard.watchdog import Watchdog
from segue.g1.plant import SUBSTEPS, Plant
from segue.speed.actor import paper_profile
from segue.speed.measure import Measurement, race, speedup, summary

ROUNDS, CALLS = 60, 5
NETWORK = Network(domain=18)
UNHURRIED = Limits(stale_s=60, tick_s=60, hang_s=60, quiet_s=0.01)
"""The robot waits for the controller here, and both wait for the baseline."""


class Lockstep:
    """The deployed loop, watchdog and all, with a simulated robot on other sockets."""

    def __init__(self, stack: ExitStack) -> None:
        robot_bus, bus = (stack.enter_context(closing(Bus(NETWORK))) for _ in range(2))
        self.robot, self.senses = Simulator(robot_bus, Plant()), Senses(bus, UNHURRIED)
        control = Control(Motors(bus), stack.enter_context(closing(Watchdog(NETWORK, 60))))
        self.controller, self.journal = Controller.load(), Journal(None, "g1", {})
        self.loop = Loop(
            self.controller, self.senses, control, self.journal, UNHURRIED, Udp(port=0)
        )
        stack.callback(self.loop.close, STOPPED)
        for _ in range(1000):
            if self.loop.supervisor.stage is Stage.RUNNING:
                break
            self.loop.requests.append("run" if self.loop.supervisor.settled else "ready")
            self.tick()
        self.loop.inbox.accept(b'{"text": "walk", "destination": [100, 0]}')

    def tick(self) -> float:
        """Gives the seconds from state message in to command out."""
        self.robot.step(SUBSTEPS)
        self.senses.states.wait(0.1)
        self.loop.tick()
        self.robot.commands.wait(0.1)
        return self.loop.callbacks_s[-1]


def _median_s(timed: Callable[[], float]) -> float:
    timed()  # the other candidate has cooled this one's caches
    return float(np.median([timed() for _ in range(CALLS)]))


def _seconds(call: Callable[[], object]) -> float:
    began_s = time.perf_counter()
    call()
    return time.perf_counter() - began_s


def _boundaries() -> Iterator[Measurement]:
    baseline = paper_profile()
    with ExitStack() as stack:
        rig = Lockstep(stack)
        twin = rig.controller.fork()
        senses = Senses(stack.enter_context(closing(Bus(NETWORK))), UNHURRIED)

        def partly(converting: bool) -> float:
            """The twin sees what the deployed controller sees, but its commands go nowhere."""
            rig.tick()
            twin.command = rig.controller.command
            senses.states.wait(1)
            senses.listen(0)
            converted_s = _seconds(lambda: senses.receive(0))
            acted_s = _seconds(lambda: senses.state and twin.step(senses.state))
            twin.finish()
            return acted_s + converting * converted_s

        for _ in range(100):
            rig.tick()
            senses.listen(0)
        candidates = [
            lambda: _seconds(baseline),
            lambda: partly(False),
            lambda: partly(True),
            rig.tick,
        ]
        theirs, *ours = np.transpose([[*map(_median_s, candidates)] for _ in range(ROUNDS)])
        if rig.loop.supervisor.stage is not Stage.RUNNING:
            raise StalledError(f"The robot did not keep walking: {rig.loop.supervisor.hazard}")
    yield speedup("state in to command out, against the paper's actor alone", theirs, ours[2])
    names = ("E0, the controller", "E1, with the state taken and converted", "E2, to command out")
    for name, seconds in zip(names, ours, strict=True):
        yield summary(name, seconds * 1e3, "ms")


def _codec() -> Measurement:
    state, command = Layout(STATE), Layout(COMMAND)
    payload, their_state = state.pack(), idl_type(STATE.dtype)
    their_command = idl_type(COMMAND.dtype).deserialize(command.pack())

    def ours() -> None:
        state.unpack(payload)
        command.pack()

    seconds = race(
        {
            "theirs": lambda: (their_state.deserialize(payload), their_command.serialize()),
            "ours": ours,
        }
    )
    name = "decoding, encoding and both CRCs, against Cyclone's Python codec with no CRC"
    return speedup(name, seconds["theirs"], seconds["ours"])


def run() -> Iterator[Measurement]:
    yield from _boundaries()
    yield _codec()
