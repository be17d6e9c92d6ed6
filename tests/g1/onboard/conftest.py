import itertools
import os
import socket
from contextlib import closing

import pytest

from segue.g1.onboard.bus import LOOPBACK, Network
from tests.g1.onboard.rig import Puppet, Rig

_turns = itertools.count(os.getpid())


@pytest.fixture
def network():
    """A DDS domain on loopback that no other test is using. A spare port of it is the lock."""
    for turn in itertools.islice(_turns, 80):
        domain = 20 + turn % 80
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as lock:
            try:
                lock.bind(("127.0.0.1", 7400 + 250 * domain + 249))
            except OSError:
                continue
            yield Network(LOOPBACK, domain)
            return
    pytest.fail("Every DDS domain is taken.")


@pytest.fixture
def puppet(network):
    with closing(Puppet(network)) as puppet:
        yield puppet


@pytest.fixture
def rig(network, puppet):
    with closing(Rig(network, puppet)) as rig:
        yield rig
