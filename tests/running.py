"""Running a command as a user does."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

MPIEXEC = [str(Path(sys.executable).with_name("mpiexec")), "-n", "2"]
PLAIT = [sys.executable, "-m", "plait"]


def run(folder, command, stdin=b"", **environment):
    done = subprocess.run(
        [*PLAIT, *shlex.split(command)], cwd=folder, input=stdin, capture_output=True, env=os.environ | environment
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()
