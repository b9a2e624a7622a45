import pytest

import plait
from plait import _core


@pytest.fixture(autouse=True)
def fresh_modes():
    """Each test starts from one seed, and leaves the number of threads as it found it."""
    plait.seed(0)
    threads = _core.thread_count()
    yield
    plait.set_threads(threads)
