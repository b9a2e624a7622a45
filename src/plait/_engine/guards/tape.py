"""Numbers, arrays and lists that a body captures, and that change between its calls, become operands of its trace.
So do the numbers that it is passed, if they change and it does more with them than a symbol can.

For the length of the trace, each is replaced in its place by a `Taped` value. Whatever Python does with that is done
on the real value and noted on a tape, as `0.99 ** step` or `ids[1:]` is. When the values change, the tape is played
again: it gives the trace's new operands, or finds that Python would have been given another answer, as by `step < 100`.
"""

from __future__ import annotations

import functools
import math
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait._engine.ir.sizes import Real, Symbol, Unknown, plain
from plait._engine.tracing.data import is_array, is_data, is_number, snapshot

_ANY = object()


class Slot(NamedTuple):
    """One of the tape's values: first its inputs, and then the result of each operation."""

    number: int


class _Operation(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    kind: type  # of its result
    expected: Any  # the result, if Python was given it as it is


class Replay(NamedTuple):
    """A finished tape."""

    inputs: int  # how many it had
    used: list[int]  # those that it is given
    operations: list[_Operation]
    outputs: list[int]

    def __call__(self, given: list[Any]) -> tuple[Any, ...] | None:
        values: list[Any] = [None] * self.inputs
        for number, value in zip(self.used, given, strict=True):
            values[number] = value
        for function, args, kwargs, kind, expected in self.operations:
            try:
                result = function(*_filled(args, values), **(kwargs and _filled(kwargs, values)))
            except Exception:  # the next trace raises it, at the line that it belongs to
                return None
            if type(result) is not kind or not (expected is _ANY or _core.same(result, expected)):
                return None
            values.append(result)
        return tuple([values[number] for number in self.outputs])


def _filled(item: Any, values: list[Any]) -> Any:
    if type(item) is Slot:
        return values[item.number]
    return _mapped(item, lambda part: _filled(part, values))


def _mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    """With the change made to each part, if it has parts."""
    if type(item) in (tuple, list):
        return type(item)([change(part) for part in item])
    if type(item) is slice:
        return slice(change(item.start), change(item.stop), change(item.step))
    return {key: change(part) for key, part in item.items()} if type(item) is dict else item


def _real(item: Any) -> Any:
    return item._value if issubclass(type(item), Taped) else _mapped(item, _real)


class Tape:
    def __init__(self, inputs: Sequence[Any], make_operand: Callable[[Slot, Any], Any]) -> None:
        self._inputs, self._make_operand = len(inputs), make_operand
        self._operations: list[_Operation] = []
        self._used: set[int] = set()
        self._thread: int | None = threading.get_ident()
        self.taped = [_taped(self, Slot(number), value) for number, value in enumerate(inputs)]
        self.is_complete = True  # false if the body did something that cannot be played again

    @property
    def is_running(self) -> bool:
        """To any other thread, and once the trace is over, a taped value is just the value."""
        return self._thread == threading.get_ident()

    def stop(self) -> None:
        self._thread = None

    def replay(self, outputs: list[int]) -> Replay | None:
        used = self._used.union(number for number in outputs if number < self._inputs)
        return Replay(self._inputs, sorted(used), self._operations, outputs) if self._operations or outputs else None

    @property
    def fixes_values(self) -> bool:
        """Whether Python was given more than lengths and truths, so that few other values can share the trace."""
        asked = [operation for operation in self._operations if operation.expected is not _ANY]
        return any(question.kind not in (bool, np.bool_) and question.function is not len for question in asked)

    def is_input(self, slot: Slot) -> bool:
        return slot.number < self._inputs

    def apply(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self._note(function, args, kwargs, stays_open=True)

    def ask(self, function: Callable[..., Any], /, *args: Any) -> Any:
        """The plain result, on which the trace now depends."""
        return self._note(function, args, {}, stays_open=False)

    def operand(self, taped: Taped) -> Any:
        """What an op gets in its place."""
        if not self.is_running:
            return taped._value
        if not (self.is_input(taped._slot) and not isinstance(taped._value, np.generic)):
            taped = self.apply(_as_it_is_now, taped)
        return self._make_operand(taped._slot, taped._value)

    def _note(self, function: Callable[..., Any], args: Any, kwargs: Any, *, stays_open: bool) -> Any:
        if not self.is_running:
            return function(*_real(args), **_real(kwargs))
        try:
            args, kwargs = self._without_symbols(args), self._without_symbols(kwargs)
            noted = self._template(args), self._template(kwargs)
            result = function(*_real(args), **_real(kwargs))
            stays_open = stays_open and (is_number(result) or is_array(result) or type(result) in (list, tuple, dict))
            if not stays_open and not (is_data(result) or isinstance(result, np.dtype)):
                raise TypeError(f"a {type(result).__name__} cannot be noted")
        except Exception:
            self.is_complete = False  # the body may catch the error
            raise
        self._operations.append(_Operation(function, *noted, type(result), _ANY if stays_open else snapshot(result)))
        if not stays_open:
            return result
        taped = _taped(self, Slot(self._inputs + len(self._operations) - 1), result)
        is_a_shape = type(result) is tuple and len(result) <= _core.MAX_RANK and function is not _as_it_is_now
        return tuple(taped) if is_a_shape else taped

    def _without_symbols(self, item: Any) -> Any:
        return plain(item) if type(item) in (Real, Symbol) else _mapped(item, self._without_symbols)

    def _template(self, item: Any) -> Any:
        if issubclass(type(item), Taped):
            if self.is_input(item._slot):
                self._used.add(item._slot.number)
            return item._slot
        if type(item) in (tuple, list, slice, dict):
            return _mapped(item, self._template)
        if not (is_data(item) or isinstance(item, type | np.dtype)):
            raise TypeError(f"a {type(item).__name__} cannot be noted")
        return snapshot(item)


def _as_it_is_now(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else snapshot(value)


def _call_method(value: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(value, name)(*args, **kwargs)


def _binary(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The method for an operator, and its reflection."""

    def either(taped: Taped, other: Any, ordered: Callable[[Any, Any], tuple[Any, Any]]) -> Any:
        if isinstance(other, _core.Handle):
            return function(*ordered(taped.operand(), other))
        if type(other) in (Real, Symbol) and is_number(taped._value):
            return function(*ordered(taped.operand(), other))
        return taped._tape.apply(function, *ordered(taped, other))

    return (
        lambda taped, other: either(taped, other, lambda a, b: (a, b)),
        lambda taped, other: either(taped, other, lambda a, b: (b, a)),
    )


def _applying(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda taped, *args: taped._tape.apply(function, taped, *args)


def _asking(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda taped, *args: taped._tape.ask(function, taped, *args)


class Taped(Unknown):
    __class__ = property(lambda self: type(self._value))  # for isinstance

    def __init__(self, tape: Tape, slot: Slot, value: Any) -> None:
        self._tape, self._slot, self._value = tape, slot, value

    def fixed(self) -> Any:
        return self._tape.ask(snapshot, self)

    def operand(self) -> Any:
        return self._tape.operand(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(getattr(self._value, name)):
            return functools.partial(self._tape.apply, _call_method, self, name)
        return self._tape.apply(getattr, self, name)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return self._tape.apply(getattr(function, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._tape.apply(function, *args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return snapshot, (self.fixed(),)

    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __matmul__, __rmatmul__ = _binary(operator.matmul)
    __truediv__, __rtruediv__ = _binary(operator.truediv)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv)
    __mod__, __rmod__ = _binary(operator.mod)
    __divmod__, __rdivmod__ = _binary(divmod)
    __pow__, __rpow__ = _binary(operator.pow)
    __lshift__, __rlshift__ = _binary(operator.lshift)
    __rshift__, __rrshift__ = _binary(operator.rshift)
    __and__, __rand__ = _binary(operator.and_)
    __or__, __ror__ = _binary(operator.or_)
    __xor__, __rxor__ = _binary(operator.xor)
    __lt__, __gt__ = _binary(operator.lt)
    __le__, __ge__ = _binary(operator.le)
    __eq__, _ = _binary(operator.eq)
    __ne__, _ = _binary(operator.ne)
    __neg__, __pos__, __invert__ = _applying(operator.neg), _applying(operator.pos), _applying(operator.invert)
    __abs__, __round__ = _applying(abs), _applying(round)
    __floor__, __ceil__, __trunc__ = _applying(math.floor), _applying(math.ceil), _applying(math.trunc)
    __bool__, __float__, __int__, __hash__ = _asking(bool), _asking(float), _asking(int), _asking(hash)
    __repr__, __str__, __format__ = _asking(repr), _asking(str), _asking(format)


class _TapedNumber(Taped):
    """Within the engine it serves as the symbol that it becomes."""

    @functools.cached_property
    def _symbol(self) -> Any:
        return self._tape.operand(self)

    def operand(self) -> Any:
        return self._symbol if self._tape.is_running else self._value


class _TapedReal(_TapedNumber, Real):
    bits = property(lambda self: self._symbol.bits)


class _TapedInteger(_TapedNumber, Symbol):
    unknowns = property(lambda self: self._symbol.unknowns)
    terms = property(lambda self: self._symbol.terms)
    __index__ = _asking(operator.index)


class _TapedContainer(Taped):
    __getitem__, __setitem__ = _applying(operator.getitem), _applying(operator.setitem)
    __iadd__, __imul__ = _applying(operator.iadd), _applying(operator.imul)
    __isub__, __itruediv__ = _applying(operator.isub), _applying(operator.itruediv)
    __len__, __contains__ = _asking(len), _asking(operator.contains)

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self._value, dict | set):
            return iter(list(self._tape.ask(list, self)))
        return (self[index] for index in range(len(self)))


@Sequence.register  # for `match`
class _TapedSequence(_TapedContainer):
    pass


def _taped(tape: Tape, slot: Slot, value: Any) -> Taped:
    if is_number(value):
        return (_TapedInteger if isinstance(value, int | np.integer) else _TapedReal)(tape, slot, value)
    return (_TapedSequence if isinstance(value, Sequence) else _TapedContainer)(tape, slot, value)


def taping(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function such as `math.exp` or `float`, which would otherwise ask a taped number for its value."""

    def call(*args: Any, **kwargs: Any) -> Any:
        taped = [arg for arg in args if issubclass(type(arg), Taped)]
        return taped[0]._tape.apply(function, *args, **kwargs) if taped else function(*args, **kwargs)

    if not isinstance(function, type):
        return call

    cls: type = function

    class Alike(type):
        """The class is also compared with, and passed to `isinstance` and to NumPy."""

        __call__ = staticmethod(call)
        __instancecheck__ = staticmethod(lambda value: isinstance(value, cls))
        __eq__ = staticmethod(lambda other: function == other)
        __hash__ = staticmethod(lambda: hash(function))

    return Alike(function.__name__, (function,), {"dtype": np.dtype(function)})
