import os
import tempfile

# LeRobot and the Hub's client read these once, on import.
_HOME = tempfile.TemporaryDirectory()
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": _HOME.name}
os.environ["HF_LEROBOT_HOME"] = _HOME.name

import functools  # noqa: E402

import pytest  # noqa: E402

from tests.lerobot import checkpoints  # noqa: E402


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """`saved(kind, **settings)` is the folder of a small checkpoint, which must not be changed."""
    backbone = checkpoints.save_backbone(tmp_path_factory.mktemp("backbone"))

    @functools.cache
    def save(kind, **settings):
        return checkpoints.save(kind, tmp_path_factory.mktemp(kind), backbone, **settings)

    with pytest.MonkeyPatch.context() as patch:
        checkpoints.shrink_gemma(patch)
        yield save
