"""What a trace consists of: kernel calls, and loops of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple, TypeAlias

from plait._arrays import Array
from plait._engine.ir.sizes import Size
from plait._engine.ir.views import Register, View, constant

CallKind: TypeAlias = Literal[
    "map",  # out = function(inputs), summed along the axes on which `out` has a stride of zero
    "max",  # the same, but the largest in place of the sum
    "product",  # out = a b, summed likewise, plus `start` if there is a third input
    # Likewise, where the last axes are (row, column, filter, row in the window, column in it, channel). The function
    # says what the operands are: "results" (y, x, f, perhaps a start), "windows" (x, y, f) or "filters" (f, y, x).
    "window_product",
    # These two are given where their arrays start; attention.py lists the arguments. The operands are the result, the
    # queries, keys and values, and perhaps a bias.
    "attention",
    "attention_slopes",  # the gradients of those, end to end; a last operand is the gradient of the result
    "take",  # out = table[ids]; the arguments are the stride and size of the indexed axis
    "put",  # table[ids] += values; the same arguments
    "pool",  # find_winners, take_winners or put_winners; the arguments are the window's (size, stride), twice
    "top",  # the positions of the k largest; the arguments are the size and stride of the searched axis, and k
    # These three run along lines. The arguments are the lines' length, and each operand's stride along them.
    "running_sum",
    "running_logsumexp",
    "running_rescaled_sum",  # of g and y: the sum of g[j] exp(y[i] - y[j]) over j up to i
    "log_determinant",  # of dense square matrices; the argument is their size
    "invert",  # likewise; a second argument says whether a singular one is an error, rather than NaN
    "sum_over_trees",  # the marginals of a graph's spanning trees, and their log sum; see csrc/instructions/laplacian.h
    "check",  # out = the first input, but it raises the call's error if the second is ever false
    "number",  # an integer of the call; the second argument says whether it is the bits of a float
    "count_up",  # 0, 1, 2...
    "dropout_mask",  # the arguments are a key, a salt, and the probability of zero times 2**24
    "uniform",  # random numbers from 0 to 1; the arguments are a key and a salt
    "callback",  # Python code; the arguments are the operands' sizes, and then its own
]


class Precision(IntEnum):
    """What the operands of a product are rounded to."""

    FLOAT32 = 0
    BFLOAT16 = 1
    INT8 = 2  # if one of them is frozen weights in int8; otherwise as float32


class Callback(NamedTuple):
    """Each takes flat arrays and some integers, and returns a flat array."""

    forward: Callable[[Sequence[Array], Sequence[int]], Array]
    # From the output's gradient, the output and the inputs, to the inputs' gradients end to end.
    backward: Callable[[Sequence[Array], Sequence[int]], Array] | None


@dataclass(eq=False, slots=True)
class Call:
    """One kernel, run over the shape that all its operands have. The first operand is written."""

    kind: CallKind
    operands: tuple[View, ...]
    function: str = "copy"
    arguments: tuple[Size, ...] = ()
    accumulate: bool = False  # add to what the output holds
    requires_grad: bool = False  # a gradient passes back through it
    callback: Callback | None = None
    error: IndexError | OverflowError | ValueError | None = None
    precision: Precision = Precision.FLOAT32  # of a product

    @property
    def out(self) -> View:
        return self.operands[0]

    @property
    def inputs(self) -> tuple[View, ...]:
        return self.operands[1:]

    @property
    def reads(self) -> list[Register]:
        return [view.register for view in self.inputs]

    @property
    def writes(self) -> list[Register]:
        return [self.out.register]

    @property
    def is_random(self) -> bool:
        return self.kind in ("dropout_mask", "uniform")

    def rewritten(self, change: Callable[[View], View]) -> Call:
        operands = tuple(map(change, self.operands))
        return Call(
            self.kind,
            operands,
            self.function,
            self.arguments,
            self.accumulate,
            self.requires_grad,
            self.callback,
            self.error,
            self.precision,
        )


@dataclass(eq=False, slots=True)
class Loop:
    """Calls that run one row of their first axis at a time, because each iteration reads what the last one wrote.

    The operands keep that axis (in a loop within a loop, the second), so a call that reads no state can be moved out
    of the loop as it is, and derivatives need not know about loops.
    """

    iterations: Size
    backwards: bool
    body: list[Statement]
    carried: list[Register]  # the states: one row for each iteration, and one more

    @property
    def reads(self) -> list[Register]:
        return [register for statement in self.body for register in statement.reads]

    @property
    def writes(self) -> list[Register]:
        return [register for statement in self.body for register in statement.writes]

    def rewritten(self, change: Callable[[View], View]) -> Loop:
        carried = [change(View(register, (), ())).register for register in self.carried]
        return Loop(self.iterations, self.backwards, rewritten(self.body, change), carried)


Statement: TypeAlias = Call | Loop


def rewritten(statements: Iterable[Statement], change: Callable[[View], View]) -> list[Statement]:
    return [statement.rewritten(change) for statement in statements]


def walk(statements: Iterable[Statement], around: tuple[Loop, ...] = ()) -> Iterator[tuple[Call, tuple[Loop, ...]]]:
    """Every call, with the loops that it is in."""
    for statement in statements:
        if isinstance(statement, Loop):
            yield from walk(statement.body, (*around, statement))
        else:
            yield statement, around


def calls_in(statements: Iterable[Statement]) -> list[Call]:
    return [call for call, _ in walk(statements)]


def downstream(statements: Sequence[Statement], sources: Iterable[Register]) -> set[Register]:
    """The sources, and the registers that depend on them."""
    found, count = set(sources), -1
    while count < len(found):
        count = len(found)
        for statement in statements:
            if not found.isdisjoint(statement.reads + statement.writes):
                found.update(statement.writes)
    return found


def upstream(statements: Sequence[Statement], targets: Iterable[Register]) -> set[Register]:
    """The targets, and the registers that they depend on."""
    found, count = set(targets), -1
    while count < len(found):
        count = len(found)
        for statement in reversed(statements):
            if not found.isdisjoint(statement.writes):
                found.update(statement.reads + statement.writes)
    return found


def copying(out: View, source: View, *, accumulate: bool = False) -> Call:
    return Call("map", (out, source.broadcast(out.shape)), accumulate=accumulate)


def filling(out: View, value: float) -> Call:
    return copying(out.compact(), constant(value))


def running(kind: CallKind, operands: Sequence[View]) -> Call:
    """A call that runs along the operands' last axis."""
    starts = tuple(view.without([view.rank - 1]) for view in operands)
    return Call(kind, starts, arguments=(operands[0].shape[-1], *(view.strides[-1] for view in operands)))


def matrix_starts(matrices: View) -> View:
    """Where each matrix starts."""
    return matrices.without([matrices.rank - 2, matrices.rank - 1])
