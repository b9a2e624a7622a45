// A product of one row takes as long as reading its weights does, and a core reads several streams of memory faster
// than one. So the columns are cut into stretches, and a tile takes a panel from each.
#pragma once

#include "kernels.h"
#include "rows.h"

namespace plait {
namespace {

constexpr int streams = 4;

// Calls `multiply(tile, gap)` for such tiles, and gives the columns that are left as a product. The `b` of each is
// its first panel, and the floats that a column takes.
template <class Multiply>
PLAIT_INLINE Product in_streams(Product p, const float* packed, Index panel, Index column_floats, Multiply multiply) {
    const Index gap = p.m == 1 ? p.n / (streams * panel) * panel : 0;
    p.b = {packed, panel, column_floats};
    const auto from = [&](Index column, Index columns) PLAIT_LAMBDA {
        Product part = p;
        part.n = columns;
        part.b.data += column * column_floats;
        part.c += column;
        if (part.start) part.start += column;
        return part;
    };
    for (Index column = 0; column < gap; column += panel) multiply(from(column, streams * panel), gap);
    return from(streams * gap, p.n - streams * gap);
}

}  // namespace
}  // namespace plait
