// The matrix product whose operands are found through tables of offsets, so that windows need not be copied into rows.
#pragma once

#include "kernels.h"
#include "rows.h"

namespace plait {
namespace {

constexpr int indexed_rows = 6;
constexpr int indexed_vectors = lanes == 16 ? 4 : 2;

// Columns of a product, whose last vector has `last` lanes.
struct Strip {
    Index left;
    int last;

    template <int vectors>
    PLAIT_INLINE int count(int j) const {
        return j + 1 < vectors ? lanes : last;
    }
};

// Cuts n columns into even strips of at most `most` vectors. Calls `body(strip, vectors)`, with `vectors` as a type.
template <int most, class Body>
PLAIT_INLINE void each_strip(Index n, Body body) {
    const auto run = [&]<int... fewer>(Strip strip, Index vectors, std::integer_sequence<int, fewer...>) PLAIT_LAMBDA {
        ((vectors == fewer + 1 ? body(strip, std::integral_constant<int, fewer + 1>{}) : void()), ...);
    };
    const Index width = n ? lanes * divide_up(n, lanes * divide_up(n, most * lanes)) : 0;
    for (Index left = 0; left < n; left += width) {
        const Index columns = smaller(width, n - left), vectors = divide_up(columns, lanes);
        run({left, int(columns - (vectors - 1) * lanes)}, vectors, std::make_integer_sequence<int, most>{});
    }
}

// Rows [top, bottom) of a strip, in tiles of so many rows.
template <int rows, int vectors>
void multiply_indexed_tiles(const IndexedProduct& product, Strip strip, Index top, Index bottom) {
    const IndexedProduct p = product;  // which stores then cannot change
    for (; top < bottom; top += rows) {
        const float* a[rows];
        PLAIT_UNROLL
        for (int i = 0; i < rows; ++i) a[i] = p.a[top + i];
        Floats sum[rows][vectors] = {};
        const float* b = p.b.data + strip.left;
        for (Index k = 0; k < p.k; ++k) {
            Floats right[vectors];
            PLAIT_UNROLL
            for (int j = 0; j < vectors; ++j) right[j] = load(b + p.b.offsets[k] + j * lanes, strip.count<vectors>(j));
            PLAIT_UNROLL
            for (int i = 0; i < rows; ++i) {
                const Floats left = splat(a[i][p.a_columns[k]]);
                PLAIT_UNROLL
                for (int j = 0; j < vectors; ++j) sum[i][j] = fused(left, right[j], sum[i][j]);
            }
        }
        PLAIT_UNROLL
        for (int i = 0; i < rows; ++i) {
            float* c = p.c[top + i] + strip.left;
            if (p.start.data) {
                const float* start = p.start[top + i] + strip.left;
                PLAIT_UNROLL
                for (int j = 0; j < vectors; ++j) sum[i][j] += load(start + j * lanes, strip.count<vectors>(j));
            }
            PLAIT_UNROLL
            for (int j = 0; j < vectors; ++j) store(c + j * lanes, sum[i][j], strip.count<vectors>(j));
        }
    }
}

// In tiles of two heights that differ by one: a thin tile would have too few sums to keep a core busy.
template <int vectors, int... fewer>
PLAIT_INLINE void multiply_indexed_strip(const IndexedProduct& p, Strip strip, std::integer_sequence<int, fewer...>) {
    static constexpr decltype(&multiply_indexed_tiles<1, 1>) kernel[] = {multiply_indexed_tiles<fewer + 1, vectors>...};
    const Index tiles = divide_up(p.m, indexed_rows), rows = divide_up(p.m, tiles);
    const Index in_taller = (p.m - tiles * (rows - 1)) * rows;
    kernel[rows - 1](p, strip, 0, in_taller);
    if (in_taller < p.m) kernel[rows - 2](p, strip, in_taller, p.m);
}

void multiply_indexed(const IndexedProduct& p) {
    if (p.m == 0) return;
    each_strip<indexed_vectors>(p.n, [&](Strip strip, auto vectors) PLAIT_LAMBDA {
        multiply_indexed_strip<vectors()>(p, strip, std::make_integer_sequence<int, indexed_rows>{});
    });
}

}  // namespace
}  // namespace plait
