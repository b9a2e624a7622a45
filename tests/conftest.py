import gc
import os
import signal
import sys

# Before NumPy and PyTorch are imported: their idle threads spin, on cores that the other tests need.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
os.environ["MPIR_CVAR_ENABLE_HEAVY_YIELD"] = "1"  # So does a rank of MPICH that waits.

import pytest

import plait
from plait import _core

pytest.register_assert_rewrite("plait.testing")

# A shell's background job ignores Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


SLOWEST = ["test_contract", "test_faults", "test_course", "test_ranks", "test_report", "test_benchmarks", "test_inputs"]


def pytest_collection_modifyitems(items):
    """The longest files start first, so that the workers end together."""
    items.sort(key=lambda item: SLOWEST.index(item.path.stem) if item.path.stem in SLOWEST else len(SLOWEST))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that is skipped for want of something")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The oracles' modules are a million objects, which the garbage collector would go through again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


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
