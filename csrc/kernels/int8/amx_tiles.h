// A tile of the product in AMX. One instruction gives a group's dot products for 16 rows and 16 columns, and vector
// instructions then scale them. They are the integers that dot_tiles.h finds, so the two give the same bits.
#pragma once

#include "../amx.h"
#include "dot_tiles.h"

namespace plait {
namespace {

// Registers 0 to 3 get the dot products, 4 holds the rows, and 5 and 6 take turns with the weights.
PLAIT_INLINE void multiply_group(const float* a, Index a_stride, const float* b, Index vectors, Ints (*dots)[side]) {
    asm volatile("" ::: "memory");  // GCC's `_tile_loadd` does not declare that it reads memory
    _tile_loadd(4, a, 4 * a_stride);
#define PLAIT_SQUARE(j, weights)                                \
    if (j < vectors) {                                          \
        _tile_zero(j);                                          \
        _tile_loadd(weights, b + j * side, 4 * side * vectors); \
        _tile_dpbsud(j, 4, weights);                            \
        _tile_stored(j, dots[j], sizeof(Ints));                 \
    }
    PLAIT_SQUARE(0, 5)
    PLAIT_SQUARE(1, 6)
    PLAIT_SQUARE(2, 5)
    PLAIT_SQUARE(3, 6)
#undef PLAIT_SQUARE
}

// Up to 16 rows of one panel. Each group is multiplied while the one before it is scaled.
void multiply_by_squares(const Product& tile, Lookahead& ahead) {
    const Index vectors = divide_up(tile.n, lanes), width = vectors * lanes, stride = tile.a.row_stride;
    Floats sum[side][panel_vectors];
    Ints dots[2][panel_vectors][side];
    for (Index i = 0; i < tile.m; ++i)
        each_vector(tile.n, [&](Index j, int count) PLAIT_LAMBDA {
            sum[i][j / lanes] = tile.start ? load(tile.start + i * tile.start_stride + j, count) : Floats{};
        });
    const float *a = tile.a.data, *b = tile.b.data;
    multiply_group(a, stride, b, vectors, dots[0]);
    for (Index group = 0; group < tile.k; ++group) {
        ahead.prefetch();
        const float *rows = a, *scales = b + group_words * width;
        a += quantised_group_floats;
        b += (group_words + 1) * width;
        if (group + 1 < tile.k) multiply_group(a, stride, b, vectors, dots[(group + 1) % 2]);
        for (Index i = 0; i < tile.m; ++i, rows += stride)
            for (Index j = 0; j < vectors; ++j) {
                const Ints whole = dots[group % 2][j][i] + Ints(splat_word(rows + first_start_word));
                sum[i][j] = add_scaled(sum[i][j], whole, rows, load(scales + j * lanes));
            }
    }
    for (Index i = 0; i < tile.m; ++i)
        each_vector(tile.n, [&](Index j, int count)
                                PLAIT_LAMBDA { store(tile.c + i * tile.c_stride + j, sum[i][j / lanes], count); });
}

}  // namespace
}  // namespace plait
