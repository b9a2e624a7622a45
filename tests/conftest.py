import signal
import sys

import pytest

import plait
from plait import _core

pytest.register_assert_rewrite("plait.testing")

# A shell's background job ignores Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that is skipped for want of something")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return refusing_skips((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return refusing_skips((yield), collector.config)


def refusing_skips(report, config):
    if report.skipped and config.getoption("no_skips") and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        cannot_be_installed = "kenlm" in reason and sys.version_info >= (3, 13)
        if not cannot_be_installed:
            report.outcome, report.longrepr = "failed", f"{reason}; but --no-skips allows none"
    return report


@pytest.fixture(autouse=True)
def fresh_modes():
    """Each test starts from one seed, and leaves the number of threads as it found it."""
    plait.seed(0)
    threads = _core.thread_count()
    yield
    plait.set_threads(threads)
