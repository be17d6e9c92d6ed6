"""Our decoders against the peers' encoders, and against noise: a value or a `FormatError`."""

import io
import socket
from contextlib import suppress

import msgpack
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from openpi_client import msgpack_numpy as openpi

from segue import FormatError, Prefix, Request
from segue.net import gr00t, images, protocol
from segue.net.packing import unpack
from segue.net.stream import Stream
from segue.net.websocket import WebSocket

PADDING = bytes(20_000)  # long messages have a reader of their own
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary()
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12
)
ARRAYS = hnp.arrays(
    hnp.boolean_dtypes() | hnp.integer_dtypes() | hnp.floating_dtypes(),
    hnp.array_shapes(min_dims=0, min_side=0),
)
EDITS = st.lists(
    st.tuples(st.integers(0, 5000), st.integers(0, 3), st.binary(max_size=3)), max_size=3
)


def edited(data, edits):
    data = bytearray(data)
    for at, cut, new in edits:
        data[at % len(data) : at % len(data) + cut] = new
    return bytes(data)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@given(VALUES)
def test_any_plain_value_is_read_as_msgpack_wrote_it(value):
    for padding in (b"", PADDING):
        assert unpack(msgpack.packb([value, padding]))[0] == value


@given(ARRAYS, st.sampled_from([1, 5000]))
def test_arrays_cross_to_and_from_openpi_unchanged(small, repeats):
    array = small if repeats == 1 else np.broadcast_to(small, (repeats, *small.shape)).T
    ours = protocol.decode(openpi.packb({"a": {"b": array}}))["a"]["b"]
    theirs = openpi.unpackb(b"".join(protocol.encode({"a": {"b": array}})))["a"]["b"]
    for each in (ours, theirs):
        assert each.shape == array.shape
        np.testing.assert_array_equal(each, array)
    assert ours.flags.behaved


@given(ARRAYS)
def test_npy_arrays_are_read_in_either_order(array):
    found = gr00t.revive({"__ndarray_class__": True, "as_npy": npy(array.T)})
    np.testing.assert_array_equal(found, array.T)


@given(hnp.arrays(np.uint8, st.sampled_from([(1, 1, 1), (5, 7, 3), (2, 4, 3, 1)])))
def test_lossless_images_lose_nothing(pixels):
    message = b"".join(protocol.encode({"camera": images.compress(pixels)}))
    np.testing.assert_array_equal(protocol.read_request(message)[0].observation["camera"], pixels)


PIXELS = np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
REQUEST = {
    "state": np.ones(3),
    "exact": images.compress(PIXELS),
    "rough": images.compress(PIXELS, jpeg=50),
    protocol.KEY: protocol.extras_of(Request({}, prefix=Prefix(np.ones((1, 1)), np.ones(1), 1)), 1),
}


@settings(max_examples=600)
@given(EDITS, st.booleans())
def test_damaged_messages_raise_only_format_errors(edits, long):
    message = edited(b"".join(protocol.encode(REQUEST)), edits)
    if long:
        message = b"\x82\xa1a" + message + b"\xa1b" + msgpack.packb("x" * len(PADDING))
    with suppress(FormatError):
        request, _ = protocol.read_request(message)
        assert all(
            isinstance(each, np.ndarray | str | dict) for each in request.observation.values()
        )
    with suppress(FormatError):
        found = gr00t.revive({"__ndarray_class__": True, "as_npy": edited(npy(PIXELS), edits)})
        assert found.dtype.kind in "biuf"


@settings(max_examples=200)
@given(
    st.sampled_from([b"__ndarray__", b"__npgeneric__", b"__image__"]),
    SCALARS | st.sampled_from(["zstd", "jpeg"]),
    SCALARS | st.lists(st.binary(), max_size=2),
    SCALARS | st.sampled_from(["<f2", "|u1", "|b1", "<i8", "|V8"]),
    SCALARS | st.lists(st.integers(-1, 3) | st.just(2**62), max_size=9),
)
def test_wrongly_typed_arrays_raise_only_format_errors(mark, codec, data, dtype, shape):
    field = {mark: codec, b"data": data, b"dtype": dtype, b"shape": shape}
    with suppress(FormatError):
        value = protocol.read_request(msgpack.packb({"a": field}))[0].observation["a"]
        assert isinstance(value, str) or value.dtype.kind in "biuf"


@given(st.binary(max_size=40), st.booleans())
def test_noise_on_a_websocket_ends_in_a_message_a_refusal_or_a_close(noise, client):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname(), 60) as sender,
        listener.accept()[0] as receiver,
    ):
        sender.sendall(b"\x82" * (len(noise) % 2) + noise)
        sender.shutdown(socket.SHUT_WR)
        with suppress(FormatError, ConnectionError):
            assert len(WebSocket(Stream(receiver, float("inf")), client=client).receive()) <= 40
