import numpy as np
import pytest

from segue import ConfigError
from segue.cli import main
from segue.g1.behaviours import Behaviour
from segue.g1.data.collect import collect
from segue.g1.data.settings import Collection
from segue.g1.teachers import clips
from segue.learn.dataset import Dataset


def test_collection_with_a_users_clip_resumes_to_the_same_dataset(tmp_path, capsys):
    np.savez(tmp_path / "stop.npz", qpos=clips.load("twist2_walk_010")[:26], fps=50)
    out = tmp_path / "data"
    command = ["g1", "collect", str(out), "--clip", str(tmp_path / "stop.npz")]
    command += ["--text", "Jog and spin", "--robots", "2", "--episode", "40", "--ticks", "560"]
    main([*command, "--workers", "1"])
    whole, kept = Dataset(out).fingerprint, (out / "000000.safetensors").stat().st_ino
    (out / "000002.safetensors").unlink()
    (out / "000005.safetensors").unlink()
    main([*command, "--workers", "2"])

    dataset = Dataset(out)
    assert (len(dataset), dataset.fingerprint) == (560, whole)
    assert (out / "000000.safetensors").stat().st_ino == kept
    added = dataset.metadata["behaviours"][-1]
    assert (added["name"], added["seconds"]) == ("jog and spin", pytest.approx(0.52))
    assert "jog and spin" in capsys.readouterr().out
    with pytest.raises(ConfigError, match="holds a dataset with"):
        collect(out, Collection(robots=2, episode=40))


def test_clip_whose_end_no_episode_would_reach_is_refused(tmp_path):
    added = [(Behaviour("dance", ("dance",), ticks=600), np.zeros((600, 36)))]
    with pytest.raises(ConfigError, match="at least 900 ticks, not 500"):
        collect(tmp_path, Collection(), added=added)
