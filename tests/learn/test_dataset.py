import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segue import ConfigError, FormatError
from segue.learn import shards
from segue.learn.dataset import Dataset
from segue.learn.shards import DatasetWriter


def episode(number, ticks):
    """Each value tells its episode and its tick."""
    code = 100 * number + np.arange(ticks)
    return {"code": code, "pair": np.stack([code, -code]).T.astype(np.float32)}


def write(folder, lengths_by_shard):
    writer, numbers = DatasetWriter(folder, {"robot": "test"}), iter(range(1000))
    for shard, lengths in enumerate(lengths_by_shard):
        writer.write(f"s{shard}", [episode(next(numbers), ticks) for ticks in lengths])
    return Dataset(folder)


@settings(max_examples=30)
@given(
    st.lists(st.lists(st.integers(1, 9), min_size=2, max_size=4), min_size=1, max_size=4),
    st.lists(st.integers(-12, 12), min_size=1, max_size=5),
)
def test_windows_match_a_plain_loop_and_never_leave_their_episode(
    tmp_path_factory, lengths, offsets
):
    whole = write(tmp_path_factory.mktemp("data"), lengths)
    ticks = [length for shard in lengths for length in shard]
    for data in (whole, *whole.split(0.4)):
        rows = np.random.default_rng(0).integers(len(data), size=20)
        cut = data.windows(rows, {"code": 0, "pair": offsets})
        assert cut["code"].tolist() == data.column("code")[rows].tolist()
        for code, window in zip(cut["code"], cut["pair"], strict=True):
            number, tick = divmod(code, 100)
            wanted = [100 * number + min(max(tick + k, 0), ticks[number] - 1) for k in offsets]
            assert window.tolist() == [[value, -value] for value in wanted]


def test_rows_are_those_with_a_complete_window(tmp_path):
    data = write(tmp_path, [[5, 2], [], [4]])
    assert data.column("code")[data.rows(before=1, after=2)].tolist() == [1, 2, 201]


def test_a_split_shares_no_episode_and_has_its_own_statistics(tmp_path):
    train, held = write(tmp_path, [[3, 4, 5], [6, 7]]).split(0.4)
    numbers = [set(part.column("code") // 100) for part in (train, held)]
    assert [len(part) for part in numbers] == [3, 2]
    assert numbers[0] | numbers[1] == set(range(5))
    pairs = train.column("pair").astype(float)
    np.testing.assert_allclose(train.moments("pair"), [pairs.mean(0), pairs.std(0)])
    assert train.fingerprint != held.fingerprint


def test_episodes_are_views_of_the_files(tmp_path):
    stream = next(write(tmp_path, [[3]]).episodes())["pair"]
    assert not stream.flags.owndata
    assert not stream.flags.writeable


def test_an_interrupted_shard_leaves_no_trace(tmp_path, monkeypatch):
    write(tmp_path, [[3]])

    def die(arrays, path, metadata):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(shards, "save_file", die)
    writer = DatasetWriter(tmp_path, {"robot": "test"})
    with pytest.raises(KeyboardInterrupt):
        writer.write("s1", [episode(1, 4)])
    assert (writer.has("s0"), writer.has("s1"), len(Dataset(tmp_path))) == (True, False, 3)


def test_other_data_is_never_mixed_in(tmp_path):
    write(tmp_path / "data", [[3]])
    with pytest.raises(ConfigError, match="robot = 'test', not 'other'"):
        DatasetWriter(tmp_path / "data", {"robot": "other"})
    with pytest.raises(ConfigError, match="holds something else"):
        DatasetWriter(tmp_path, {})
    DatasetWriter(tmp_path / "data", {"robot": "test"}).write("s1", [{"code": np.zeros(2)}])
    with pytest.raises(FormatError, match="differs from the other shards"):
        Dataset(tmp_path / "data")


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([{"a": np.zeros(2), "b": np.zeros(3)}], "one row per tick"),
        ([{"a": np.zeros(0)}], "one row per tick"),
        ([{"a": np.zeros((2, 1))}, {"a": np.zeros((2, 2))}], "Episode 1 differs"),
        ([{"a": [0.0, np.nan]}], "NaN"),
        ([{"a": ["x"]}], "must hold numbers"),
    ],
)
def test_bad_episodes_are_refused(tmp_path, episodes, message):
    with pytest.raises(ConfigError, match=message):
        DatasetWriter(tmp_path, {}).write("s", episodes)


def test_any_cut_or_flipped_byte_is_a_format_error(tmp_path):
    write(tmp_path, [[2]])
    path = tmp_path / "s0.safetensors"
    good = path.read_bytes()
    for at in range(len(good)):
        for bad in (good[:at], good[:at] + bytes([good[at] ^ 0x41]) + good[at + 1 :]):
            path.unlink()
            path.write_bytes(bad)
            with pytest.raises(FormatError, match="damaged"):
                Dataset(tmp_path)


def test_a_cut_shard_says_so_and_a_whole_one_is_as_readable_as_its_header(tmp_path):
    write(tmp_path, [[2]])
    path = tmp_path / "s0.safetensors"
    assert path.stat().st_mode == (tmp_path / "dataset.json").stat().st_mode
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(FormatError, match="cut short"):
        Dataset(tmp_path)


def test_more_shards_open_than_the_process_had_room_for(tmp_path):
    write(tmp_path, [[1]] * 80)
    code = (
        "import resource as r, sys; from segue.learn.dataset import Dataset; "
        "r.setrlimit(r.RLIMIT_NOFILE, (64, r.getrlimit(r.RLIMIT_NOFILE)[1])); "
        "print(len(Dataset(sys.argv[1])))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], timeout=120) == b"80\n"


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "dataset.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(FormatError, match="Upgrade"):
        Dataset(tmp_path)


def test_datasets_need_no_torch():
    code = "import sys, segue.learn.dataset, segue.learn.settings; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0
