"""The option with which CI makes sure that every test runs."""

import shutil
import subprocess
import sys
from pathlib import Path

TESTS = {
    "test_module.py": "import pytest; pytest.importorskip('a_missing_package')",
    "test_one.py": "import pytest\ndef test_skips(): pytest.skip('no browser')\ndef test_passes(): pass",
}


def test_no_skips_fails_what_would_be_skipped(tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    for name, source in TESTS.items():
        (tmp_path / name).write_text(source)
    command = [sys.executable, "-m", "pytest", "--no-skips", "--continue-on-collection-errors"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 1 passed, 1 error" in done.stdout and "no browser" in done.stdout
