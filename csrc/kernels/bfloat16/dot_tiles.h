// A tile of the product in vector registers, by the instruction that adds the dot product of two pairs to each lane:
// VDPBF16PS in AVX-512, and BFDOT on Arm.
#pragma once

#include "pairs.h"

namespace plait {
namespace {

constexpr Index depth_unit = 2;
constexpr int tile_rows = 6;  // 24 sums in 32 registers
constexpr Index tile_columns = panel;
constexpr Index strip_rows = 8 * tile_rows;
constexpr Index most_block = 64 * 1024;  // pairs of `b` at a time: they stay in the second cache
constexpr bool reads_any_strides = true;

// Vector registers need no setting up.
struct TileRegisters {};

PLAIT_INLINE Floats add_dot_products(Floats sum, Floats left, Floats right) {
#if defined(__aarch64__)
    return vbfdotq_f32(sum, vreinterpretq_bf16_f32(left), vreinterpretq_bf16_f32(right));
#else
    return _mm512_dpbf16_ps(sum, __m512bh(left), __m512bh(right));
#endif
}

// As integers, because arithmetic on a pair as if it were a float could change its bits.
PLAIT_INLINE Floats splat_pair(const float* pair) { return Floats(__builtin_bit_cast(std::uint32_t, *pair) + Bits{}); }

template <int rows, int vectors>
void multiply_tile(const Product& tile) {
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
    const Index row_stride = tile.a.row_stride, column_stride = tile.a.column_stride;
    for (Index p = tile.k; p > 0; --p, a += column_stride, b += vectors * lanes) {
        Floats right[vectors];
        PLAIT_UNROLL
        for (int j = 0; j < vectors; ++j) right[j] = load(b + j * lanes);
        PLAIT_UNROLL
        for (int i = 0; i < rows; ++i) {
            const Floats left = splat_pair(a + i * row_stride);
            PLAIT_UNROLL
            for (int j = 0; j < vectors; ++j) sum[i][j] = add_dot_products(sum[i][j], left, right[j]);
        }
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

template <int... shape>
PLAIT_INLINE void multiply_any_tile(const Product& tile, std::integer_sequence<int, shape...>) {
    static constexpr void (*tiles[])(const Product&) = {
        multiply_tile<shape / panel_vectors + 1, shape % panel_vectors + 1>...};
    tiles[(tile.m - 1) * panel_vectors + divide_up(tile.n, lanes) - 1](tile);
}

// `a` and `b` hold pairs, and `k` counts them.
PLAIT_INLINE void multiply_any_tile(const Product& tile) {
    multiply_any_tile(tile, std::make_integer_sequence<int, tile_rows * panel_vectors>{});
}

}  // namespace
}  // namespace plait
