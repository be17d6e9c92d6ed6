import pytest


@pytest.fixture(autouse=True)
def no_key_and_no_proxy(monkeypatch):
    monkeypatch.delenv("SEGUE_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "*")
