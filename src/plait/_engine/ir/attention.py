"""The operands and arguments of the calls `attention` and `attention_slopes`."""

from __future__ import annotations

from typing import NamedTuple

from plait._engine.ir.calls import Call
from plait._engine.ir.sizes import Size, product, same
from plait._engine.ir.views import Shape, View, dense_strides

NO_BIAS, FIXED_BIAS, LEARNT_BIAS = range(3)


class Attention(NamedTuple):
    """The first arguments. Then come two for each input: its strides from row to row, and from head to head."""

    queries: Size
    keys: Size
    heads: Size
    key_heads: Size
    size: Size
    value_size: Size
    causal: Size
    window: Size  # zero for none
    may_round: Size  # to int8
    bias: Size

    @classmethod
    def of(cls, call: Call) -> Attention:
        return cls(*call.arguments[: len(cls._fields)])

    @property
    def result_shape(self) -> Shape:
        return self.queries, self.heads, self.value_size

    def inputs(self, call: Call) -> list[View]:
        """Each as `[rows, heads, width]`, after any axes of the call."""
        shapes = [
            (self.queries, self.heads, self.size),
            (self.keys, self.key_heads, self.size),
            (self.keys, self.key_heads, self.value_size),
            *[(self.queries, self.heads, self.keys)] * (not same(self.bias, NO_BIAS)),
            self.result_shape,
        ]
        strides = iter(call.arguments[len(self) :])
        return [
            start.append(rows, next(strides)).append(heads, next(strides)).append(width, 1)
            for start, (rows, heads, width) in zip(call.inputs, shapes, strict=False)
        ]

    def slope_shapes(self) -> list[Shape]:
        return [
            (self.queries, self.heads, self.size),
            (self.keys, self.key_heads, self.size),
            (self.keys, self.key_heads, self.value_size),
            *[(self.heads, self.queries, self.keys)] * same(self.bias, LEARNT_BIAS),
        ]

    def slopes(self, start: View) -> list[View]:
        """Those that `attention_slopes` writes from there on, in the shapes of the inputs."""
        views: list[View] = []
        offset: Size = 0
        for shape in self.slope_shapes():
            views.append(start.with_axes([*start.axes, *zip(shape, dense_strides(shape), strict=True)], offset))
            offset = offset + product(shape)
        return views[:3] + [bias.move(start.rank, start.rank + 1) for bias in views[3:]]
