"""Bad messages to a real server process under a memory cap, while a good client goes on."""

import pickle
import resource
import socket
import struct
import sys

import msgpack
import numpy as np
import psutil
import pytest
import zstandard
from openpi_client.msgpack_numpy import packb
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect as open_socket

from segue import LinkError, ObservationError, Request
from segue.net import connect, limits
from tests.net.policies import STATE, Plain
from tests.net.rigs import hosted, spawned
from tests.scripted import eventually


def array(**changes):
    fields = {"__ndarray__": True, "data": bytes(8), "dtype": "<f4", "shape": [2], **changes}
    return msgpack.packb({"state": {key.encode(): value for key, value in fields.items()}})


def image(shape, data, codec="zstd"):
    return {b"__image__": codec, b"shape": shape, b"data": data}


def extras(**fields):
    return packb({**STATE, "__segue__": {"id": 1, **fields}})


BOMB = zstandard.compress(bytes(48 * 2**20))
PLAN = {"actions": np.zeros((2, 2)), "weights": np.ones(2), "delay": 1}
BAD = {
    "truncated": (packb(STATE)[:-3], "cut short"),
    "empty": (b"", "cut short"),
    "text": ("hello", "binary frame"),
    "pickle": (pickle.dumps(STATE), "Pickles are never read"),
    "object array": (array(dtype="|O", data=pickle.dumps(1)), "never unpickled"),
    "list": (msgpack.packb([1]), "must be a MessagePack map"),
    "deep": (b"\x91" * 100_000, "16 levels"),
    "many values": (b"\xdd" + struct.pack("!I", 2**22) + b"\x90" * 2**22, "65536 values"),
    "false length": (b"\xdd\xff\xff\xff\xff", "65536 values"),
    "short and deep": (b"\x91" * 20 + b"\x00", "16 levels"),
    "long string": (msgpack.packb({"prompt": "x" * 70_000}), "65536 bytes"),
    "short data": (array(shape=[2**30]), "needs 4294967296 bytes"),
    "negative shape": (array(shape=[-1]), "shape"),
    "text keys": (msgpack.packb({"arm": {"state": {"__ndarray__": True}}}), "'arm/state' marks"),
    "null": (msgpack.packb({"state": None}), "'state' must be an array"),
    "ragged": (msgpack.packb({"state": [[1], [1, 2]]}), "'state' must be an array"),
    "numeric prompt": (packb({**STATE, "prompt": 3}), "'prompt' must be a string"),
    "negative seed": (extras(seed=-1), "seed"),
    "unwanted prefix": (extras(prefix=PLAN), "RTC needs a policy that can inpaint"),
    "false size": (msgpack.packb({"a": image([8, 8, 3], [BOMB])}), "does not have the shape"),
    "expanding": (msgpack.packb({"a": image([9, 4096, 4096, 3], [BOMB] * 9)}), "over 64 MiB"),
    "no jpeg": (msgpack.packb({"a": image([8, 8, 3], [b"GIF89a"], "jpeg")}), "damaged"),
}


@pytest.fixture(scope="module")
def capped():
    with spawned("Plain") as server, connect(server.url, timeout=60) as bystander:
        if sys.platform == "linux":
            cap = psutil.Process(server.process.pid).memory_info().data + 400 * 2**20
            resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield server, bystander


def goes_on(bystander):
    connection = bystander.socket
    assert (bystander.predict(Request({"state": np.ones(2)})) == 1).all()
    assert bystander.socket is connection


@pytest.mark.parametrize(("message", "reason"), BAD.values(), ids=BAD)
def test_a_bad_message_is_refused_with_its_reason(capped, message, reason):
    server, bystander = capped
    with open_socket(server.url, open_timeout=60) as peer:
        peer.recv(60)
        peer.send(message)
        assert reason in peer.recv(60)
        with pytest.raises(ConnectionClosedError, match="1011"):
            peer.recv(60)
    goes_on(bystander)


def announce(policy, size):
    policy.socket.stream.allow(60)
    policy.socket.stream.write(struct.pack("!BBQ4x", 0x82, 0xFF, size))


def test_an_oversized_message_is_refused_unread(capped):
    server, bystander = capped
    with connect(server.url) as peer:
        announce(peer, 2**40)
        assert "limit of 64 MiB" in peer.socket.receive()
    goes_on(bystander)


def test_large_stalled_messages_share_a_bounded_memory_and_starve_no_robot(monkeypatch):
    monkeypatch.setattr(limits, "SHARED_BYTES", 4 * limits.MIB)
    large = Request({**STATE, "depth": np.zeros(5 * limits.MIB, np.uint8)})
    with hosted(Plain()) as server, connect(server.url) as robot:
        with connect(server.url) as staller:
            announce(staller, 8 * limits.MIB)
            eventually(lambda: server._service.shared_bytes)
            goes_on(robot)
            with pytest.raises(LinkError, match="busy"):
                robot.predict(large)
        eventually(lambda: not server._service.shared_bytes)
        assert robot.predict(large).shape == (4, 2)


@pytest.mark.parametrize("noise", [b"\x16\x03\x01\r\n\r\n", b"GET /" + b"a" * 20_000])
def test_what_is_not_http_ends_only_its_own_connection(capped, noise):
    server, bystander = capped
    with socket.create_connection(("127.0.0.1", server.port), 60) as peer:
        peer.sendall(noise)
        try:
            answer = peer.recv(12)
        except ConnectionResetError:
            answer = b""
    assert answer in (b"", b"HTTP/1.1 400")
    goes_on(bystander)


def test_fragments_pings_and_plain_lists_are_understood(capped):
    message = msgpack.packb({"state": [1.5, 2], "padding": "x" * 40_001})
    with open_socket(capped[0].url, open_timeout=60) as peer:
        peer.recv(60)
        assert peer.ping().wait(60)
        peer.send([message[:5], message[5:30_002], message[30_002:]])
        assert msgpack.unpackb(peer.recv(60))["actions"][b"data"] == np.tile([1.5, 2], 4).tobytes()


def test_the_client_says_what_it_cannot_send(capped):
    with connect(capped[0].url) as robot:
        with pytest.raises(ObservationError, match="limit of 64"):
            robot.predict(Request({"depth": np.zeros(65 * limits.MIB, np.uint8)}))
        with pytest.raises(ObservationError, match="object"):
            robot.predict(Request({"state": np.array([None])}))
