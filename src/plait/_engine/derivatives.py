"""The derivative of each kind of call, as more calls. Ops are made of calls, so they need none of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from plait._engine.calls import Call, Callback, copying
from plait._engine.functions import FUNCTIONS
from plait._engine.sizes import Size, same
from plait._engine.views import Shape, View, constant, fresh, fresh_like

GradientOf: TypeAlias = Callable[[View], View]  # the same view, on the register's gradient


def learning_inputs(call: Call) -> list[View]:
    """The inputs that learn, and on which the output depends differentiably."""
    if call.kind in ("map", "max"):
        pairs = zip(call.inputs, FUNCTIONS[call.function].derivatives, strict=False)
        return [view for view, derivative in pairs if view.learns and derivative]
    return [view for view in call.inputs if view.learns and call.kind != "top"]


def derive(call: Call, gradient_of: GradientOf) -> Iterator[Call]:
    """Calls that add to the gradients of the inputs, given the gradient of the output."""
    return _RULES[call.kind](call, gradient_of(call.out), gradient_of)


def _map(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    for view, derivative in zip(call.inputs, FUNCTIONS[call.function].derivatives, strict=True):
        if view.learns and derivative:
            expression = derivative(g, *call.inputs, call.out)
            name, *operands = expression if isinstance(expression, tuple) else ("copy", expression)
            calls: list[Call] = []
            views = [_evaluate(operand, g.shape, calls) for operand in operands]
            yield from calls
            yield Call("map", (gradient_of(view), *views), name, accumulate=True)


def _evaluate(expression: Any, shape: Shape, calls: list[Call]) -> View:
    if isinstance(expression, View):
        return expression
    if not isinstance(expression, tuple):
        return constant(expression).broadcast(shape)
    operands = [_evaluate(operand, shape, calls) for operand in expression[1:]]
    calls.append(Call("map", (fresh(shape), *operands), expression[0]))
    return calls[-1].out


def _max(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    """All of the gradient goes to one winner: of equals, the one whose `precedence` is highest."""
    y, x, precedence = call.operands
    winner = fresh_like(y)
    yield Call("max", (winner, x, y, precedence), "where_best")
    yield Call("map", (gradient_of(x), winner, precedence, g), "where_equal", accumulate=True)


def _product(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    a, b, *start = call.inputs
    for view, other in (a, b), (b, a):
        if view.learns:
            yield Call("product", (gradient_of(view), g, other), accumulate=True)
    if start and start[0].learns:
        summed = [axis for axis, stride in enumerate(g.strides) if same(stride, 0) and not same(g.shape[axis], 1)]
        yield copying(gradient_of(start[0]).without(summed), g.without(summed), accumulate=True)


def _take(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    table, ids = call.inputs
    yield Call("put", (gradient_of(table), g, ids), arguments=call.arguments, accumulate=True)


def _pool(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    corners, winners = call.inputs
    yield Call("pool", (gradient_of(corners), g, winners), "put_winners", call.arguments, accumulate=True)


def _callback(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    assert call.callback
    assert call.callback.backward
    sizes = call.arguments[1 : len(call.operands)]
    total: Size = sum(sizes)
    gradients = fresh((*g.shape, total))
    yield Call(
        "callback",
        (gradients.select(g.rank, 0), g, *call.operands),
        arguments=(total, call.arguments[0], *call.arguments),
        callback=Callback(call.callback.backward, None),
    )
    start: Size = 0
    for view, size in zip(call.inputs, sizes, strict=True):
        if view.learns:
            yield copying(gradient_of(view).append(size, 1), gradients.narrow(g.rank, start, size), accumulate=True)
        start = start + size


_RULES = {"map": _map, "max": _max, "product": _product, "take": _take, "pool": _pool, "callback": _callback}
