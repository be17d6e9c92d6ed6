from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpi_client import image_tools

import segue
from segue.core.observation import conform, leaves
from tests.scripted import Scripted, make_spec

SIZES = st.tuples(st.integers(16, 64), st.integers(16, 64))


def camera_spec(height, width, history=1):
    return make_spec(
        history=history, observations={"camera": segue.Feature((height, width, 3), image=True)}
    )


@given(SIZES, SIZES)
def test_images_are_resized_as_openpi_policies_were_trained(camera, wanted):
    pixels = np.random.default_rng(0).integers(256, size=(2, *camera, 3), dtype=np.uint8)
    spec = camera_spec(*wanted, history=2)
    fitted = conform({"camera": pixels, "unread": 1}, spec)
    assert list(fitted) == ["camera"]
    np.testing.assert_array_equal(fitted["camera"], image_tools.resize_with_pad(pixels, *wanted))
    assert conform(fitted, spec)["camera"] is fitted["camera"]


@pytest.mark.parametrize(
    ("pixels", "message"),
    [(np.zeros((8, 8, 3)), "uint8"), (np.zeros((3, 8, 8), np.uint8), r"\(3, 8, 8\)")],
)
def test_wrong_image_is_named(pixels, message):
    with pytest.raises(segue.ObservationError, match=f"'camera'.*{message}"):
        conform({"camera": pixels}, camera_spec(8, 8))


@pytest.mark.parametrize("observations", [None, {"arm/q": segue.Feature((2,))}])
def test_nested_position_is_found_reordered_and_ramped_from(observations):
    limits = {"names": ("a", "b"), "measured": "arm/q", "max_step": 1}
    policy, sent = Scripted(dim=2, kind="position", observations=observations, **limits), []
    arm = SimpleNamespace(names=("b", "a"), observe=lambda: {"arm": {"q": [20, 10]}})
    arm.send = sent.append
    with segue.Executor(policy, simulate_delay=1) as executor:
        segue.drive(executor, arm, 0.01)
    assert dict(leaves(policy.requests[0].observation))["arm/q"].tolist() == [10, 20]
    assert sent[0].tolist() == [21, 11]
