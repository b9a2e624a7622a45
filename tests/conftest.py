import signal

import pytest

import plait
from plait import _core

# A shell's background job ignores Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def fresh_modes():
    """Each test starts from one seed, and leaves the number of threads as it found it."""
    plait.seed(0)
    threads = _core.thread_count()
    yield
    plait.set_threads(threads)
