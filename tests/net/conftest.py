import pytest

from segue.net import limits
from tests.net.rigs import unserved_port


@pytest.fixture(autouse=True)
def no_key_and_no_proxy(monkeypatch):
    monkeypatch.delenv("SEGUE_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(autouse=True)
def patient_deadlines(monkeypatch):
    """A busy machine must not pass for a dead peer. A test of a deadline shortens it again."""
    monkeypatch.setattr("segue.net.remote._LEAST_WAIT_S", 60)
    monkeypatch.setattr("segue.net.server._LINGER_S", 60)
    monkeypatch.setattr("segue.net.warmup._BATCHES_S", 60)
    monkeypatch.setattr(limits, "HANDSHAKE_S", 60)


@pytest.fixture
def port():
    with unserved_port() as port:
        yield port
