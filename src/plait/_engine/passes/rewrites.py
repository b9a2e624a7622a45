"""Rewrites that make a list of statements cheaper without changing what it computes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeAlias

from plait._engine.ir.calls import Call, Loop, Statement, calls_in, rewritten, upstream, walk
from plait._engine.ir.functions import FUNCTIONS
from plait._engine.ir.sizes import same
from plait._engine.ir.views import Register, View

Producers: TypeAlias = dict[Register, Call]  # calls whose result has only one reader, by that result
Fusion: TypeAlias = tuple[Call, Call]  # a producer, and the call that replaces it and its reader


def prune(statements: list[Statement], wanted: Iterable[Register]) -> list[Statement]:
    """Drop the calls that none of these registers depends on."""
    needed = upstream(calls_in(statements), wanted)
    return _filtered(statements, lambda statement: not needed.isdisjoint(statement.writes))


def _filtered(statements: list[Statement], keeps: Callable[[Statement], bool]) -> list[Statement]:
    kept: list[Statement] = []
    for statement in filter(keeps, statements):
        if isinstance(statement, Loop):
            statement = replace(statement, body=_filtered(statement.body, keeps))
        kept.append(statement)
    return kept


def _same_walk(a: View, b: View) -> bool:
    return a.rank == b.rank and all(
        same(n, m) and (same(n, 1) or same(s, t)) for (n, s), (m, t) in zip(a.axes, b.axes, strict=True)
    )


def _fuse(
    statements: list[Statement], is_producer: Callable[[Call], bool], fusion: Callable[[Call, Producers], Fusion | None]
) -> list[Statement]:
    """Merge each producer into its only reader, if that is in the same loop and `fusion` finds a way."""
    uses = Counter(view.register for call in calls_in(statements) for view in call.operands)

    def within(body: list[Statement]) -> list[Statement]:
        fused: list[Statement] = []
        producers: Producers = {}
        for statement in body:
            if isinstance(statement, Loop):
                statement = replace(statement, body=within(statement.body))
            elif is_producer(statement):
                result = statement.out.register
                if result.storage == "scratch" and uses[result] == 2:
                    producers[result] = statement
            elif found := fusion(statement, producers):
                producer, statement = found
                fused.remove(producer)
            fused.append(statement)
        return fused

    return within(statements)


def fold_sums_into_products(statements: list[Statement]) -> list[Statement]:
    """Make `x @ W + b` one call, whose sum starts from `b`."""
    return _fuse(statements, lambda call: call.kind == "product", _product_with_start)


def _product_with_start(call: Call, products: Producers) -> Fusion | None:
    if call.kind != "map" or call.function != "add":
        return None
    for term, start in call.inputs, call.inputs[::-1]:
        product = products.get(term.register)
        if product and _is_all_of(term, product) and _keeps_gradients(call, product):
            depth = product.out.shape[-1]
            operands = (call.out.append(depth), *product.inputs, start.append(depth))
            return product, replace(product, operands=operands, requires_grad=call.requires_grad)
    return None


def _keeps_gradients(addition: Call, product: Call) -> bool:
    """Whether one call would pass back the same gradients as the two do: either may be under `no_grad()`."""
    if not addition.requires_grad:
        return not product.requires_grad
    return product.requires_grad or not any(view.requires_grad for view in product.inputs)


def _is_all_of(view: View, product: Call) -> bool:
    result = product.out.without([product.out.rank - 1])  # forward products sum over their last axis
    return _same_walk(view, result) and same(view.offset, result.offset)


def fuse_multiplications(statements: list[Statement]) -> list[Statement]:
    """Make `f(a * b, c)` one call, where there is a kernel for that: gates are made of little else."""

    def is_multiplication(call: Call) -> bool:
        return call.kind == "map" and call.function == "multiply" and not call.accumulate

    return _fuse(statements, is_multiplication, _function_of_product)


def _function_of_product(call: Call, products: Producers) -> Fusion | None:
    function = f"{call.function}_of_product"
    if call.kind != "map" or function not in FUNCTIONS:
        return None
    orders = [call.inputs, call.inputs[::-1]] if call.function == "add" else [call.inputs]
    for first, other in orders:
        product = products.get(first.register)
        if product is None or not _sums_nothing(product):
            continue
        if _same_walk(first, product.out) and same(first.offset, product.out.offset):
            return product, replace(call, function=function, operands=(call.out, *product.inputs, other))
    return None


def _sums_nothing(call: Call) -> bool:
    """A register that lasts for one iteration has a stride of zero along the loop, but is not summed into."""
    out = call.out
    return out.without(range(out.register.depth)).is_injective


def elide_copies(statements: list[Statement]) -> list[Statement]:
    """Where a register is only a copy of consecutive elements of another, read that one."""
    calls = calls_in(statements)
    writers = Counter(call.out.register for call in calls)
    originals: dict[Register, View] = {}

    def original(view: View) -> View:
        source = originals.get(view.register)
        return view.on(source.register, source.offset) if source else view

    for call in calls:
        if call.kind == "map" and call.function == "copy" and writers[call.out.register] == 1:
            out, source = call.operands
            detaches = source.requires_grad and not call.requires_grad
            if out.register.storage == "scratch" and out.is_whole and _same_walk(out, source) and not detaches:
                originals[out.register] = original(source)

    def is_kept(statement: Statement) -> bool:
        return isinstance(statement, Loop) or statement.out.register not in originals

    return rewritten(_filtered(statements, is_kept), original)


def contract_arrays(statements: list[Statement]) -> list[Statement]:
    """Where each iteration of a loop uses only its own row of a register, keep one row, which stays in the cache."""
    uses: dict[Register, list[tuple[View, tuple[Loop, ...]]]] = defaultdict(list)
    for call, loops in walk(statements):
        for view in call.operands:
            if view.register.storage == "scratch":
                uses[view.register].append((view, loops))
    for register, used in uses.items():
        first, loops = used[0]
        for depth, loop in enumerate(loops):
            row = first.strides[depth]
            alike = all(loop in around and same(view.strides[depth], row) for view, around in used)
            if not alike or not same(loop.iterations * row, register.size):
                break
            register.size, register.depth = row, depth + 1

    def on_one_row(view: View) -> View:
        depth = view.register.depth
        return replace(view, strides=(0,) * depth + view.strides[depth:]) if depth else view

    return rewritten(statements, on_one_row)
