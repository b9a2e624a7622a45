"""The one thread that computes. It interleaves all the requests that are under way, so that the engine batches them."""

import asyncio
import contextlib
import functools
import queue
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from plait._engine.runtime.mapping import OpenMap, yield_to_other_calls
from plait._errors import InputError

Item = TypeVar("Item")

_MOST_JOINED = 256  # Inputs.
_BETWEEN_PAUSES = 256


@dataclass(eq=False)
class _Job:
    work: Callable[[list[Any]], Iterable[Any]]
    inputs: list[Any]
    kind: Hashable
    future: "asyncio.Future[list[Any]]"


class Worker(contextlib.AbstractContextManager["Worker"]):
    """A job whose caller is cancelled stops at its next evaluation."""

    def __init__(self) -> None:
        self._arrivals = queue.SimpleQueue[_Job | None]()
        self._waiting = deque[_Job]()
        self._thread = threading.Thread(target=self._run, name="plait worker", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._arrivals.put(None)
        self._thread.join()

    async def answers(
        self, work: Callable[[list[Any]], Iterable[Any]], inputs: list[Any], kind: Hashable = None
    ) -> list[Any]:
        """`work` gives an answer for each input. Jobs of one `kind` have the same work, and may share a call of it."""
        self._arrivals.put(job := _Job(work, inputs, kind, asyncio.get_running_loop().create_future()))
        return await job.future

    async def result(self, work: Callable[[], Item]) -> Item:
        [result] = await self.answers(lambda _: [work()], [None])
        return result  # type: ignore[no-any-return]

    async def stream(self, make: Callable[[], Iterable[Item]]) -> AsyncIterator[Item]:
        """The items as they are made. None of them may be None."""
        loop, made = asyncio.get_running_loop(), asyncio.Queue[Item | None]()

        def work() -> None:
            for item in make():
                loop.call_soon_threadsafe(made.put_nowait, item)

        (job := asyncio.ensure_future(self.result(work))).add_done_callback(lambda _: made.put_nowait(None))
        try:
            while (item := await made.get()) is not None:
                yield item
            await job
        finally:
            job.cancel()

    def _run(self) -> None:
        batches: Any = OpenMap()
        while True:
            while not self._arrivals.empty() or not (batches.calls or self._waiting):
                if (job := self._arrivals.get()) is None:
                    return
                self._waiting.append(job)
            for batch in [batch for batch in batches.calls if all(job.future.done() for job in batch)]:
                batches.cancel(batch)
            while self._waiting and batches.has_room:
                if batch := self._next_batch():
                    batches.start(batch, functools.partial(self._answer, batch))
            batches.resume()
            batches.step()

    def _next_batch(self) -> tuple[_Job, ...]:
        jobs = [first := self._waiting.popleft()]
        count = len(first.inputs)
        for job in list(self._waiting) if first.kind is not None else ():
            if job.kind == first.kind and (count := count + len(job.inputs)) <= _MOST_JOINED:
                self._waiting.remove(job)
                jobs.append(job)
        return tuple(job for job in jobs if not job.future.done())

    def _answer(self, batch: tuple[_Job, ...]) -> None:
        """If several fail together, each is tried again alone."""
        outcomes: list[Any]
        try:
            answers = iter(list(pausing(batch[0].work([input for job in batch for input in job.inputs]))))
            outcomes = [[next(answers) for _ in job.inputs] for job in batch]
        except Exception as error:
            if len(batch) > 1:
                self._waiting.extendleft(_Job(job.work, job.inputs, None, job.future) for job in batch)
                return
            # Its frames would keep the tensors that it has asked for. Only a fault of plait's needs them, for the log.
            outcomes = [error.with_traceback(None) if isinstance(error, MemoryError | InputError) else error]
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            batch[0].future.get_loop().call_soon_threadsafe(_settle, batch, outcomes)


def _settle(batch: tuple[_Job, ...], outcomes: list[Any]) -> None:
    for job, outcome in zip(batch, outcomes, strict=True):
        if not job.future.done():
            (job.future.set_exception if isinstance(outcome, Exception) else job.future.set_result)(outcome)


def pausing(items: Iterable[Item]) -> Iterator[Item]:
    """Gives the other jobs a turn now and then, even if this one asks for no tensor's value."""
    for count, item in enumerate(items, 1):
        yield item
        if count % _BETWEEN_PAUSES == 0:
            yield_to_other_calls()
