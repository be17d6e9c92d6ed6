"""What reaches the policy: commands over UDP, odometry and the measured delay."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segue.control.trace import read_trace
from segue.core.errors import ConfigError
from segue.g1 import robot
from segue.g1.command import Command
from segue.g1.onboard.inbox import Inbox, Udp, at_rest, parse
from segue.g1.onboard.link import SELECT
from segue.g1.onboard.safety import Stage
from tests.g1.onboard.rig import Rig, stiff

BAD_PACKETS = [
    b"",
    b"\xff\xfe",
    b"ready",
    b"[" * 1400,
    b'{"text": "walk"' + b" " * 1400 + b"}",
    b'{"text": "fly"}',
    b'{"text": ""}',
    b'{"speed": 1}',
    b'{"velocity": [1, 0]}',
    b'{"velocity": [9, 0, 0]}',
    b'{"velocity": [true, 0, 0]}',
    b'{"velocity": [NaN, 0, 0]}',
    b'{"height": 1e999}',
    b'{"height": 1' + b"0" * 400 + b"}",
    b'{"destination": [1, 1]}',
]


def test_bad_packets_are_dropped_and_counted(rig):
    rig.arm()
    rig.tell(b'{"text": "squat"}')
    for packet in BAD_PACKETS:
        rig.tell(packet)
        assert stiff(*rig.tick()) and rig.controller.command == Command("squat")
    assert (rig.loop.inbox.accepted, rig.loop.inbox.dropped) == (1, len(BAD_PACKETS))


@given(
    st.binary(max_size=40)
    | st.text('{}[]":,0123.-e textvelocityblend_', max_size=40).map(str.encode)
)
def test_any_packet_is_a_command_or_a_config_error(packet):
    try:
        assert isinstance(parse(packet), Command)
    except ConfigError as error:
        assert str(error)


def test_packet_may_have_a_bom_and_a_newline():
    assert parse(b'\xef\xbb\xbf{"text": "walk", "height": 0.7}\r\n') == Command("walk", height=0.7)


def test_velocity_expires_to_zero_and_the_rest_stays(rig):
    rig.arm()
    rig.tell(b'{"text": "walk", "velocity": [0.5, 0, 0.25], "height": 0.7}')
    rig.ticks(24)
    assert rig.controller.command == Command("walk", (0.5, 0, 0.25), 0.7)
    rig.ticks(2)
    assert rig.controller.command == Command("walk", (0, 0, 0), 0.7)


@pytest.mark.parametrize("extra", [{}, {"destination": (3, 0)}])
def test_expired_vertical_velocity_ends_travel_too(extra):
    rising = Command("walk", vertical_velocity=0.1, **extra)
    assert at_rest(rising, is_clip=lambda text: False) == Command("walk", (0, 0, 0))


def test_command_from_before_a_stop_is_not_taken_up_again(rig):
    rig.arm()
    rig.tell(b'{"text": "walk"}')
    rig.click(SELECT)
    rig.arm()
    assert rig.controller.command == Command("stand") and rig.controller.resets == 2


def test_destination_uses_odometry_and_ends_without_it(rig):
    rig.arm()
    rig.puppet.pose.fields["position"] = [1, 2, 0.75]
    rig.deliver(rig.puppet.odometry, rig.senses.odometry[0], rig.puppet.pose.pack())
    rig.tick()
    rig.tell(b'{"text": "walk", "destination": [3, -1]}')
    rig.tick()
    assert rig.controller.command.destination == (3, -1)
    assert rig.controller.states[-1].position.tolist() == [1, 2]
    for _ in range(30):
        rig.tick()
        assert not rig.controller.command.destination or rig.senses.state.position is not None
    assert rig.controller.command == Command("stand") and rig.supervisor.stage is Stage.RUNNING


@pytest.mark.parametrize(("x", "extra"), [(np.nan, b""), (1, bytes(8))], ids=["nan", "too long"])
def test_bad_odometry_counts_as_none(rig, x, extra):
    rig.arm()
    rig.puppet.pose.fields["position"] = x
    rig.deliver(rig.puppet.odometry, rig.senses.odometry[0], rig.puppet.pose.pack() + extra)
    assert stiff(*rig.tick()) and rig.controller.states[-1].position is None


def test_measured_delay_reaches_the_policy_but_never_a_slot_that_is_not_clean(network, puppet):
    with closing(Rig(network, puppet, link_delay_s=0.003)) as rig:
        rig.arm()
        rig.controller.during_step = lambda: setattr(rig, "time_s", rig.time_s + 0.002)
        rig.ticks(3)
        rig.ticks(3, silent=True)
    assert np.allclose(rig.controller.delays[-6:], [0.003, 0.003, 0.005, 0.027, 0.04, 0.04])
    assert rig.journal.overruns == 2


def test_delay_includes_how_long_the_state_waited_for_the_tick(rig):
    rig.arm()
    rig.deliver(rig.puppet.states, rig.senses.states, rig.puppet.payload())
    rig.time_s += 0.007
    rig.loop.idle(rig.time_s)
    rig.time_s += 0.013
    rig.loop.tick()
    assert rig.controller.delays[-1] == pytest.approx(0.013)


@pytest.mark.parametrize("delay_s", [0.021, 0.04, 0.05])
def test_link_delay_that_leaves_no_room_for_the_measured_one_is_refused(network, puppet, delay_s):
    with pytest.raises(ConfigError, match=r"at most 0\.02\. .* clean only up to 0\.04"):
        Rig(network, puppet, link_delay_s=delay_s)


def test_port_in_use_is_explained(rig):
    with pytest.raises(ConfigError, match=r"--udp\.port"):
        Inbox(Udp(port=rig.loop.inbox.address[1]), print, print, print)


def test_trace_holds_what_the_robot_was_sent_and_why_it_stopped(network, puppet, tmp_path):
    from segue.cli import main

    with closing(Rig(network, puppet, record=tmp_path / "g1.mcap")) as rig:
        rig.arm()
        rig.tell(b'{"text": "walk"}')
        sent = [command["q"] for command in rig.ticks(5)]
        rig.click(SELECT)
    trace = read_trace(tmp_path / "g1.mcap")
    assert trace.complete and trace.header.spec.actions.names == robot.JOINTS
    assert np.allclose(trace.actions[-7:-2], sent, atol=1e-6)
    assert np.allclose(trace.observations["q"], robot.DEFAULT_POSE + 0.1, atol=1e-5)
    assert [text for _, text in trace.texts["stage"]] == ["Passive", "Ready", "Running", "Passive"]
    assert "stop" in [event.kind for _, event in trace.events]
    main(["report", str(tmp_path / "g1.mcap"), "--out", str(tmp_path / "g1.html")])
    assert "left_knee" in (tmp_path / "g1.html").read_text()
