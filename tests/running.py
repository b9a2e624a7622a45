"""Running a command as a user does."""

import os
import shlex
import subprocess
import sys

PLAIT = [sys.executable, "-m", "plait"]


def run(folder, command, stdin=b"", **environment):
    done = subprocess.run(
        [*PLAIT, *shlex.split(command)], cwd=folder, input=stdin, capture_output=True, env=os.environ | environment
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()
