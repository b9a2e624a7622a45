"""The processes that `mpiexec` or `srun` started together, and what they say to each other.

Every rank must make the same calls in the same order, since each call waits for the others.
"""

import functools
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from plait import _core
from plait._arrays import Array
from plait._engine.modes import core_numbers, set_threads, usable_cores
from plait._errors import InputError, needs

Value = TypeVar("Value")

ECHO = "Every rank failed, and the first says why."
"""A note on an error that need not be shown."""

_SECONDS_TO_FAIL_TOGETHER = 3


class Ranks:
    """One process, which has no one to talk to."""

    rank, count = 0, 1

    @property
    def is_first(self) -> bool:
        """The first rank is the one that writes and prints."""
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Each rank's value, in their order."""
        return [value]

    def agree(self, value: Value) -> Value:
        """The first rank's value."""
        return value

    def add_up(self, array: Array) -> None:
        """Replaces each rank's array by the sum of them all."""

    @contextmanager
    def together(self) -> Iterator[None]:
        """A context in which a rank that fails does not leave the others waiting for ever."""
        yield


ALONE = Ranks()

training_ranks: ContextVar[Ranks] = ContextVar("training_ranks", default=ALONE)
"""The ranks that share the training that is under way."""


class _Job(Ranks):
    def __init__(self, count: int) -> None:
        with needs("mpi4py", "mpi", "training on several ranks"):
            import mpi4py.run
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError):
            raise InputError("mpi4py finds no MPI library; load your cluster's, or pip install mpich") from None
        if MPI.COMM_WORLD.size != count:
            raise InputError("mpi4py uses another MPI library than the one whose launcher started this job")
        self._mpi, self._abort_at_exit = MPI, mpi4py.run.set_abort_status
        self._all, self._failed = MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Dup()
        self.rank, self.count = self._all.rank, count
        self._end_the_job_on_a_crash()
        self._share_cores()

    def gather(self, value: Value) -> list[Value]:
        return self._all.allgather(value)

    def agree(self, value: Value) -> Value:
        first: Value = self._all.bcast(value)
        return first

    def add_up(self, array: Array) -> None:
        self._all.Allreduce(self._mpi.IN_PLACE, array)

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not self._all_failed():
                self._abort_at_exit(2 if isinstance(error, InputError) else error)
            elif not self.is_first:
                error.add_note(ECHO)
            raise

    def _all_failed(self) -> bool:
        meeting, deadline = self._failed.Ibarrier(), time.monotonic() + _SECONDS_TO_FAIL_TOGETHER
        while not meeting.Test():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def _end_the_job_on_a_crash(self) -> None:
        show = sys.excepthook

        def show_and_abort(*error: Any) -> None:
            show(*error)
            self._abort_at_exit(1)

        sys.excepthook = show_and_abort

    def _share_cores(self) -> None:
        """Ranks that may run on the same cores divide them, unless the threads were set."""
        place = socket.gethostname(), core_numbers()
        neighbours = self.gather(place).count(place)
        if _core.thread_count() == usable_cores():
            set_threads(max(1, usable_cores() // neighbours))


@functools.cache
def world() -> Ranks:
    """All the ranks that were launched with this one. MPI is only loaded if there are others."""
    variables = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", *["SLURM_STEP_NUM_TASKS"] * ("PMIX_RANK" in os.environ)]
    count = max(int(os.environ.get(variable, 1)) for variable in variables)
    return _Job(count) if count > 1 and os.environ.get("PLAIT_MPI") != "0" else ALONE
