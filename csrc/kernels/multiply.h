// The matrix product: a tile of the result stays in registers while a packed panel streams past it.
//
// Each element is summed in order of k whatever the tiling, so a row's bits do not depend on how
// many rows there are.
#pragma once

#include "cache.h"
#include "kernels.h"
#include "rows.h"

namespace plait {
namespace {

constexpr int tile_rows = 6;
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int tile_vectors = 4;  // 24 sums in 32 registers
#else
constexpr int tile_vectors = 2;  // 12 sums in 16 registers
#endif
constexpr Index panel = tile_vectors * lanes;

// Each multiply-add waits for the last one into the same sum, so it takes this many sums to keep a core busy.
// A tile of one or two rows finds them in several panels.
constexpr int busy_sums = 8;
constexpr int most_panels(Index rows) {
    return rows * tile_vectors < busy_sums ? int(busy_sums / (rows * tile_vectors)) : 1;
}

constexpr Index terms_for_a_piece = 64 / lanes;  // between prefetches: a piece takes as long to come from memory

PLAIT_INLINE Index whole_vectors(Index columns) { return divide_up(columns, lanes) * lanes; }

// Packs up to `lanes` columns whose elements are contiguous, by transposing squares.
PLAIT_INLINE void pack_columns(const float* from, Index stride, Index k, int columns, float* to, Index width) {
    each_vector(k, [&](Index p, int count) PLAIT_LAMBDA {
        Floats square[lanes];
        PLAIT_UNROLL
        for (int j = 0; j < lanes; ++j) square[j] = j < columns ? load(from + j * stride + p, count) : Floats{};
        transpose(square);
        PLAIT_UNROLL
        for (int i = 0; i < lanes; ++i)
            if (i < count) store(to + (p + i) * width, square[i]);
    });
}

void pack(Matrix b, Index k, Index n, float* packed) {
    for (Index first = 0; first < n; first += panel) {
        const Index columns = smaller(panel, n - first), width = whole_vectors(columns);
        const float* from = b.data + first * b.column_stride;
        float* to = packed + first * k;
        if (b.row_stride == 1 && b.column_stride != 1) {
            each_vector(columns, [&](Index j, int count) PLAIT_LAMBDA {
                pack_columns(from + j * b.column_stride, b.column_stride, k, count, to + j, width);
            });
            continue;
        }
        for (Index p = 0; p < k; ++p, from += b.row_stride, to += width)
            each_vector(columns, [&](Index j, int count) PLAIT_LAMBDA {
                store(to + j, load_strided(from + j * b.column_stride, b.column_stride, count));
            });
    }
}

PLAIT_INLINE void prefetch_piece(const float* piece) {
    PLAIT_UNROLL
    for (Index i = 0; i < Prefetches::piece_floats; i += 16) __builtin_prefetch(piece + i, 0, 2);
}

// One tile of a product. The panels of `b` are `panel` times its column stride apart.
template <int rows, int vectors>
void multiply_tile(const Product& tile, Prefetches& queued) {
    const int last = int(tile.n - (vectors - 1) * lanes);
    Floats sum[rows][vectors];
    PLAIT_UNROLL
    for (int i = 0; i < rows; ++i) {
        PLAIT_UNROLL
        for (int j = 0; j < vectors; ++j) {
            const int count = j + 1 < vectors ? lanes : last;
            sum[i][j] = tile.start ? load(tile.start + i * tile.start_stride + j * lanes, count) : Floats{};
            // This tile of the result or, if that has just been read, the next.
            const Index ahead = tile.start == tile.c ? vectors * lanes : 0;
            if (j * lanes % 16 == 0) __builtin_prefetch(tile.c + i * tile.c_stride + j * lanes + ahead, 1);
        }
    }
    const float *a = tile.a.data, *b = tile.b.data;
    const Index row_stride = tile.a.row_stride, column_stride = tile.a.column_stride, b_stride = tile.b.row_stride;
    const Index panel_stride = panel * tile.b.column_stride;
    const auto add_term = [&]() PLAIT_LAMBDA {
        Floats right[vectors];
        PLAIT_UNROLL
        for (int j = 0; j < vectors; ++j)
            right[j] = load(b + j / tile_vectors * panel_stride + j % tile_vectors * lanes);
        PLAIT_UNROLL
        for (int i = 0; i < rows; ++i) {
            const Floats left = splat(a[i * row_stride]);
            PLAIT_UNROLL
            for (int j = 0; j < vectors; ++j) sum[i][j] = fused(left, right[j], sum[i][j]);
        }
        a += column_stride;
        b += b_stride;
    };
    Index terms = tile.k;
    if constexpr (rows * vectors >= busy_sums && most_panels(rows) == 1) {  // a thinner tile is busy reading `b`
        for (; terms >= terms_for_a_piece && queued.next != queued.end; terms -= terms_for_a_piece) {
            prefetch_piece(*queued.next++);
            _Pragma("GCC unroll 2") for (Index p = 0; p < terms_for_a_piece; ++p) add_term();
        }
    }
    _Pragma("GCC unroll 2") for (; terms > 0; --terms) {
        if constexpr (rows == tile_rows) __builtin_prefetch(a + 16, 0, 2);  // for a later tile, if `a` is transposed
        add_term();
    }
    float* c = tile.c;
    const Index c_stride = tile.c_stride;
    PLAIT_UNROLL
    for (int i = 0; i < rows; ++i) {
        PLAIT_UNROLL
        for (int j = 0; j < vectors; ++j)
            store(c + i * c_stride + j * lanes, sum[i][j], j + 1 < vectors ? lanes : last);
    }
}

using TileKernel = void (*)(const Product&, Prefetches&);

// A tile is part of one panel, or some whole panels.
template <int rows, int vectors>
constexpr TileKernel tile_kernel() {
    if constexpr (vectors < tile_vectors ||
                  (vectors % tile_vectors == 0 && vectors / tile_vectors <= most_panels(rows)))
        return multiply_tile<rows, vectors>;
    else
        return nullptr;
}

template <int... shape>
PLAIT_INLINE void multiply_any_tile(const Product& tile, Prefetches& queued, std::integer_sequence<int, shape...>) {
    static constexpr TileKernel tiles[] = {tile_kernel<shape / busy_sums + 1, shape % busy_sums + 1>()...};
    tiles[(tile.m - 1) * busy_sums + divide_up(tile.n, lanes) - 1](tile, queued);
}

// Columns [left, right) of the product, over `depth` values of k from `deep` on.
PLAIT_INLINE void multiply_block(const Product& whole, const float* packed, Index left, Index right, Index deep,
                                 Index depth) {
    Prefetches& queued = queued_prefetches();
    Product tile = whole;
    tile.k = depth;
    tile.a.data += deep * tile.a.column_stride;
    tile.b.column_stride = packed ? whole.k : 1;
    const float* start = deep ? whole.c : whole.start;
    tile.start_stride = deep ? whole.c_stride : whole.start_stride;
    for (Index row = 0; row < whole.m; row += tile.m) {
        const Index rest = whole.m - row;  // two middling tiles are quicker than a full one and a thin one
        tile.m = rest <= tile_rows ? rest : smaller(tile_rows, (rest + 1) / 2);
        const Index widest = most_panels(tile.m) * panel;
        for (Index column = left; column < right; column += tile.n) {
            tile.n = right - column < panel ? right - column : smaller(widest, (right - column) / panel * panel);
            if (packed) tile.b.row_stride = smaller(panel, whole_vectors(tile.n));
            tile.b.data = (packed ? packed : whole.b.data) + column * tile.b.column_stride + deep * tile.b.row_stride;
            tile.c = whole.c + row * whole.c_stride + column;
            tile.start = start ? start + row * tile.start_stride + column : nullptr;
            multiply_any_tile(tile, queued, std::make_integer_sequence<int, tile_rows * busy_sums>{});
        }
        tile.a.data += tile.m * tile.a.row_stride;
    }
}

void multiply(const Product& product, const float* packed) {
    const Index slices = product.k ? divide_up(product.k, product_blocks.depth) : 1;
    const Index depth = divide_up(product.k, slices);
    const Index blocks = divide_up(product.n, product_blocks.floats / (depth ? depth : 1) / panel * panel);
    const Index width = divide_up(divide_up(product.n, blocks), panel) * panel;
    for (Index left = 0; left < product.n; left += width) {
        const Index right = smaller(left + width, product.n);
        for (Index slice = 0; slice < slices; ++slice)
            multiply_block(product, packed, left, right, slice * depth, smaller(depth, product.k - slice * depth));
    }
}

float spin(Index count, float seed) {
    constexpr int chains = 12;
    Floats sum[chains];
    for (int i = 0; i < chains; ++i) sum[i] = splat(seed + float(i));
    for (; count > 0; count -= chains * lanes) {
        PLAIT_UNROLL
        for (Floats& x : sum) x = fused(x, splat(seed), splat(seed));
    }
    for (int i = 1; i < chains; ++i) sum[0] += sum[i];
    return sum[0][0];
}

}  // namespace
}  // namespace plait
