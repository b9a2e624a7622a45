"""What every architecture of every task promises. A new task needs only its row in `fixtures/samples.py`."""

from contextlib import contextmanager

from fixtures import forked
from fixtures.samples import SAMPLES
from plait.tasks._registry import BUILT_IN
from plait.testing import TaskContract


@contextmanager
def forked_command(folder, arguments):
    with forked.piped(folder, arguments) as (process, writer, reader):
        yield writer, reader
    assert (process.exitcode, (folder / "log").read_text()) == (0, "")


for name in BUILT_IN:
    sample = SAMPLES[name]
    functions = {"write": sample.write, "count_inputs": sample.count_inputs, "command": forked_command}
    members = {"task": name, "small": sample.small, "measure": sample.measure, "floor": sample.floor}
    members |= {key: staticmethod(function) for key, function in functions.items()}
    globals()[f"Test{name.title()}"] = type(f"Test{name.title()}", (TaskContract,), members)
