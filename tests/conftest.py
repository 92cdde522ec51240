import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionfinish(session):
    """In CI every optional library is installed, so a skip there is a test that went missing."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("INDIRECT_REC_NO_SKIPS") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
