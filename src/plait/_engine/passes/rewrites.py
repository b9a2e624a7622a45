"""Rewrites that make a list of steps cheaper without changing what it computes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from plait._engine.ir.calls import Call, Loop, Step, calls_in, rewritten, upstream, walk
from plait._engine.ir.functions import FUNCTIONS
from plait._engine.ir.sizes import same
from plait._engine.ir.views import Register, View


def prune(steps: list[Step], wanted: Iterable[Register]) -> list[Step]:
    """Drop the calls that none of these registers depends on."""
    needed = upstream(calls_in(steps), wanted)

    def keep(steps: list[Step]) -> list[Step]:
        kept = [step for step in steps if not needed.isdisjoint(step.writes)]
        return [replace(step, body=keep(step.body)) if isinstance(step, Loop) else step for step in kept]

    return keep(steps)


def _same_walk(a: View, b: View) -> bool:
    return a.rank == b.rank and all(
        same(n, m) and (same(n, 1) or same(s, t)) for (n, s), (m, t) in zip(a.axes, b.axes, strict=True)
    )


def fold_sums_into_products(steps: list[Step]) -> list[Step]:
    """Make `x @ W + b` one call, whose sum starts from `b`."""
    uses = Counter(view.register for call in calls_in(steps) for view in call.operands)

    def fold(steps: list[Step]) -> list[Step]:
        folded: list[Step] = []
        products: dict[Register, Call] = {}
        for step in steps:
            if isinstance(step, Loop):
                step = replace(step, body=fold(step.body))
            elif step.kind == "product" and step.out.register.home == "scratch" and uses[step.out.register] == 2:
                products[step.out.register] = step
            elif step.kind == "map" and step.function == "add":
                for term, start in step.inputs, step.inputs[::-1]:
                    product = products.get(term.register)
                    if product and _is_all_of(term, product) and (step.learns or not product.learns):
                        if step.learns and not product.learns and any(view.learns for view in product.inputs):
                            continue
                        folded.remove(product)
                        depth = product.out.shape[-1]
                        operands = (step.out.append(depth), *product.inputs, start.append(depth))
                        step = Call("product", operands, learns=step.learns)
                        break
            folded.append(step)
        return folded

    return fold(steps)


def _is_all_of(view: View, product: Call) -> bool:
    result = product.out.without([product.out.rank - 1])  # forward products sum over their last axis
    return _same_walk(view, result) and same(view.offset, result.offset)


def fuse_multiplications(steps: list[Step]) -> list[Step]:
    """Make `f(a * b, c)` one call, where there is a kernel for that: gates are made of little else."""
    uses = Counter(view.register for call in calls_in(steps) for view in call.operands)

    def fuse(steps: list[Step]) -> list[Step]:
        fused: list[Step] = []
        products: dict[Register, Call] = {}
        for step in steps:
            if isinstance(step, Loop):
                step = replace(step, body=fuse(step.body))
            elif step.kind == "map" and step.function == "multiply" and not step.accumulate:
                if step.out.register.home == "scratch" and uses[step.out.register] == 2 and _sums_nothing(step):
                    products[step.out.register] = step
            elif step.kind == "map" and (function := f"{step.function}_of_product") in FUNCTIONS:
                for first, other in [step.inputs, step.inputs[::-1]][: 2 if step.function == "add" else 1]:
                    product = products.get(first.register)
                    if product and _same_walk(first, product.out) and same(first.offset, product.out.offset):
                        fused.remove(product)
                        step = replace(step, function=function, operands=(step.out, *product.inputs, other))
                        break
            fused.append(step)
        return fused

    return fuse(steps)


def _sums_nothing(call: Call) -> bool:
    """Along a loop's turns, a register that lasts for one turn stands still without being summed into."""
    out = call.out
    return out.without(range(out.register.depth)).is_injective


def elide_copies(steps: list[Step]) -> list[Step]:
    """Where a register is only a copy of consecutive elements of another, read that one."""
    calls = calls_in(steps)
    writers = Counter(call.out.register for call in calls)
    originals: dict[Register, View] = {}

    def original(view: View) -> View:
        source = originals.get(view.register)
        return view.on(source.register, source.offset) if source else view

    for call in calls:
        if call.kind == "map" and call.function == "copy" and writers[call.out.register] == 1:
            out, source = call.operands
            detaches = source.learns and not call.learns
            if out.register.home == "scratch" and out.is_whole and _same_walk(out, source) and not detaches:
                originals[out.register] = original(source)

    def without_copies(steps: list[Step]) -> list[Step]:
        kept = [step for step in steps if isinstance(step, Loop) or step.out.register not in originals]
        return [replace(step, body=without_copies(step.body)) if isinstance(step, Loop) else step for step in kept]

    return rewritten(without_copies(steps), original)


def localise(steps: list[Step]) -> list[Step]:
    """A sequence of which each turn of one loop uses only its own row needs only one row, which stays in the cache."""
    uses: dict[Register, list[tuple[View, tuple[Loop, ...]]]] = defaultdict(list)
    for call, loops in walk(steps):
        for view in call.operands:
            if view.register.home == "scratch":
                uses[view.register].append((view, loops))
    for register, used in uses.items():
        first, loops = used[0]
        for depth, loop in enumerate(loops):
            row = first.strides[depth]
            alike = all(loop in around and same(view.strides[depth], row) for view, around in used)
            if not alike or not same(loop.turns * row, register.size):
                break
            register.size, register.depth = row, depth + 1

    def standing_still(view: View) -> View:
        depth = view.register.depth
        return replace(view, strides=(0,) * depth + view.strides[depth:]) if depth else view

    return rewritten(steps, standing_still)
