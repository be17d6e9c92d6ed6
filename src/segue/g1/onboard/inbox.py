"""Commands over UDP: one JSON object to a packet, with the fields of `Command`."""

import dataclasses
import socket
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from segue.core.checks import check_int, check_positive
from segue.core.errors import ConfigError, SegueError
from segue.g1.command import Command

LARGEST_PACKET = 1400
PAUSE_S = 0.001
"""Between packets, so that a flood cannot take the processor from the control loop."""
STAND = Command()

_Packet = msgspec.defstruct(
    "Packet",
    [(field.name, field.type, field.default) for field in dataclasses.fields(Command)],
    forbid_unknown_fields=True,
)


@dataclasses.dataclass(frozen=True)
class Udp:
    """Where commands arrive.

    Args:
        host: The address to listen on. Whoever can reach it can steer and stop, but never arm.
        port: The port, or 0 for any free one.
        expire_s: A velocity becomes zero this long after its last packet.
    """

    host: str = "127.0.0.1"
    port: int = 9877
    expire_s: float = 0.5

    def __post_init__(self) -> None:
        check_int("The UDP port", self.port, 0, 65535)
        check_positive("expire_s", self.expire_s)


class _Latched(NamedTuple):
    command: Command
    until_s: float
    afterwards: Command


def parse(packet: bytes) -> Command:
    if len(packet) > LARGEST_PACKET:
        raise ConfigError(f"A packet has at most {LARGEST_PACKET} bytes.")
    try:
        fields = msgspec.json.decode(packet.decode("utf-8-sig"), type=_Packet)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ConfigError(f'A packet is JSON such as {{"text": "walk"}}. {error}.') from error
    return Command(**msgspec.structs.asdict(fields))


def at_rest(command: Command, is_clip: Callable[[str], bool]) -> Command:
    """`command` once its sender has gone quiet: a posture stays, and all travel and clips end.

    The velocity is zero, since with none at all "walk" would walk on.
    """
    if command.velocity is None and command.vertical_velocity is None:
        return command
    text, other = command.text, command.blend_text
    return dataclasses.replace(
        command,
        text=STAND.text if is_clip(text) else text,
        blend_text=STAND.text if other and is_clip(other) else other,
        velocity=(0, 0, 0),
        vertical_velocity=None,
        destination=None,
    )


class Inbox:
    """Keeps the newest good command. A thread of its own reads, parses and vets.

    Args:
        vet: Raises a `SegueError` for a command that the policy cannot follow.
        is_clip: Whether a text that has been vetted plays a clip.
        stop: Called for the packet `stop`.
    """

    def __init__(
        self,
        udp: Udp,
        vet: Callable[[Command], None],
        is_clip: Callable[[str], bool],
        stop: Callable[[], None],
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self.accepted = self.dropped = 0
        self.complaint = ""
        """What was wrong with the last packet that was dropped."""
        self._expire_s, self._vet, self._stop, self._now = udp.expire_s, vet, stop, now
        self._is_clip = is_clip
        self.clear()
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind((udp.host, udp.port))
        except OSError as error:
            self._socket.close()
            raise ConfigError(
                f"Cannot take commands on {udp.host}:{udp.port}: {error}. Try --udp.port."
            ) from error
        self.address: tuple[str, int] = self._socket.getsockname()
        self._socket.settimeout(0.1)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="segue-inbox", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def command(self, now_s: float) -> Command:
        command, until_s, afterwards = self._latched
        return command if now_s <= until_s else afterwards

    def clear(self) -> None:
        self._latched = _Latched(STAND, 0.0, STAND)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(5)
        self._socket.close()

    def _work(self) -> None:
        while not self._closing.wait(PAUSE_S):
            try:
                self.accept(self._socket.recv(LARGEST_PACKET + 1))
            except TimeoutError:
                continue
            except SegueError as error:
                self.complaint = str(error)
                self.dropped += 1

    def accept(self, packet: bytes) -> None:
        """Latch one packet, or raise why not."""
        until_s = self._now() + self._expire_s
        if packet.strip().lower() == b"stop":
            self._stop()
        else:
            self._vet(command := parse(packet))
            self._latched = _Latched(command, until_s, at_rest(command, self._is_clip))
        self.accepted += 1
