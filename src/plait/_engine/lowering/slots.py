"""Encodes symbolic sizes for the core, which gives each node a table of integers."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TypeAlias

from plait._engine.ir.sizes import Size, Terms, Unknowns, terms_of

Term: TypeAlias = tuple[int, int]  # a factor, and the slot of the table that it multiplies
_LIMIT = 2**63


class Slots:
    """Slot 0 holds one. Then come the integers of the call, and then the results of the formulas."""

    def __init__(self, unknowns: Unknowns) -> None:
        self._atoms = unknowns.atoms
        variables = unknowns.variables()
        self._slots: dict[Hashable, int] = {atom: slot for slot, atom in enumerate(variables, 1)}
        self.variables = len(variables)
        self.formulas: list[tuple[str, Term, Term]] = []
        self.guards = [self._guard(relation, terms) for relation, terms in unknowns.guards]

    def __call__(self, size: Size) -> Term:
        return (size, 0) if type(size) is int else self._polynomial(terms_of(size))

    def _guard(self, relation: str, terms: Terms) -> tuple[str, Term, Term]:
        variable_part = {atoms: c for atoms, c in terms.items() if atoms}
        return relation, self._polynomial(variable_part), (min(max(-terms.get((), 0), -_LIMIT), _LIMIT - 1), 0)

    def _polynomial(self, terms: Terms) -> Term:
        if len(terms) <= 1:
            return next(((c, self._monomial(atoms)) for atoms, c in terms.items()), (0, 0))
        factor = math.gcd(*terms.values())
        total, *rest = [(c // factor, self._monomial(atoms)) for atoms, c in sorted(terms.items())]
        for term in rest:
            total = 1, self._formula("add", total, term)
        return factor, total[1]

    def _monomial(self, atoms: tuple[int, ...]) -> int:
        if len(atoms) > 1:
            return self._formula("multiply", (1, self._monomial(atoms[:-1])), (1, self._monomial(atoms[-1:])))
        if atoms and (formula := self._atoms[atoms[0]].formula):
            return self._formula(formula[0], self._polynomial(formula[1]), self._polynomial(formula[2]))
        return self._slots[atoms[0]] if atoms else 0

    def _formula(self, name: str, a: Term, b: Term) -> int:
        if (name, a, b) not in self._slots:
            self.formulas.append((name, a, b))
            self._slots[name, a, b] = self.variables + len(self.formulas)
        return self._slots[name, a, b]
