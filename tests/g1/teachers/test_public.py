import numpy as np
import onnx
import pytest

from segue.core.assets import Asset
from segue.core.errors import AssetError
from segue.g1 import robot
from segue.g1.teachers import clips
from segue.g1.teachers.public import Falcon, Twist2, UnitreeVelocity, merge_weights


@pytest.fixture
def golden():
    """Rollouts of the upstream networks. They have no upstream, so only SEGUE_ASSETS has them."""

    def missing(downloads, out):
        raise AssetError("SEGUE_ASSETS holds no g1/teacher_io.npz.")

    with np.load(Asset("g1/teacher_io.npz", {}, missing).path()) as arrays:
        return dict(arrays)


@pytest.mark.parametrize(
    ("kind", "name"), [(Falcon, "falcon"), (UnitreeVelocity, "velocity"), (Twist2, "twist2")]
)
def test_teacher_reproduces_its_golden_rollout(golden, kind, name):
    teacher, sent = kind(1), np.ones(29)
    rows = [golden[f"{name}_{key}"] for key in ("qpos", "qvel", "command", "target")]
    for tick, (qpos, qvel, command, expected) in enumerate(zip(*rows, strict=True)):
        seen = robot.observation(qpos[7:], qvel[6:], qpos[3:7], qvel[3:6], sent)
        sent = teacher.act(seen[None], command[None], np.array([tick == 0]))[0]
        assert sent == pytest.approx(expected, abs=1e-4)


def test_reference_is_the_command_of_the_golden_rollout(golden):
    clip = np.load(Asset("g1/clips/twist2_walk_001.npy", {}).path()).astype(float)
    assert clips.reference(clip)[:24] == pytest.approx(golden["twist2_command"], abs=1e-4)


def test_external_weights_are_merged_whatever_the_downloads_are_called(tmp_path):
    model = onnx.load(UnitreeVelocity.ASSET.path())
    expected = [onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer]
    onnx.save(model, tmp_path / "graph", save_as_external_data=True, location="policy.onnx.data")
    weights = (tmp_path / "policy.onnx.data").rename(tmp_path / "download")
    merge_weights([tmp_path / "graph", weights], tmp_path / "merged.onnx")
    merged = onnx.load(tmp_path / "merged.onnx").graph.initializer
    assert all(map(np.array_equal, map(onnx.numpy_helper.to_array, merged), expected))
