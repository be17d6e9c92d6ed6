import msgspec
import numpy as np
import pytest

import segue
from tests.scripted import Scripted, make_spec


def test_spec_survives_json_with_open_limits():
    spec = make_spec(
        dim=2,
        kind=["delta", "position"],
        low=np.array([-1, -np.inf]),
        high=np.float32(2),
        observations={"camera": segue.Feature([4, 4, 3], image=True)},
    )
    assert msgspec.json.decode(msgspec.json.encode(spec), type=segue.Spec) == spec
    assert spec.actions.lower.tolist() == [-1, -np.inf]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "velocity"}, "'velocity'"),
        ({"kind": None}, "kind must be"),
        ({"kind": ["delta"] * 3}, "3 entries"),
        ({"dim": 0}, "dim"),
        ({"hz": float("nan")}, "hz"),
        ({"horizon": 2.5}, "horizon"),
        ({"history": 0}, "history"),
        ({"discrete": (1,)}, "discrete"),
        ({"low": 1, "high": -1}, "low"),
        ({"low": float("nan")}, "low"),
        ({"low": "wide"}, "low"),
        ({"low": 0.5}, "holds at zero"),
        ({"max_step": 0}, "max_step"),
        ({"dim": 2, "names": ("Elbow", "elbow")}, "different names"),
        ({"observations": {"state": (3,)}}, "Feature"),
    ],
)
def test_impossible_setting_is_named(settings, message):
    with pytest.raises(segue.ConfigError, match=message):
        make_spec(**settings)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: make_spec(inpaints="false"),
        lambda: segue.Feature((3,), resize="false"),
        lambda: segue.RTC(exact="false"),
        lambda: segue.Sync(block="false"),
        lambda: segue.Realtime(lock_memory="false"),
        lambda: segue.Executor(Scripted(kind="position"), degrade="false"),
    ],
)
def test_text_is_no_flag(mistake):
    with pytest.raises(segue.ConfigError, match="must be True or False, not 'false'"):
        mistake()


def test_short_prefix_is_padded_with_no_weight():
    actions, weights = segue.Prefix(np.ones((3, 1)), np.ones(3), 1).padded(make_spec(horizon=50))
    assert actions.shape == (50, 1)
    assert weights.tolist() == [1] * 3 + [0] * 47
