from contextlib import suppress

import pytest

from segue import ConfigError
from segue.g1.behaviours import BEHAVIOURS
from segue.g1.packed import Packed
from segue.g1.text import interpreter_for

POLICY = Packed.open("g1").description


def match(text):
    return POLICY.vocabulary.names[interpreter_for(POLICY.behaviours).match(text)]


@pytest.mark.parametrize("text", ["DON’T MOVE!", "\ufeff stand   still. ", "ｓｔｏｐ"])
def test_a_known_wording_is_known_however_it_is_typed(text):
    assert interpreter_for(POLICY.behaviours).knows(text)
    assert match(text) == "stand"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("could you rotate towards the left", "turn left"),
        ("could you rotate towards the right", "turn right"),
        ("now lift up your right arm", "raise right hand"),
        ("let's start running now", "jog"),
    ],
)
def test_a_new_wording_finds_its_behaviour(text, name):
    assert not interpreter_for(POLICY.behaviours).knows(text)
    assert match(text) == name


@pytest.mark.parametrize(
    "text", ["order a pizza", "do a headstand", "climb onto the table", "asdf qwer", "???", "走"]
)
def test_far_text_is_refused_with_the_nearest_behaviours(text):
    with pytest.raises(ConfigError, match=r"The nearest are '.+', '.+' and '.+'"):
        match(text)


@pytest.mark.parametrize(
    "text",
    [
        *("do not run", "never walk backward", "stop turning left", "you shouldn't run"),
        *("end the run", "done jogging", "avoid running", "lower the left hand", "drop the box"),
        "get back up on your feet",
    ],
)
def test_a_negation_never_starts_the_motion_that_it_names(text):
    try:
        assert match(text) == "stand"
    except ConfigError as refusal:
        assert "not clearly one of the behaviours" in str(refusal)


def test_no_held_out_wording_is_obeyed_wrongly_and_few_are_refused():
    meant = {text: each.name for each in BEHAVIOURS for text in each.held_out}
    understood = {}
    for text in meant:
        with suppress(ConfigError):
            understood[text] = match(text)
    assert understood.items() <= meant.items()
    assert len(understood) >= 0.9 * len(meant)
