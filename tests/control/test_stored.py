import pytest

from segue import FormatError
from segue.control import stored
from segue.control.messages import Event


def test_messages_read_the_same_once_they_have_spilled_to_disk(monkeypatch):
    monkeypatch.setattr(stored, "MOST_IN_MEMORY", 100)
    messages = stored.Stored(Event, "run.mcap")
    for step in range(50):
        messages.extend([step / 2], [b'{"step":%d,"kind":"stop"}' % step])
    expected = [(step / 2, Event(step, "stop")) for step in range(50)]
    assert list(messages) == expected
    assert (messages[-1], messages[40:3:-7]) == (expected[-1], expected[40:3:-7])


def test_a_damaged_message_names_its_file():
    messages = stored.Stored(Event, "run.mcap")
    messages.extend([0], [b'{"step":"x"}'])
    with pytest.raises(FormatError, match=r"run\.mcap"):
        messages[0]
