"""The bytes on the wire, against Unitree's C++ SDK, Cyclone's own codec and a bitwise CRC."""

import json
import socket
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segue.core.errors import FormatError
from segue.g1 import robot
from segue.g1.onboard.bus import Bus, domain_sockets, idl_type
from segue.g1.onboard.layout import COMMAND, ODOMETRY, STATE, Layout, crc
from segue.g1.onboard.link import Motors, Senses
from segue.g1.onboard.safety import Limits
from tests.g1.onboard.rig import decode
from tests.scripted import eventually


@given(st.lists(st.integers(0, 2**32 - 1), max_size=20))
def test_crc_is_the_remainder_of_the_polynomial_division(words):
    remainder = 0xFFFFFFFF
    for word in words:
        remainder ^= word
        for _ in range(32):
            remainder = (remainder << 1) ^ (0x104C11DB7 if remainder >> 31 else 0)
    assert crc(np.array(words, np.uint32)) == remainder


def test_structs_have_the_sizes_that_unitree_gives():
    assert (STATE.dtype.itemsize, COMMAND.dtype.itemsize) == (2092, 1004)


def fill(fields, rng):
    for name in fields.dtype.names:
        if fields[name].dtype.names:
            fill(fields[name], rng)
        else:
            fields[name] = rng.integers(0, 127, fields[name].shape)


def assert_same(sample, fields):
    if fields.dtype.names is None:
        assert (list(sample) if fields.ndim else sample) == fields.tolist()
    elif fields.ndim:
        for each, row in zip(sample, fields, strict=True):
            assert_same(each, row)
    else:
        for name in fields.dtype.names:
            assert_same(getattr(sample, name), fields[name])


@pytest.mark.parametrize("topic", [STATE, COMMAND, ODOMETRY[0]], ids=lambda topic: topic.name)
def test_every_field_agrees_with_cyclones_own_codec(topic):
    ours, back = Layout(topic), Layout(topic)
    fill(ours.fields, np.random.default_rng(0))
    sample = idl_type(topic.dtype).deserialize(payload := ours.pack())
    assert_same(sample, ours.fields)
    back.unpack(sample.serialize(use_version_2=False))
    assert back.pack() == payload


_STATE = Layout(STATE)


@settings(max_examples=200)
@given(st.integers(0, 2091), st.integers(0, 7))
def test_flipped_bit_is_refused_or_was_padding(place, bit):
    fill(_STATE.fields, np.random.default_rng(0))
    spoiled = bytearray(payload := _STATE.pack())
    spoiled[place] ^= 1 << bit
    try:
        _STATE.unpack(bytes(spoiled))
    except FormatError:
        return
    assert _STATE.pack() == payload


def test_message_of_another_size_is_refused():
    with pytest.raises(FormatError, match="2088 bytes"):
        _STATE.unpack(_STATE.pack()[:-4])


def test_on_loopback_no_other_interface_is_listened_to(network):
    with closing(Bus(network)):
        devices = [
            each.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)
            for each in domain_sockets(network.domain)
            if each.getsockname()[0] == "0.0.0.0"
        ]
    assert devices == [b"lo\0"] * 2


SDK = """
import json, select, sys, unitree_interface as sdk
g1 = sdk.UnitreeInterface("lo", sdk.RobotType.G1, sdk.MessageType.HG, dds_config=sys.argv[1])
state, pose, command = sdk.LowState(29), sdk.OdomState(), g1.create_zero_command()
state.mode_machine, state.tick, state.imu.quat, state.imu.omega = 5, 7, [0, 0, 0, 1], [1, 2, 3]
state.motor.q, state.motor.dq, state.motor.tau_est = ([i + k for i in range(29)] for k in range(3))
command.q_target, command.kp, command.kd = ([i * k for i in range(29)] for k in (1, 2, 3))
pose.position = [4, 5, 6]
while not select.select([0], [], [], 0.05)[0]:
    if sys.argv[2] == "robot":
        g1.publish_low_state(state), g1.publish_odom_state(pose)
        got = g1.read_incoming_command()
        seen = [got.q_target, got.kp, got.kd]
    else:
        g1.write_low_command(command)
        got = g1.read_low_state()
        seen = [got.motor.q, got.imu.quat, [got.mode_machine]]
    if any(seen[0]):
        print("SEEN", json.dumps(seen), file=sys.stderr, flush=True)
"""


@pytest.fixture
def sdk(network, tmp_path):
    """Unitree's SDK in a process of its own. It drops a message whose CRC is wrong."""
    if not find_spec("unitree_interface"):
        pytest.skip("far-unitree-sdk is not installed.")
    children, log = [], tmp_path / "log"

    def start(role):
        with log.open("w") as errors:
            command = [sys.executable, "-c", SDK, network.xml(), role]
            children.append(subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors))

    def seen():
        assert children[0].poll() is None, log.read_text()
        lines = log.read_text().split("\n")[:-1]
        return next((json.loads(line[5:]) for line in lines if line.startswith("SEEN")), None)

    yield start, seen
    children[0].kill()
    children[0].communicate(timeout=60)


def test_controller_talks_to_unitrees_sdk(network, sdk):
    start, seen = sdk
    start("robot")
    with closing(Bus(network)) as bus:
        senses, motors = Senses(bus, Limits()), Motors(bus)
        got = eventually(lambda: motors.drive(robot.DEFAULT_POSE, robot.KP, robot.KD) or seen())
        assert np.allclose(got, [robot.DEFAULT_POSE, robot.KP, robot.KD])
        eventually(lambda: senses.listen(0) or senses.located(0))
        assert senses.states.wait(60) and senses.receive(0) is None
    state, joints = senses.state, np.arange(29)
    assert np.array_equal([state.q, state.dq, senses.torque], [joints, joints + 1, joints + 2])
    assert [*state.quat, *state.gyro, *state.position] == [0, 0, 0, 1, 1, 2, 3, 4, 5]


def test_unitrees_sdk_talks_to_the_robots_end(puppet, sdk):
    start, seen = sdk
    start("controller")
    q, quat, variant = eventually(lambda: puppet.states.write(puppet.payload()) or seen())
    assert np.allclose(q, puppet.motors["q"]) and quat == [1, 0, 0, 0] and variant == [5]
    command, joints = decode(eventually(puppet.commands.take)[-1]), np.arange(29)
    assert np.array_equal(
        [command[name] for name in ("q", "kp", "kd")], np.outer([1, 2, 3], joints)
    )
