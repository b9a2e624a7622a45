"""`einsum`, as a series of matrix products."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from plait._engine.blocks import block
from plait._engine.ir.sizes import Size, product, same, typical
from plait._engine.ir.views import View
from plait._engine.tracing.leaves import holds_tensors
from plait._engine.tracing.primitives import apply, contract, exact, reshape, total, view_of
from plait._ops.common import Operand, are_integers, result

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor

Label: TypeAlias = str | int  # a letter; or an axis of the ellipsis, counted back from its last, which is -1


class _Factor(NamedTuple):
    view: View
    labels: list[Label]  # one for each axis

    def arranged(self, labels: list[Label]) -> View:
        """With an axis for each of these, which has a size of one if the factor lacks it."""
        axes = dict(zip(self.labels, self.view.axes, strict=True))
        return self.view.with_axes(axes.get(label, (1, 0)) for label in labels)


@block
def einsum(subscripts: str, *operands: Operand) -> Tensor:
    """A sum of products in Einstein's notation, such as `"ij,jk->ik"`, as in NumPy, with `...` and diagonals.

    The operands are multiplied two at a time, smallest result first, and each pair is one matrix product.
    """
    is_a_list = len(operands) == 1 and isinstance(operands[0], list | tuple) and holds_tensors(operands[0])
    views = list(map(view_of, operands[0] if is_a_list else operands))  # type: ignore[arg-type]
    inputs, output = _parse(subscripts, views)
    out = _evaluate(views, inputs, output)
    if are_integers(*views):
        out = exact(out, _evaluate([apply("abs", view) for view in views], inputs, output))
    return result(out)


def _parse(subscripts: str, views: list[View]) -> tuple[list[list[Label]], list[Label]]:
    """The labels of each operand's axes, and of the result's."""
    term = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
    text = subscripts.replace(" ", "") if isinstance(subscripts, str) else "?"
    if not re.fullmatch(f"{term}(,{term})*(->{term})?", text):
        raise ValueError(f'einsum takes subscripts such as "...ij,jk->...ik", not {subscripts!r}')
    left, arrow, right = text.partition("->")
    terms = left.split(",")
    if len(terms) != len(views):
        raise ValueError(f"the subscripts {subscripts!r} are for {len(terms)} operands, but there are {len(views)}")
    unnamed = [view.rank - len(term.replace("...", "")) for term, view in zip(terms, views, strict=True)]
    inputs = list(map(_labels, terms, unnamed))
    for term, labels, view in zip(terms, inputs, views, strict=True):
        if len(labels) != view.rank:
            raise ValueError(f"the subscripts {term!r} do not fit an operand of shape {view.shape}")
    letters = Counter(filter(str.isalpha, left))
    if not arrow:
        right = "..." + "".join(sorted(letter for letter, count in letters.items() if count == 1))
    if any(letter not in letters or right.count(letter) > 1 for letter in filter(str.isalpha, right)):
        raise ValueError(f"each letter in the result of {subscripts!r} must come once there, and in an operand")
    return inputs, _labels(right, max(unnamed))


def _labels(term: str, unnamed: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *(range(-unnamed, 0) if ellipsis else ()), *after]


def _evaluate(views: list[View], inputs: list[list[Label]], output: list[Label]) -> View:
    sizes = _sizes(views, inputs)
    factors = [_factor(view, labels, sizes) for view, labels in zip(views, inputs, strict=True)]

    def needed_without(*numbers: int) -> set[Label]:
        return set(output).union(*(factor.labels for i, factor in enumerate(factors) if i not in numbers))

    def size_of_product(pair: tuple[int, int]) -> int:
        kept = needed_without(*pair).intersection(factors[pair[0]].labels + factors[pair[1]].labels)
        return typical(product(sizes[label] for label in kept))

    factors = [_summed(factor, needed_without(i)) for i, factor in enumerate(factors)]
    while len(factors) > 1:
        i, j = min(itertools.combinations(range(len(factors)), 2), key=size_of_product)
        factors[i] = _multiplied(factors[i], factors[j], needed_without(i, j), sizes)
        del factors[j]
    return factors[0].arranged(output)


def _sizes(views: list[View], inputs: list[list[Label]]) -> dict[Label, Size]:
    sizes: dict[Label, Size] = {}
    for view, labels in zip(views, inputs, strict=True):
        for label, size in zip(labels, view.shape, strict=True):
            known = sizes.setdefault(label, size)
            if same(size, 1) or (not same(known, 1) and size == known):
                continue
            if known == 1:
                sizes[label] = size
            elif size != 1:
                name = f"axis {label!r}" if isinstance(label, str) else "an axis of ..."
                raise ValueError(f"einsum found sizes {known} and {size} for {name}, in {[v.shape for v in views]}")
    return sizes


def _factor(view: View, labels: list[Label], sizes: dict[Label, Size]) -> _Factor:
    """An axis that is broadcast is dropped, and a label that is repeated walks down the diagonal."""
    strides: dict[Label, Size] = {}
    for label, (size, stride) in zip(labels, view.axes, strict=True):
        if size != view.shape[labels.index(label)]:
            raise ValueError(f"einsum cannot take the diagonal {label!r} of shape {view.shape}: the sizes differ")
        if same(size, sizes[label]) or size != 1:
            strides[label] = strides.get(label, 0) + stride
    return _Factor(view.with_axes((sizes[label], stride) for label, stride in strides.items()), list(strides))


def _summed(factor: _Factor, needed: set[Label]) -> _Factor:
    axes = [axis for axis, label in enumerate(factor.labels) if label not in needed]
    if not axes:
        return factor
    return _Factor(total(axes, factor.view).without(axes), [label for label in factor.labels if label in needed])


def _multiplied(a: _Factor, b: _Factor, needed: set[Label], sizes: dict[Label, Size]) -> _Factor:
    shared = [label for label in a.labels if label in b.labels]
    inner = [label for label in shared if label not in needed]
    # The labels that both keep go first, so that the rest are the rows and columns of matrices.
    outer = [label for label in dict.fromkeys(shared + a.labels + b.labels) if label not in inner]
    views = [factor.arranged(outer + inner) for factor in (a, b)]
    if not inner:
        return _Factor(apply("multiply", *views), outer)
    depth = product(sizes[label] for label in inner)
    return _Factor(contract(*(reshape(view, (*view.shape[: len(outer)], depth)) for view in views)), outer)
