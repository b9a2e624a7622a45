// A tile of the product in AMX. Four registers hold sums, two hold pairs of `a`, and two pairs of `b`.
#pragma once

#include "../amx.h"
#include "pairs.h"

namespace plait {
namespace {

constexpr Index depth_unit = 2 * side;
constexpr int tile_rows = 2 * side;
constexpr Index tile_columns = 2 * side;
constexpr Index strip_rows = tile_rows;
constexpr Index most_block = 256 * 1024;  // pairs of `b` at a time: they stay in the second cache
constexpr bool reads_any_strides = false;

// Of one or two squares each way. Every square is read and written whole.
template <bool tall, bool wide>
void multiply_squares(const Product& tile) {
    asm volatile("" ::: "memory");  // GCC's `_tile_loadd` does not declare that it reads memory
    if (const float* start = tile.start) {
        const Index down = side * tile.start_stride, bytes = 4 * tile.start_stride;
        _tile_loadd(0, start, bytes);
        if constexpr (wide) _tile_loadd(1, start + side, bytes);
        if constexpr (tall) _tile_loadd(2, start + down, bytes);
        if constexpr (tall && wide) _tile_loadd(3, start + down + side, bytes);
    } else {
        _tile_zero(0);
        _tile_zero(1);
        _tile_zero(2);
        _tile_zero(3);
    }
    const float *a = tile.a.data, *b = tile.b.data;
    const Index a_stride = tile.a.row_stride, b_stride = tile.b.row_stride;
    for (Index p = tile.k; p > 0; p -= side, a += side, b += side * b_stride) {
        _tile_loadd(4, a, 4 * a_stride);
        _tile_loadd(6, b, 4 * b_stride);
        _tile_dpbf16ps(0, 4, 6);
        if constexpr (wide) _tile_loadd(7, b + side, 4 * b_stride);
        if constexpr (wide) _tile_dpbf16ps(1, 4, 7);
        if constexpr (tall) _tile_loadd(5, a + side * a_stride, 4 * a_stride);
        if constexpr (tall) _tile_dpbf16ps(2, 5, 6);
        if constexpr (tall && wide) _tile_dpbf16ps(3, 5, 7);
    }
    const Index down = side * tile.c_stride, bytes = 4 * tile.c_stride;
    _tile_stored(0, tile.c, bytes);
    if constexpr (wide) _tile_stored(1, tile.c + side, bytes);
    if constexpr (tall) _tile_stored(2, tile.c + down, bytes);
    if constexpr (tall && wide) _tile_stored(3, tile.c + down + side, bytes);
}

PLAIT_INLINE void multiply_any_squares(const Product& tile) {
    if (tile.m > side) return tile.n > side ? multiply_squares<true, true>(tile) : multiply_squares<true, false>(tile);
    tile.n > side ? multiply_squares<false, true>(tile) : multiply_squares<false, false>(tile);
}

PLAIT_INLINE void copy_tile(const Product& tile, const float* from, Index from_stride, float* to, Index to_stride) {
    for (Index i = 0; i < tile.m; ++i)
        each_vector(tile.n, [&](Index j, int count) PLAIT_LAMBDA {
            store(to + i * to_stride + j, load(from + i * from_stride + j, count), count);
        });
}

// `a` and `b` hold pairs, and `k` counts them. A tile that does not fill its squares is summed in a spare array,
// whose other elements are dropped. So it does not matter what lies in the rows of the strip below `a`.
void multiply_any_tile(const Product& tile) {
    if (tile.m % side == 0 && tile.n % side == 0) return multiply_any_squares(tile);
    alignas(64) float spare[tile_rows * tile_columns];
    Product padded = tile;
    padded.c = spare;
    padded.c_stride = padded.start_stride = tile_columns;
    if (tile.start) {
        copy_tile(tile, tile.start, tile.start_stride, spare, tile_columns);
        padded.start = spare;
    }
    multiply_any_squares(padded);
    copy_tile(tile, spare, tile_columns, tile.c, tile.c_stride);
}

}  // namespace
}  // namespace plait
