"""A scripted robot and a control loop, joined by real DDS on loopback.

The loop's clock is the test's own, so no result depends on the machine keeping 50 Hz.
"""

import socket
import threading
from types import SimpleNamespace

import numpy as np

from segue.g1 import robot
from segue.g1.onboard.bus import Bus
from segue.g1.onboard.inbox import Udp
from segue.g1.onboard.journal import Journal
from segue.g1.onboard.layout import COMMAND, ODOMETRY, STATE, Layout
from segue.g1.onboard.link import MODE_MACHINE, START, A, Motors, Senses
from segue.g1.onboard.loop import Control, Loop
from segue.g1.onboard.safety import DAMPING, Limits, Stage
from tests.g1.stand_in import StandIn
from tests.scripted import eventually

PATIENCE_S = 60
MARK = -1.0
_MESSAGE = Layout(COMMAND)
QUICK = {"ramp_s": 0.1, "quiet_s": 0.1}


def holds(reader, payload):
    """Whether `payload` waits in `reader`, where it stays."""
    samples = reader._reader.read(4) if reader.wait(0.3) else []
    return any(each.sample_info.valid_data and each.payload == payload for each in samples)


def decode(payload):
    _MESSAGE.unpack(payload)
    return _MESSAGE.fields["motor_cmd"][: robot.DOF].copy()


def damped(command):
    quiet = not any(command[name].any() for name in ("kp", "dq", "tau"))
    return quiet and (command["kd"] == DAMPING).all() and (command["mode"] == 1).all()


def stiff(command):
    return np.allclose(command["kp"], robot.KP) and np.allclose(command["kd"], robot.KD)


def send_udp(address, packet):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(packet, address)


class Puppet:
    """Publishes whatever state a test writes into it, and keeps the commands that it gets."""

    def __init__(self, network):
        self.bus = Bus(network)
        self.states, self.commands = self.bus.writer(STATE), self.bus.reader(COMMAND, depth=4096)
        self.odometry, self.pose = self.bus.writer(ODOMETRY[0]), Layout(ODOMETRY[0])
        self.message = Layout(STATE)
        self.fields = self.message.fields
        self.motors, self.imu = self.fields["motor_state"][: robot.DOF], self.fields["imu_state"]
        self.fields["mode_machine"] = MODE_MACHINE
        self.heal()
        self.received = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._stream)

    def heal(self):
        self.motors["q"], self.motors["dq"], self.motors["tau_est"] = robot.DEFAULT_POSE + 0.1, 0, 0
        self.imu["quaternion"], self.fields["mode_pr"] = [1, 0, 0, 0], 0
        self.press(0)

    def press(self, buttons):
        self.fields["wireless_remote"][2:4] = [buttons & 0xFF, buttons >> 8]

    def payload(self):
        self.fields["tick"] += 20
        return self.message.pack()

    def stream(self, script=lambda: None):
        """Publish on the wall clock from now on, calling `script` before each state."""
        self._script = script
        self._thread.start()

    def _stream(self):
        while not self._closing.wait(robot.DT):
            self._script()
            self.states.write(self.payload())
            self.received += map(decode, self.commands.take())

    def close(self):
        self._closing.set()
        if self._thread.ident:
            self._thread.join(PATIENCE_S)
        self.bus.close()


class Rig:
    def __init__(self, network, puppet, controller=None, limits=None, record=None, **options):
        self.puppet, self.controller, self.time_s = puppet, controller or StandIn(), 0.0
        limits = limits or Limits(**QUICK)
        self.bus = Bus(network)
        self.senses, self.motors = Senses(self.bus, limits), Motors(self.bus)
        self.beats = []
        self.watchdog = SimpleNamespace(
            beat=lambda stiff: self.beats.append(stiff), check=lambda: None
        )
        control = Control(self.motors, self.watchdog) if options.pop("control", True) else None
        self.journal = Journal(record, "stand-in", {})
        self.loop = Loop(
            self.controller,
            self.senses,
            control,
            self.journal,
            limits,
            Udp(port=0),
            now=lambda: self.time_s,
            **options,
        )
        self.supervisor = self.loop.supervisor
        self._marks, self._met = 0, set()
        eventually(lambda: self.motors.drive(0, 0, MARK) or puppet.commands.wait(0.3))
        self.sent()

    def deliver(self, writer, reader, payload):
        """A new pair of endpoints loses its first messages. Later ones are written just once."""
        if writer not in self._met:
            eventually(lambda: writer.write(payload) or holds(reader, payload))
            self._met.add(writer)
        else:
            writer.write(payload)
            eventually(lambda: holds(reader, payload))

    def tick(self, payload=None, silent=False):
        """One state in. Gives the commands that came out, which a marker follows."""
        self.time_s += robot.DT
        if not silent:
            self.deliver(self.puppet.states, self.senses.states, payload or self.puppet.payload())
        self.loop.tick()
        return self.sent()

    def sent(self):
        self._marks += 1
        self.motors.drive(self._marks, 0, MARK)
        commands = []
        while not any(c["kd"][0] == MARK and c["q"][0] == self._marks for c in commands):
            assert self.puppet.commands.wait(PATIENCE_S)
            commands += map(decode, self.puppet.commands.take())
        return [command for command in commands if command["kd"][0] != MARK]

    def ticks(self, count, **options):
        return [command for _ in range(count) for command in self.tick(**options)]

    def click(self, buttons):
        self.puppet.press(buttons)
        commands = self.tick()
        self.puppet.press(0)
        return commands + self.tick()

    def arm(self):
        self.ticks(7)
        self.click(START)
        self.ticks(15)
        assert stiff(self.click(A)[-1])
        assert self.supervisor.stage is Stage.RUNNING

    def tell(self, packet):
        inbox = self.loop.inbox
        before = inbox.accepted + inbox.dropped
        send_udp(inbox.address, packet)
        eventually(lambda: inbox.accepted + inbox.dropped > before)

    def close(self):
        self.loop.inbox.close()
        self.journal.close()
        self.bus.close()
