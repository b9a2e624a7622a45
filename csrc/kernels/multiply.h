// The matrix product: a tile of the result stays in registers while a packed panel streams past it.
//
// Each element is summed in order of k, in slices that depend on k alone, so a row's bits do not depend on how many
// rows there are. A slice is summed from zero and then added, or a large start would round away each small term.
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

// How a product reads `b`: each vector that is stored holds so many consecutive terms. formats.h has others.
struct Float32 {
    static constexpr int terms = 1, rows = tile_rows;
    static PLAIT_INLINE Floats term(const float* stored, int) { return load(stored); }
};

// One tile of a product. Its panels start `gap` columns apart, and each column of `b` takes its column stride.
template <class Stored, int rows, int vectors>
void multiply_tile(const Product& tile, Prefetches& queued, Index gap) {
    const auto column = [=](int j) PLAIT_LAMBDA { return j / tile_vectors * gap + j % tile_vectors * lanes; };
    const auto prefetch_tile = [&](const float* row, Index stride) PLAIT_LAMBDA {
        PLAIT_UNROLL
        for (int i = 0; i < rows; ++i, row += stride) {
            PLAIT_UNROLL
            for (int j = 0; j < vectors; j += 16 / lanes) __builtin_prefetch(row + column(j));
        }
    };
    prefetch_tile(tile.c, tile.c_stride);
    if (tile.start != tile.c && tile.start && tile.start_stride) prefetch_tile(tile.start, tile.start_stride);
    Floats sum[rows][vectors] = {};
    const float *a = tile.a.data, *b = tile.b.data;
    const Index row_stride = tile.a.row_stride, column_stride = tile.a.column_stride, b_stride = tile.b.row_stride;
    const Index panel_stride = gap * tile.b.column_stride;
    const auto add_term = [&](int term) PLAIT_LAMBDA {
        Floats right[vectors];
        PLAIT_UNROLL
        for (int j = 0; j < vectors; ++j)
            right[j] = Stored::term(b + j / tile_vectors * panel_stride + j % tile_vectors * lanes, term);
        PLAIT_UNROLL
        for (int i = 0; i < rows; ++i) {
            const Floats left = splat(a[i * row_stride]);
            PLAIT_UNROLL
            for (int j = 0; j < vectors; ++j) sum[i][j] = fused(left, right[j], sum[i][j]);
        }
        a += column_stride;
    };
    const auto add_two_terms = [&]() PLAIT_LAMBDA {
        add_term(0);
        if (Stored::terms == 1) b += b_stride;
        add_term(Stored::terms - 1);
        b += b_stride;
    };
    Index terms = tile.k;
    if constexpr (rows * vectors >= busy_sums && most_panels(rows) == 1) {  // a thinner tile is busy reading `b`
        for (; terms >= terms_for_a_piece && queued.next != queued.end; terms -= terms_for_a_piece) {
            prefetch_piece(*queued.next++);
            _Pragma("GCC unroll 1") for (Index p = 0; p < terms_for_a_piece; p += 2) add_two_terms();
        }
    }
    _Pragma("GCC unroll 1") for (; terms >= 2; terms -= 2) add_two_terms();
    if (terms) add_term(0);
    const auto each_sum = [&](auto* row, Index stride, int last, auto visit) PLAIT_LAMBDA {
        PLAIT_UNROLL
        for (int i = 0; i < rows; ++i, row += stride) {
            PLAIT_UNROLL
            for (int j = 0; j < vectors; ++j) visit(sum[i][j], row + column(j), j + 1 < vectors ? lanes : last);
        }
    };
    const auto finish = [&](int last) PLAIT_LAMBDA {
        const auto add = [](Floats& x, const float* from, int count) PLAIT_LAMBDA { x += load(from, count); };
        if (tile.start) each_sum(tile.start, tile.start_stride, last, add);
        each_sum(tile.c, tile.c_stride, last, [](Floats x, float* to, int count) PLAIT_LAMBDA { store(to, x, count); });
    };
    tile.n == vectors* lanes ? finish(lanes) : finish(int(tile.n % lanes));
}

using TileKernel = void (*)(const Product&, Prefetches&, Index);

// A tile is part of one panel, or some whole panels.
template <class Stored, int rows, int vectors>
constexpr TileKernel tile_kernel() {
    if constexpr (vectors < tile_vectors ||
                  (vectors % tile_vectors == 0 && vectors / tile_vectors <= most_panels(rows)))
        return multiply_tile<Stored, rows, vectors>;
    else
        return nullptr;
}

template <class Stored, int... shape>
PLAIT_INLINE void multiply_any_tile(const Product& tile, Prefetches& queued, std::integer_sequence<int, shape...>) {
    static constexpr TileKernel tiles[] = {tile_kernel<Stored, shape / busy_sums + 1, shape % busy_sums + 1>()...};
    tiles[(tile.m - 1) * busy_sums + divide_up(tile.n, lanes) - 1](tile, queued, panel);
}

// Columns [left, right) of the product, over `depth` values of k from `deep` on.
template <class Stored>
PLAIT_INLINE void multiply_block(const Product& whole, const float* packed, Index left, Index right, Index deep,
                                 Index depth, Prefetches& queued) {
    Product tile = whole;
    tile.k = depth;
    tile.a.data += deep * tile.a.column_stride;
    tile.b.column_stride = packed ? divide_up(whole.k, Stored::terms) : 1;
    const float* start = deep ? whole.c : whole.start;
    tile.start_stride = deep ? whole.c_stride : whole.start_stride;
    for (Index row = 0; row < whole.m; row += tile.m) {
        const Index rest = whole.m - row;  // middling tiles are quicker than full ones and a thin one
        tile.m = rest <= Stored::rows       ? rest
                 : rest <= 4 * Stored::rows ? divide_up(rest, divide_up(rest, Stored::rows))
                                            : Stored::rows;
        const Index widest = most_panels(tile.m) * panel;
        for (Index column = left; column < right; column += tile.n) {
            tile.n = right - column < panel ? right - column : smaller(widest, (right - column) / panel * panel);
            if (packed) tile.b.row_stride = smaller(panel, whole_vectors(tile.n));
            tile.b.data = (packed ? packed : whole.b.data) + column * tile.b.column_stride +
                          deep / Stored::terms * tile.b.row_stride;
            tile.c = whole.c + row * whole.c_stride + column;
            tile.start = start ? start + row * tile.start_stride + column : nullptr;
            multiply_any_tile<Stored>(tile, queued, std::make_integer_sequence<int, Stored::rows * busy_sums>{});
        }
        tile.a.data += tile.m * tile.a.row_stride;
    }
}

// The same for a transposed `a`, as in the gradient of weights. Each of its terms lies in another line, so a tile's
// would not stay in the first cache. They are copied together, for a strip of tiles at a time, while the next is
// fetched.
void multiply_in_strips(const Product& whole, const float* packed, Index left, Index right, Index deep, Index depth) {
    constexpr Index strip_tiles = 8, strip_rows = strip_tiles * tile_rows;
    alignas(64) float strip[strip_tiles][deepest_slice + 16][tile_rows];
    const float* next[deepest_slice];
    Product part = whole;
    for (Index top = 0; top + tile_rows <= whole.m;) {
        const Index tiles = smaller(strip_tiles, (whole.m - top) / tile_rows);
        const float* from = whole.a.data + top + deep * whole.a.column_stride;
        for (Index p = 0; p < depth; ++p, from += whole.a.column_stride) {
            for (Index i = 0; i < tiles; ++i) __builtin_memcpy(strip[i][p], from + i * tile_rows, sizeof strip[i][p]);
            next[p] = from + strip_rows;
        }
        Prefetches ahead{next, top + strip_rows < whole.m ? next + depth : next};
        for (Index i = 0; i < tiles; ++i, top += tile_rows) {
            part.m = tile_rows;
            part.a = {strip[i][0] - deep * tile_rows, 1, tile_rows};
            multiply_block<Float32>(part, packed, left, right, deep, depth, ahead);
            part.c += tile_rows * whole.c_stride;
            if (part.start) part.start += tile_rows * whole.start_stride;
        }
    }
    part.m = whole.m % tile_rows;
    part.a = {whole.a.data + whole.m - part.m, 1, whole.a.column_stride};
    multiply_block<Float32>(part, packed, left, right, deep, depth, queued_prefetches());
}

template <class Stored>
void multiply(const Product& product, const float* packed) {
    const Index depth = slice_depth(product.k), slices = product.k ? divide_up(product.k, depth) : 1;
    const Index width = block_width(product.n, depth, panel);
    const bool is_transposed =
        product.a.row_stride == 1 && product.a.column_stride > 32 && width > panel && width >= 64;
    for (Index left = 0; left < product.n; left += width) {
        const Index right = smaller(left + width, product.n);
        for (Index slice = 0; slice < slices; ++slice) {
            const Index deep = slice * depth, terms = smaller(depth, product.k - deep);
            if (Stored::terms == 1 && is_transposed)
                multiply_in_strips(product, packed, left, right, deep, terms);
            else
                multiply_block<Stored>(product, packed, left, right, deep, terms, queued_prefetches());
        }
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
