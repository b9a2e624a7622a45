"""The derivative of each kind of call, as more calls. Ops are made of calls, so they need none of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from plait._engine.ir.attention import Attention
from plait._engine.ir.calls import Call, Callback, copying, matrix_starts, running
from plait._engine.ir.functions import FUNCTIONS
from plait._engine.ir.sizes import Size, product, same
from plait._engine.ir.views import Shape, View, constant, fresh, fresh_like

GradientOf: TypeAlias = Callable[[View], View]  # the same view, on the register's gradient


def differentiable_inputs(call: Call) -> list[View]:
    """The inputs that learn, and on which the output depends differentiably."""
    if call.kind in ("map", "max"):
        pairs = zip(call.inputs, FUNCTIONS[call.function].derivatives, strict=False)
        return [view for view, derivative in pairs if view.requires_grad and derivative]
    return [view for view in call.inputs if view.requires_grad and call.kind != "top"]


def derive(call: Call, gradient_of: GradientOf) -> Iterator[Call]:
    """Calls that add to the gradients of the inputs, given the gradient of the output."""
    return _RULES[call.kind](call, gradient_of(call.out), gradient_of)


def _map(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    for view, derivative in zip(call.inputs, FUNCTIONS[call.function].derivatives, strict=True):
        if view.requires_grad and derivative:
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
    written = ("windows", "filters") if call.kind == "window_product" else (call.function, call.function)
    for view, other, function in (a, b, written[0]), (b, a, written[1]):
        if view.requires_grad:
            operands = gradient_of(view), g, other
            yield Call(call.kind, operands, function, accumulate=True, precision=call.precision)
    if start and start[0].requires_grad:
        summed = [axis for axis, stride in enumerate(g.strides) if same(stride, 0) and not same(g.shape[axis], 1)]
        yield copying(gradient_of(start[0]).without(summed), g.without(summed), accumulate=True)


def _attention(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    """The weights were never kept, so they are computed again."""
    attention = Attention.of(call)
    slopes = fresh((*g.shape, sum(map(product, attention.slope_shapes())))).select(g.rank, 0)
    strides = attention.heads * attention.value_size, attention.value_size
    yield Call("attention_slopes", (slopes, *call.inputs, g), arguments=(*call.arguments, *strides))
    for view, slope in zip(attention.inputs(call), attention.slopes(slopes), strict=False):
        if view.requires_grad:
            yield copying(gradient_of(view), slope, accumulate=True)


def _take(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    table, ids = call.inputs
    yield Call("put", (gradient_of(table), g, ids), arguments=call.arguments, accumulate=True)


def _put(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    values, ids = call.inputs
    taken = fresh(g.shape)
    yield Call("take", (taken, g, ids), arguments=call.arguments)
    yield copying(gradient_of(values), taken, accumulate=True)


def _lines(call: Call, g: View) -> list[View]:
    """The gradient, the output and the input, each with the axis along which the call runs."""
    length, out_stride, stride = call.arguments
    return [g.append(length, out_stride), call.out.append(length, out_stride), call.inputs[0].append(length, stride)]


def _running_sum(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    g, _, x = _lines(call, g)
    later = fresh(g.shape)  # the sum of the gradients from here on
    yield running("running_sum", [view.flip(g.rank - 1) for view in (later, g)])
    yield copying(gradient_of(x), later, accumulate=True)


def _running_logsumexp(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    """x[i] gets g[j] exp(x[i] - y[j]) from each j >= i. That is split at y[i], so that no factor is above one."""
    g, y, x = _lines(call, g)
    later, shift = fresh(g.shape), fresh(g.shape)
    yield running("running_rescaled_sum", [view.flip(g.rank - 1) for view in (later, g, y)])
    yield Call("map", (shift, y), "finite_or_zero")
    yield Call("map", (gradient_of(x), later, x, shift), "exp_shifted_slope", accumulate=True)


def _matrices(starts: View, n: Size) -> View:
    return starts.append(n, n).append(n, 1)


def _transposed(matrices: View) -> View:
    return matrices.move(matrices.rank - 1, matrices.rank - 2)


def _multiplying(out: View, a: View, b: View) -> Call:
    """out = a @ b, for square matrices."""
    rows, n = out.rank - 2, out.shape[-1]
    return Call("product", (out.append(n), a.insert(rows + 1, n), _transposed(b).insert(rows, n)))


def _log_determinant(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    """g times the transpose of the inverse."""
    [x], [n] = call.inputs, call.arguments
    inverse = fresh((*g.shape, n, n))
    yield Call("invert", (matrix_starts(inverse), x), arguments=(n, 0))
    operands = _matrices(gradient_of(x), n), g.append(n).append(n), _transposed(inverse)
    yield Call("map", operands, "multiply", accumulate=True)


def _invert(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    """-y.T @ g @ y.T, where y is the inverse."""
    n = call.arguments[0]
    transposed = _transposed(_matrices(call.out, n))
    left, whole = fresh(transposed.shape), fresh(transposed.shape)
    yield _multiplying(left, transposed, _matrices(g, n))
    yield _multiplying(whole, left, transposed)
    yield Call("map", (_matrices(gradient_of(call.inputs[0]), n), whole), "negative", accumulate=True)


def _sum_over_trees(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    """Of the marginals alone. Their Jacobian is symmetric, so this is their derivative in the direction g."""
    [scores], n = call.inputs, call.arguments[0]
    slopes = fresh((*g.shape, n * (n + 1)))
    yield Call("sum_over_trees", (slopes.select(g.rank, 0), scores, g), arguments=call.arguments)
    yield copying(gradient_of(scores).append(n * (n + 1), 1), slopes, accumulate=True)


def _pool(call: Call, g: View, gradient_of: GradientOf) -> Iterator[Call]:
    window_starts, winners = call.inputs
    yield Call("pool", (gradient_of(window_starts), g, winners), "put_winners", call.arguments, accumulate=True)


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
        if view.requires_grad:
            yield copying(gradient_of(view).append(size, 1), gradients.narrow(g.rank, start, size), accumulate=True)
        start = start + size


_RULES = {
    "map": _map,
    "max": _max,
    "product": _product,
    "window_product": _product,
    "attention": _attention,
    "take": _take,
    "put": _put,
    "running_sum": _running_sum,
    "running_logsumexp": _running_logsumexp,
    "log_determinant": _log_determinant,
    "invert": _invert,
    "sum_over_trees": _sum_over_trees,
    "pool": _pool,
    "callback": _callback,
}
