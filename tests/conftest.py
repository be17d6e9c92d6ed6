import os

import pytest
from hypothesis import settings

from segue import AssetError

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Skip a test whose third-party asset cannot be had, except in CI."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(AssetError) and not os.environ.get("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
    return report
