"""Unitree's DDS types, as the C structs over which the robot computes its CRC.

On the wire (little-endian CDR) a nested struct has no padding of its own, so fields lie at other
offsets than in C. `Layout` works out both from one definition, and converts with one gather.
"""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from segue.core.errors import FormatError

_HEADER = b"\x00\x01\x00\x00"  # plain CDR, little-endian
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def _struct(family: str, name: str, **fields: Any) -> np.dtype:
    typename = f"unitree_{family}.msg.dds_.{name}_"
    return np.dtype(list(fields.items()), align=True, metadata={"typename": typename})


_INERTIAL = {"quaternion": "4f4", "gyroscope": "3f4", "accelerometer": "3f4", "rpy": "3f4"}
_MOTOR_STATE = _struct(
    "hg",
    "MotorState",
    mode="u1",
    q="f4",
    dq="f4",
    ddq="f4",
    tau_est="f4",
    temperature="2i2",
    vol="f4",
    sensor="2u4",
    motorstate="u4",
    reserve="4u4",
)
_LOW_STATE = _struct(
    "hg",
    "LowState",
    version="2u4",
    mode_pr="u1",
    mode_machine="u1",
    tick="u4",
    imu_state=_struct("hg", "IMUState", **_INERTIAL, temperature="i2"),
    motor_state=(_MOTOR_STATE, 35),
    wireless_remote="40u1",
    reserve="4u4",
    crc="u4",
)
_MOTOR_CMD = _struct(
    "hg", "MotorCmd", mode="u1", q="f4", dq="f4", tau="f4", kp="f4", kd="f4", reserve="u4"
)
_LOW_CMD = _struct(
    "hg",
    "LowCmd",
    mode_pr="u1",
    mode_machine="u1",
    motor_cmd=(_MOTOR_CMD, 35),
    reserve="4u4",
    crc="u4",
)
_PATH_POINT = _struct(
    "go", "PathPoint", t_from_start="f4", x="f4", y="f4", yaw="f4", vx="f4", vy="f4", vyaw="f4"
)
_SPORT_MODE_STATE = _struct(
    "go",
    "SportModeState",
    stamp=_struct("go", "TimeSpec", sec="i4", nanosec="u4"),
    error_code="u4",
    imu_state=_struct("go", "IMUState", **_INERTIAL, temperature="u1"),
    mode="u1",
    progress="f4",
    gait_type="u1",
    foot_raise_height="f4",
    position="3f4",
    body_height="f4",
    velocity="3f4",
    yaw_speed="f4",
    range_obstacle="4f4",
    foot_force="4i2",
    foot_position_body="12f4",
    foot_speed_body="12f4",
    path_point=(_PATH_POINT, 10),
)


class Topic(NamedTuple):
    name: str
    dtype: np.dtype


STATE = Topic("rt/lowstate", _LOW_STATE)
COMMAND = Topic("rt/lowcmd", _LOW_CMD)
ODOMETRY = tuple(
    Topic(name, _SPORT_MODE_STATE) for name in ("rt/sportmodestate", "rt/odommodestate")
)
"""Odometry goes by two names, and both are read."""


def crc(words: np.ndarray) -> int:
    """Unitree's checksum: CRC-32/MPEG-2 of 32-bit words, each from its highest bit.

    That is zlib's CRC-32 seen in a mirror, without the final inversion.
    """
    mirrored = ~zlib.crc32(words.byteswap().tobytes().translate(_REVERSED_BITS)) & 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_REVERSED_BITS), "big")


def _scalars(dtype: np.dtype, offset: int = 0) -> Iterator[tuple[int, int]]:
    """The offset and size of each number in a C struct."""
    if dtype.subdtype:
        for start in range(offset, offset + dtype.itemsize, dtype.base.itemsize):
            yield from _scalars(dtype.base, start)
    elif dtype.fields:
        for field, start, *_ in dtype.fields.values():
            yield from _scalars(field, offset + start)
    else:
        yield offset, dtype.itemsize


class Layout:
    """One message, in a buffer that is reused. Views of `fields` stay valid."""

    def __init__(self, topic: Topic) -> None:
        dtype = topic.dtype
        padding = dtype.itemsize  # the index of a byte that is always zero
        self._bytes = np.zeros(dtype.itemsize + 1, np.uint8)
        self._words = self._bytes[:-1].view(np.uint32)
        self.fields = self._bytes[:-1].view(dtype).reshape(())
        self._signed = "crc" in (dtype.names or ())
        sources: list[int] = []
        for offset, size in _scalars(dtype):
            sources += [padding] * (-len(sources) % size) + list(range(offset, offset + size))
        self._to_wire = np.array(sources)
        self._from_wire = np.full(len(self._bytes), -1)
        self._from_wire[self._to_wire] = len(_HEADER) + np.arange(len(sources))
        self._from_wire[padding] = -1  # `unpack` appends a zero there

    def pack(self) -> bytes:
        """`fields` as a DDS payload, with its CRC filled in."""
        if self._signed:
            self._words[-1] = crc(self._words[:-1])
        return _HEADER + self._bytes.take(self._to_wire).tobytes()

    def unpack(self, payload: bytes) -> None:
        """Fill `fields` from a DDS payload."""
        size = len(_HEADER) + len(self._to_wire)
        if payload[:2] != _HEADER[:2] or len(payload) != size:
            raise FormatError(
                f"It has {len(payload)} bytes in encoding {payload[:2].hex()}, not "
                f"{size} bytes in encoding {_HEADER[:2].hex()}."
            )
        np.frombuffer(payload + b"\0", np.uint8).take(self._from_wire, out=self._bytes, mode="wrap")
        if self._signed and self._words[-1] != crc(self._words[:-1]):
            raise FormatError("Its CRC is wrong.")
