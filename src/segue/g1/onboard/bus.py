"""The G1's topics on Cyclone DDS. Payloads pass as bytes, since Python's own codec is slow."""

import functools
import itertools
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np

from segue.core.checks import check_int
from segue.core.errors import ConfigError, needs_extra
from segue.g1.onboard.layout import Topic

with needs_extra("g1-deploy"):
    from cyclonedds import core, domain, idl, pub, sub, topic
    from cyclonedds.idl import annotations, types
    from cyclonedds.qos import Policy, Qos

LOOPBACK = socket.if_indextoname(1)

_PLAIN_CDR = Policy.DataRepresentation(use_cdrv0_representation=True)
# Cyclone 11's uint8 is a newer IDL type than the octet, and announcing it crashes every peer on
# Cyclone 0.10, which Unitree's SDK uses. In 0.10 itself, uint8 is the octet.
_OCTET = getattr(types, "byte", types.uint8)
_private_ids = itertools.count(1000)


@dataclass(frozen=True)
class Network:
    """Where the robot is.

    Args:
        interface: The network interface, such as eth0.
        domain: The DDS domain. A G1 uses 0.
    """

    interface: str = LOOPBACK
    domain: int = 0

    def __post_init__(self) -> None:
        check_int("domain", self.domain, 0, 232)
        if self.interface not in (names := [name for _, name in socket.if_nameindex()]):
            raise ConfigError(
                f"There is no network interface {self.interface!r}. This machine has {names}."
            )

    def xml(self) -> str:
        """Cyclone's settings. On loopback there is no multicast, and no peer but this machine."""
        general = f"<Interfaces><NetworkInterface name={quoteattr(self.interface)}/></Interfaces>"
        discovery = f"<ExternalDomainId>{self.domain}</ExternalDomainId>"
        if self.interface == LOOPBACK:
            general += "<AllowMulticast>false</AllowMulticast>"
            discovery += (
                "<ParticipantIndex>auto</ParticipantIndex>"
                '<Peers><Peer address="127.0.0.1"/></Peers>'
            )
        return (
            f'<CycloneDDS><Domain Id="any"><General>{general}</General>'
            f"<Discovery>{discovery}</Discovery></Domain></CycloneDDS>"
        )


def idl_type(dtype: np.dtype) -> Any:
    """The type that DDS announces for `dtype`, and that peers compare with their own."""
    if dtype.subdtype:
        return types.array(idl_type(dtype.base), dtype.shape[0])
    if dtype.names is None or dtype.metadata is None:
        return _OCTET if dtype == np.uint8 else getattr(types, dtype.name)
    name = dtype.metadata["typename"]
    fields = {field: idl_type(dtype[field]) for field in dtype.names}
    struct = idl.make_idl_struct(name.rpartition(".")[2], name, fields)
    return annotations.final(annotations.autoid("sequential")(struct))


@functools.cache
def _undecoded_type(subject: Topic) -> Any:
    """The topic's type, with samples that only hold their `payload`."""
    struct = idl_type(subject.dtype)

    def wrap(payload: bytes) -> Any:
        sample = object.__new__(struct)
        sample.payload = payload
        return sample

    struct.deserialize = struct.deserialize_key = staticmethod(wrap)
    struct.serialize = lambda sample, **options: sample.payload
    return struct


class Reader:
    """What other participants wrote. Only the newest `depth` messages are kept."""

    def __init__(self, participant: Any, subject: Any, depth: int) -> None:
        qos = Qos(Policy.History.KeepLast(depth), Policy.IgnoreLocal.Participant, _PLAIN_CDR)
        self._reader, self._depth = sub.DataReader(participant, subject, qos), depth
        self._waiting = core.WaitSet(participant)
        anything = core.SampleState.Any | core.ViewState.Any | core.InstanceState.Alive
        self._waiting.attach(core.ReadCondition(self._reader, anything))

    def take(self) -> list[bytes]:
        """The payloads since the last call, oldest first. It never waits."""
        samples = self._reader.take(self._depth + 1)  # a writer that leaves adds an empty sample
        return [sample.payload for sample in samples if sample.sample_info.valid_data]

    def wait(self, timeout_s: float) -> bool:
        """Whether there is something to take, at the latest after `timeout_s`."""
        return self._waiting.wait(round(timeout_s * 1e9)) > 0


class Writer:
    """Reliable, so that it suits any reader, but it keeps one message and so never waits."""

    def __init__(self, participant: Any, subject: Any) -> None:
        self._writer = pub.DataWriter(participant, subject, Qos(_PLAIN_CDR))
        self._sample = subject.data_type.deserialize(b"")

    def write(self, payload: bytes) -> None:
        self._sample.payload = payload
        self._writer.write(self._sample)


class Bus:
    """One participant, with sockets of its own whatever else is in this process."""

    def __init__(self, network: Network) -> None:
        private = next(_private_ids)
        try:
            self._domain = domain.Domain(private, network.xml())
            self._participant = domain.DomainParticipant(private)
        except core.DDSException as error:
            raise ConfigError(
                f"DDS cannot start on {network.interface!r}. Is it up, with an IPv4 address?"
            ) from error
        if network.interface == LOOPBACK and sys.platform == "linux":
            _keep_to_loopback(network.domain)

    def reader(self, subject: Topic, depth: int = 1) -> Reader:
        return Reader(self._participant, self._topic(subject), depth)

    def writer(self, subject: Topic) -> Writer:
        return Writer(self._participant, self._topic(subject))

    def _topic(self, subject: Topic) -> Any:
        return topic.Topic(self._participant, subject.name, _undecoded_type(subject))

    def close(self) -> None:
        self._domain.__del__()  # the binding's only way to delete an entity


def domain_sockets(number: int) -> Iterator[socket.socket]:
    """This process's UDP sockets on the ports that the DDS standard gives a domain."""
    ports = range(7400 + 250 * number, 7650 + 250 * number)
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(OSError):  # closed since it was listed
            if not entry.is_socket():
                continue
            with socket.socket(fileno=os.dup(int(entry.name))) as found:
                udp = (found.family, found.type) == (socket.AF_INET, socket.SOCK_DGRAM)
                if udp and found.getsockname()[1] in ports:
                    yield found


def _keep_to_loopback(number: int) -> None:
    """Cyclone listens on every address, and has no setting against that."""
    for each in domain_sockets(number):
        if not each.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16):
            each.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, LOOPBACK.encode())
