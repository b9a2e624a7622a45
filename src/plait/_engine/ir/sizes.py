"""Symbolic integers, so that one trace serves every length, id and slice bound.

A `Symbol` is a polynomial in the integers of a call. It knows its value in the call being traced, so Python can
branch on it; each answer that it gives becomes a guard, which a later call must meet to reuse the trace.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Terms: TypeAlias = dict[tuple[int, ...], int]  # a coefficient for each product of atoms
Size: TypeAlias = "int | Symbol"


def bits_of(number: float) -> int:
    return int(struct.unpack("q", struct.pack("d", number))[0])


def _float_of(bits: int) -> float:
    return float(struct.unpack("d", struct.pack("q", bits))[0])


FORMULAS: dict[str, Callable[[int, int], int]] = {
    "floor_divide": lambda a, b: a // b if b else 0,
    "min": min,
    "max": max,
    "less": lambda a, b: int(a < b),
    "to_real": lambda a, _: bits_of(a),
    "real_add": lambda a, b: bits_of(_float_of(a) + _float_of(b)),
    "real_multiply": lambda a, b: bits_of(_float_of(a) * _float_of(b)),
    "real_divide": lambda a, b: bits_of(_float_of(a) / _float_of(b)),
    "real_less": lambda a, b: int(_float_of(a) < _float_of(b)),
    "real_equal": lambda a, b: int(_float_of(a) == _float_of(b)),
}
_TYPICAL_LENGTH = 16


class Atom(NamedTuple):
    """An integer of the call or, with a formula, something made from those that is no polynomial."""

    value: int
    is_length: bool  # and so never negative
    formula: tuple[str, Terms, Terms] | None


def _sum(terms: Iterable[tuple[tuple[int, ...], int]]) -> Terms:
    total: Terms = {}
    for atoms, coefficient in terms:
        total[atoms] = total.get(atoms, 0) + coefficient
    return {atoms: coefficient for atoms, coefficient in total.items() if coefficient}


def _times(a: Terms, b: Terms) -> Terms:
    return _sum((tuple(sorted(x + y)), p * q) for x, p in a.items() for y, q in b.items())


def terms_of(size: Size) -> Terms:
    if isinstance(size, Symbol):
        return size.terms
    return {(): size} if size else {}


class Unknowns:
    """The atoms of one trace, and what has been assumed about them."""

    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self.guards: list[tuple[str, Terms]] = []  # each is equal, unequal or at_most to zero
        self.solved: dict[int, Terms] = {}
        self.key: int | None = None  # the atom for the random key, if there is one
        self.computed_with: set[int] = set()  # atoms whose values went into arithmetic that has no symbolic form
        self.closed = False

    def variable(self, value: int, *, is_length: bool = False) -> Symbol:
        self._check_open()
        self.atoms.append(Atom(value, is_length, None))
        return Symbol(self, {(len(self.atoms) - 1,): 1})

    def variables(self) -> list[int]:
        """The atoms that a call gives, in the order in which the core lists them: the random key comes last."""
        numbers = [number for number, atom in enumerate(self.atoms) if atom.formula is None]
        return sorted(numbers, key=lambda number: number == self.key)

    def derive(self, name: str, a: Size, b: Size, *, is_length: bool) -> Size:
        atom = Atom(FORMULAS[name](value_of(a), value_of(b)), is_length, (name, terms_of(a), terms_of(b)))
        if atom not in self.atoms:
            self.atoms.append(atom)
        return self.size({(self.atoms.index(atom),): 1})

    def size(self, terms: Terms) -> Size:
        terms = self.simplify(terms)
        return Symbol(self, terms) if any(terms) else terms.get((), 0)

    def simplify(self, terms: Terms) -> Terms:
        if not self.solved or self.solved.keys().isdisjoint(chain.from_iterable(terms)):
            return terms
        expanded: list[tuple[tuple[int, ...], int]] = []
        for atoms, coefficient in terms.items():
            term: Terms = {(): coefficient}
            for atom in atoms:
                term = _times(term, self.simplify(self.solved[atom]) if atom in self.solved else {(atom,): 1})
            expanded += term.items()
        return _sum(expanded)

    def note_arithmetic(self, terms: Terms) -> None:
        for atom in {atom for atoms in terms for atom in atoms}:
            self.computed_with.add(atom)
            if formula := self.atoms[atom].formula:
                self.note_arithmetic(formula[1])
                self.note_arithmetic(formula[2])

    def _check_open(self) -> None:
        if self.closed:
            raise RuntimeError("a length or number from inside a block was used after the block had been traced")

    def assume(self, relation: str, terms: Terms) -> None:
        self._check_open()
        if (relation, terms) not in self.guards:
            self.guards.append((relation, terms))
        if relation == "equal":
            self._solve(terms)

    def _solve(self, terms: Terms) -> None:
        """Eliminate an atom by `terms == 0`, so that sizes which are equal also look the same."""
        mentions = [atom for atoms in terms for atom in atoms]
        linear = [atom for atom in mentions if abs(terms.get((atom,), 0)) == 1 and mentions.count(atom) == 1]
        if linear:
            atom = max(linear, key=lambda atom: (not self.atoms[atom].is_length, atom))
            self.solved[atom] = {rest: -c * terms[atom,] for rest, c in terms.items() if rest != (atom,)}
        elif () in terms:  # height x width = 1600, say: nothing is gained by leaving either open
            for atom in set(mentions):
                fix(self.size({(atom,): 1}))
        for number, (value, _, formula) in enumerate(self.atoms):
            if formula and not any(self.simplify(formula[1])) and not any(self.simplify(formula[2])):
                self.solved.setdefault(number, terms_of(value))


def _operators(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The method for a function of two numbers, and its reflection."""

    def method(self: Unknown, other: object) -> Any:
        return function(self, other) if isinstance(other, int | float) else NotImplemented

    def reflected(self: Unknown, other: object) -> Any:
        return function(other, self) if isinstance(other, int | float) else NotImplemented

    return method, reflected


def plain(value: Any) -> Any:
    return value.fixed() if isinstance(value, Unknown) else value


def _fixing(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that has no symbolic form: it makes the trace depend on the exact values."""
    return lambda *numbers: function(*map(_for_arithmetic, numbers))


def _for_arithmetic(number: Any) -> Any:
    symbol = number.bits if type(number) is Real else number
    if type(symbol) is Symbol:
        symbol.unknowns.note_arithmetic(symbol.terms)
    return plain(number)


def _as_bits(number: Any) -> Size:
    if isinstance(number, Symbol):
        return _formula("to_real", number, 0, is_length=False)
    return number.bits if isinstance(number, Real) else bits_of(number)


def _real(name: str, a: Any, b: Any) -> Real | float:
    if name == "real_divide" and b == 0:
        raise ZeroDivisionError("division by zero")
    bits = _formula(name, _as_bits(a), _as_bits(b), is_length=False)
    return Real(bits) if isinstance(bits, Symbol) else _float_of(bits)


def _holds(relation: str, a: Any, b: Any) -> bool:
    return bool(_formula(relation, _as_bits(a), _as_bits(b), is_length=True) == 1)


class Unknown:
    """A Python number that was passed to a block. It stays open through + - * /, comparisons and tensor ops.

    It is no `ABC`, for which `isinstance` takes several times as long.
    """

    def fixed(self) -> float:
        """The value, on which the trace now depends."""
        raise NotImplementedError

    def operand(self) -> Any:
        """What an op is given in its place."""
        return self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return -1 * self

    def __pos__(self) -> Any:
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fixed(), dtype)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(function, method)(*map(_for_arithmetic, inputs), **options)

    __add__, __radd__ = _operators(lambda a, b: _real("real_add", a, b))
    __sub__, __rsub__ = _operators(lambda a, b: _real("real_add", a, -b))
    __mul__, __rmul__ = _operators(lambda a, b: _real("real_multiply", a, b))
    __truediv__, __rtruediv__ = _operators(lambda a, b: _real("real_divide", a, b))
    __lt__, __gt__ = _operators(lambda a, b: _holds("real_less", a, b))
    __le__, __ge__ = _operators(lambda a, b: _holds("real_less", a, b) or _holds("real_equal", a, b))
    __eq__, _ = _operators(lambda a, b: _holds("real_equal", a, b))

    __floordiv__, __rfloordiv__ = _operators(_fixing(operator.floordiv))
    __mod__, __rmod__ = _operators(_fixing(operator.mod))
    __divmod__, __rdivmod__ = _operators(_fixing(divmod))
    __pow__, __rpow__ = _operators(_fixing(operator.pow))
    __lshift__, __rlshift__ = _operators(_fixing(operator.lshift))
    __rshift__, __rrshift__ = _operators(_fixing(operator.rshift))
    __and__, __rand__ = _operators(_fixing(operator.and_))
    __or__, __ror__ = _operators(_fixing(operator.or_))
    __float__, __int__, __hash__ = _fixing(float), _fixing(int), _fixing(hash)
    __abs__, __round__ = _fixing(abs), _fixing(round)


class Real(Unknown):
    """A float, which the core holds as the integer with the same bits."""

    __class__ = property(lambda _: float)  # for isinstance

    def __init__(self, bits: Symbol) -> None:
        self.bits = bits

    def fixed(self) -> float:
        return _float_of(fix(self.bits))

    def __repr__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        return format(_float_of(value_of(self.bits)), spec)


class Symbol(Unknown):
    """An int."""

    __class__ = property(lambda _: int)  # for isinstance

    def __init__(self, unknowns: Unknowns, terms: Terms) -> None:
        self.unknowns, self._terms = unknowns, terms

    @property
    def terms(self) -> Terms:
        return self.unknowns.simplify(self._terms)

    def fixed(self) -> int:
        value = value_of(self)
        if any(self.terms):
            self.unknowns.assume("equal", terms_of(self - value))
        return value

    __index__ = fixed
    __hash__ = Unknown.__hash__

    def __repr__(self) -> str:
        return str(value_of(self))

    def __format__(self, spec: str) -> str:
        return format(value_of(self), spec)

    def __add__(self, other: Size) -> Size:
        if type(other) is int and other == 0:
            return simplified(self)
        if not isinstance(other, int | Symbol):
            return super().__add__(other)
        return self.unknowns.size(_sum([*self.terms.items(), *terms_of(other).items()]))

    def __mul__(self, other: Size) -> Size:
        if type(other) is int:
            return self.unknowns.size({atoms: c * other for atoms, c in self._terms.items()}) if other else 0
        if not isinstance(other, int | Symbol):
            return super().__mul__(other)
        return self.unknowns.size(_times(self.terms, terms_of(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Size) -> Size:
        return self + -1 * other

    def __rsub__(self, other: Size) -> Size:
        return other + -1 * self

    def __floordiv__(self, other: Size) -> Size:
        if not isinstance(other, int | Symbol):
            return super().__floordiv__(other)
        if other == 0:
            raise ZeroDivisionError("integer division by zero")
        return quotient(self, other)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other if isinstance(other, int | Symbol) else super().__mod__(other)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, int | Symbol):
            return super().__eq__(other)
        difference = self - other
        if isinstance(difference, Symbol) and not never_negative(difference - 1):
            self.unknowns.assume("unequal" if value_of(difference) else "equal", difference.terms)
        return value_of(difference) == 0

    def __le__(self, other: Size) -> Any:
        return _at_most(self, other) if isinstance(other, int | Symbol) else super().__le__(other)

    def __lt__(self, other: Size) -> Any:
        return not _at_most(other, self) if isinstance(other, int | Symbol) else super().__lt__(other)

    def __ge__(self, other: Size) -> Any:
        return _at_most(other, self) if isinstance(other, int | Symbol) else super().__ge__(other)

    def __gt__(self, other: Size) -> Any:
        return not _at_most(self, other) if isinstance(other, int | Symbol) else super().__gt__(other)


def _at_most(a: Size, b: Size) -> bool:
    holds = value_of(a) <= value_of(b)
    excess = a - b if holds else b + 1 - a
    if isinstance(excess, Symbol) and not never_negative(-excess):
        excess.unknowns.assume("at_most", excess.terms)
    return holds


def fix(size: Size) -> int:
    """The value, on which the trace now depends."""
    return operator.index(size)


# The rest assume nothing.


def value_of(size: Size) -> int:
    """The value in the call being traced."""
    if not isinstance(size, Symbol):
        return size
    return sum(c * math.prod(size.unknowns.atoms[atom].value for atom in atoms) for atoms, c in size.terms.items())


def typical(size: Size) -> int:
    """A magnitude by which to order loops, which does not depend on the call that happened to be traced."""
    if type(size) is int:
        return abs(size)
    return sum(abs(c) * _TYPICAL_LENGTH ** len(atoms) for atoms, c in terms_of(size).items())


def simplified(size: Size) -> Size:
    return size.unknowns.size(size._terms) if isinstance(size, Symbol) else size


def same(a: Size, b: Size) -> bool:
    """Whether they are equal in every call."""
    return a == b if type(a) is type(b) is int else terms_of(a) == terms_of(b)


def all_same(a: tuple[Size, ...], b: tuple[Size, ...]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def key_of(size: Size) -> Hashable:
    return frozenset(terms_of(size).items())


def is_constant(size: Size) -> bool:
    return type(size) is int or not any(terms_of(size))


def is_length(size: Size) -> bool:
    """Whether it is made of tensors' lengths, and not of the numbers that a caller wrote."""
    return isinstance(size, Symbol) and all(size.unknowns.atoms[a].is_length for atoms in size.terms for a in atoms)


def never_negative(size: Size) -> bool:
    return all(c > 0 for c in terms_of(size).values()) and (is_constant(size) or is_length(size))


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def _formula(name: str, a: Size, b: Size, *, is_length: bool) -> Size:
    for size in map(simplified, (a, b)):
        if isinstance(size, Symbol):
            return size.unknowns.derive(name, a, b, is_length=is_length)
    return FORMULAS[name](value_of(a), value_of(b))


def smaller(a: Size, b: Size) -> Size:
    if never_negative(b - a) or never_negative(a - b):
        return a if never_negative(b - a) else b
    return _formula("min", a, b, is_length=never_negative(a) and never_negative(b))


def larger(a: Size, b: Size) -> Size:
    if never_negative(b - a) or never_negative(a - b):
        return b if never_negative(b - a) else a
    return _formula("max", a, b, is_length=never_negative(a) or never_negative(b))


def one_if_negative(size: Size) -> Size:
    return 0 if never_negative(size) else _formula("less", size, 0, is_length=True)


def quotient(a: Size, b: Size) -> Size:
    """`a // b`, for `b` other than zero."""
    if isinstance(a, Symbol) and len(terms_of(b)) == 1:
        [(factors, divisor)] = terms_of(b).items()
        exact: Terms = {}
        for atoms, coefficient in a.terms.items():
            rest = list(atoms)
            for factor in factors:
                if factor in rest:
                    rest.remove(factor)
            if coefficient % divisor or len(rest) + len(factors) != len(atoms):
                break
            exact[tuple(rest)] = coefficient // divisor
        else:
            return a.unknowns.size(exact)
    return _formula("floor_divide", a, b, is_length=never_negative(a) and never_negative(b))
