import pytest

from segue import ConfigError, MissingExtraError
from segue.tasks import make_task, members


def test_a_suite_is_its_tasks():
    assert members("libero/spatial") == [f"libero/spatial/{number}" for number in range(10)]
    with pytest.raises(ConfigError, match="libero/spatial/10"):
        members("libero/spatial/10")


def test_the_wrong_environment_names_the_right_one():
    with pytest.raises(MissingExtraError, match="make setup-libero"):
        make_task("libero/spatial/0")
