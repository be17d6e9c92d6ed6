"""Commands whose parts pull against each other, on the simulated robot."""

import numpy as np
import pytest

from segue import ConfigError, g1
from tests.g1.test_controller import drive


@pytest.mark.parametrize(
    "command",
    [
        g1.Command("walk", velocity=(0.5, 0, 0), vertical_velocity=-0.3),
        g1.Command("walk", destination=(9, 0), vertical_velocity=-0.3),
        g1.Command("walk", height=0.5),
        g1.Command("jog", height=0.5),
    ],
)
def test_a_robot_sent_too_low_keeps_its_floor_and_goes_on_forward(command):
    root = drive(g1.Controller.load(), command, 200)[100:]
    assert root[:, 2].mean() == pytest.approx(0.62, abs=0.04)
    assert root[:, 6].mean() > 0.3


def test_zero_velocity_keeps_a_clip_from_playing():
    root = drive(g1.Controller.load(), g1.Command("jog in a circle", velocity=(0, 0, 0)), 150)
    assert np.abs(root[:, :2]).max() < 0.15


def test_a_clip_at_a_destination_plays_once():
    controller = g1.Controller.load()
    root = drive(controller, g1.Command("walk and wave", destination=(0.7, 0)), 700)
    assert controller.behaviour == "stand"
    assert np.ptp(root[-100:, :2], axis=0).max() < 0.05


@pytest.mark.parametrize(
    "text", ["Emergency STOP!", "stop squatting", "please halt", "lower your hands"]
)
def test_stopping_needs_no_encoder(text):
    controller = g1.Controller.load()
    assert controller.knows(text)
    drive(controller, g1.Command(text), 1)
    assert controller.behaviour == "stand"


def test_slowing_down_is_never_taken_for_a_jog():
    with pytest.raises(ConfigError):
        g1.Controller.load().command = g1.Command("slow down")
