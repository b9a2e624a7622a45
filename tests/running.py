"""Running a command as a user does."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from effort import THOROUGH
from fixtures import forked

MPIEXEC = [str(Path(sys.executable).with_name("mpiexec")), "-n", "2"]
PLAIT = [sys.executable, "-m", "plait"]


def run(folder, command, stdin=b"", **environment):
    """The exit status, standard output and standard error."""
    if not (environment or THOROUGH):
        return forked.capture(folder, forked.command, shlex.split(command), stdin=stdin)
    done = subprocess.run(
        [*PLAIT, *shlex.split(command)], cwd=folder, input=stdin, capture_output=True, env=os.environ | environment
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def printed(*arguments, stdin=""):
    """What a command prints. It must succeed."""
    status, output, errors = run(Path.cwd(), shlex.join(map(str, arguments)), stdin.encode())
    assert status == 0, errors
    return output


def script(path, *arguments, cwd=None):
    """What a Python file prints. It must succeed."""
    status, output, errors = run_script(path, *arguments, cwd=cwd)
    assert status == 0, errors
    return output


def run_script(path, *arguments, cwd=None):
    """The exit status, standard output and standard error."""
    arguments = [str(argument) for argument in (path, *arguments)]
    if not THOROUGH:
        return forked.capture(cwd or Path.cwd(), forked.script, arguments)
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, encoding="utf-8")
    return done.returncode, done.stdout, done.stderr
