import numpy as np
import pytest

from segue import ConfigError, Feature, FormatError
from segue.learn import demonstrations
from segue.learn.demonstrations import collect, import_npz, spec_of
from segue.tasks.demo import Slalom

GOOD = {
    "action": np.arange(10.0).reshape(5, 2),
    "joints": np.ones((5, 3)),
    "camera": np.zeros((5, 4, 4, 3), np.uint8),
    "episode_ends": np.array([2, 5]),
}


def imported(tmp_path, **changes):
    arrays = {key: value for key, value in (GOOD | changes).items() if value is not None}
    np.savez(tmp_path / "mine.npz", **arrays)
    return import_npz(tmp_path / "mine.npz", tmp_path / "data", 30, kind="position")


def test_an_interrupted_collection_resumes_to_the_same_data(tmp_path, monkeypatch):
    monkeypatch.setattr(demonstrations, "EPISODES_PER_SHARD", 2)
    asked = []

    class Flaky(Slalom):
        def demonstrations(self, numbers):
            asked.append(numbers[0])
            if len(asked) == 2:
                raise KeyboardInterrupt
            return super().demonstrations(numbers)

    with pytest.raises(KeyboardInterrupt):
        collect(Flaky(), tmp_path / "killed", 5)
    resumed = collect(Flaky(), tmp_path / "killed", 5)
    assert asked == [0, 2, 2, 4]
    assert resumed.fingerprint == collect(Slalom(), tmp_path / "straight", 5).fingerprint


def test_a_users_file_becomes_a_dataset_and_a_spec(tmp_path):
    data = imported(tmp_path)
    spec = spec_of(data, horizon=4, history=1)
    assert (data.lengths.tolist(), spec.hz, spec.actions.kind) == ([2, 3], 30, "position")
    assert spec.observations == {"joints": Feature((3,)), "camera": Feature((4, 4, 3), image=True)}
    assert len(imported(tmp_path)) == 5
    assert len(imported(tmp_path, joints=np.zeros((5, 3)))) == 10


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action": None}, "needs the arrays"),
        ({"joints": np.ones((4, 3))}, "one row per tick"),
        ({"action": np.ones(5)}, r"\(ticks, dim\)"),
        ({"episode_ends": np.array([2, 3])}, "rise to the 5 ticks"),
        ({"episode_ends": np.array([2.5, 5])}, "whole numbers"),
        ({"episode_ends": np.array([[2, 5], [2, 5]])}, "whole numbers"),
        ({"episode_ends": np.array(["2", "5"])}, "whole numbers"),
        ({"joints": np.full((5, 3), np.nan)}, "NaN"),
    ],
)
def test_a_malformed_file_is_refused(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        imported(tmp_path, **changes)


def test_a_pickle_is_never_read(tmp_path):
    with pytest.raises(FormatError, match="plain arrays"):
        imported(tmp_path, joints=np.array([{}] * 5))


def test_a_file_that_cannot_be_added_leaves_the_dataset_readable(tmp_path):
    before = imported(tmp_path).fingerprint
    with pytest.raises(ConfigError, match="joints"):
        imported(tmp_path, joints=np.ones((5, 4)))
    assert imported(tmp_path).fingerprint == before


def test_same_arrays_cut_differently_are_added_not_replaced(tmp_path):
    for ends in ([2, 4, 6], [3, 6]):
        np.savez(
            tmp_path / "in.npz", action=np.ones((6, 1)), state=np.ones((6, 2)), episode_ends=ends
        )
        dataset = import_npz(tmp_path / "in.npz", tmp_path / "data", 10, kind="delta")
    assert len(dataset.lengths) == 5
