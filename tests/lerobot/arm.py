"""A simulated arm that implements LeRobot's `Robot`. Without torque, it falls."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
from lerobot.robots import Robot, RobotConfig
from lerobot.robots.so_follower import so_follower

from tests.lerobot.checkpoints import JOINTS

ARMS = []
"""Every arm that was built, for tests to look at."""


@RobotConfig.register_subclass("sim_arm")
@dataclass
class SimArmConfig(RobotConfig):
    joints: list[str] = field(default_factory=lambda: list(JOINTS))
    views: list[str] = field(default_factory=lambda: ["front", "wrist"])
    start: float = 100.0
    max_relative_target: float | None = None
    disable_torque_on_disconnect: bool = True


class SlowCamera:
    """`async_read` waits for the next frame, as LeRobot's does."""

    height, width, is_connected = 48, 64, True
    connect = disconnect = mock.Mock()

    def __init__(self):
        self.running, self.readers = threading.Event(), set()
        self.running.set()

    def async_read(self):
        self.readers.add(threading.current_thread())
        if not self.running.wait(0.2):
            raise TimeoutError("No frame.")
        return np.full((48, 64, 3), 90, np.uint8)


class SimArm(Robot):
    config_class, name = SimArmConfig, "sim_arm"
    is_calibrated, is_connected = True, False

    def __init__(self, config):
        super().__init__(config)
        self.config, self.cameras = config, {name: SlowCamera() for name in config.views}
        self.start = {
            name: config.start + index for index, name in enumerate(sorted(config.joints))
        }
        self.pose, self.sent = dict(self.start), []
        self.enabled = self.torque = False
        ARMS.append(self)

    @property
    def action_features(self):
        return dict.fromkeys(self.config.joints, float)

    @property
    def observation_features(self):
        return self.action_features | dict.fromkeys(self.cameras, (48, 64, 3))

    def connect(self, calibrate=True):
        self.is_connected = self.enabled = self.torque = True

    def calibrate(self):
        raise AssertionError("The arm is calibrated.")

    def configure(self):
        raise AssertionError("The arm has no settings.")

    def get_observation(self):
        return self.pose | {name: camera.async_read() for name, camera in self.cameras.items()}

    def send_action(self, action):
        assert self.torque and action.keys() == self.pose.keys()
        self.sent.append(action)
        self.pose = dict(action)
        return action

    def disconnect(self):
        self.is_connected = False
        self.torque = not getattr(self.config, "disable_torque_on_disconnect", True)

    def path(self, joints=JOINTS):
        """The starting pose and then every command, `(ticks + 1, joints)`."""
        return np.array([[pose[name] for name in joints] for pose in (self.start, *self.sent)])


@RobotConfig.register_subclass("limp_arm")
@dataclass
class LimpArmConfig(RobotConfig):
    def __post_init__(self):
        self.joints, self.views, self.start = JOINTS, ["front", "wrist"], 100.0


class LimpArm(SimArm):
    """Its driver always cuts the torque, as that of LeRobot's YAM arm does."""


class Motors:
    """What outlasts a connection. `drops` has each pose in which the torque was cut."""

    def __init__(self, names):
        self.pose, self.torque = dict.fromkeys(names, 1.0), dict.fromkeys(names, 0)
        self.drops, self.blocked, self.calibrated = [], False, True

    def read(self, register, **_):
        return dict({"Present_Position": self.pose, "Torque_Enable": self.torque}[register])

    def write(self, _, goal):
        self.pose = self.pose if self.blocked else dict(goal)

    def enable(self, names=None):
        self.torque |= dict.fromkeys(names or self.torque, 1)

    def disable(self):
        if any(self.torque.values()):
            self.drops.append(list(self.pose.values()))
        self.torque = dict.fromkeys(self.torque, 0)

    @contextmanager
    def disabled(self):
        self.disable()
        yield
        self.enable()


def simulate_buses(monkeypatch):
    """Give the real SO-101 driver motors that start at 1. The list fills as arms are built."""
    buses, ports = [], {}

    def bus(port, motors, **_):
        arm = ports.setdefault(port, Motors(motors))
        made = mock.MagicMock(motors=motors, arm=arm, is_connected=False)
        made.is_calibrated = arm.calibrated

        def disconnect(cut):
            made.is_connected = False
            if cut:
                arm.disable()

        made.connect.side_effect = lambda: setattr(made, "is_connected", True)
        made.disconnect.side_effect = disconnect
        made.sync_read.side_effect, made.sync_write.side_effect = arm.read, arm.write
        made.enable_torque, made.disable_torque = arm.enable, arm.disable
        made.torque_disabled = arm.disabled
        buses.append(made)
        return made

    monkeypatch.setattr(so_follower, "SerialMotorsBus", bus)
    return buses
