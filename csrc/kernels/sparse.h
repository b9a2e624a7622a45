// The matrix product where `a` is mostly zeros, as a gradient is that has come back through max pooling.
// Bits mark the other terms, which are summed in order of k, as the dense product sums them.
#pragma once

#include "indexed.h"

namespace plait {
namespace {

constexpr int sparse_vectors = 10;  // sums that are independent, and so do not wait for each other

// NaN is not zero.
PLAIT_INLINE Mask nonzero_lanes(Floats x) {
#if defined(__AVX512F__)
    return _mm512_cmp_ps_mask(x, Floats{}, _CMP_NEQ_UQ);
#elif defined(__AVX2__)
    return Mask(_mm256_movemask_ps(Floats(x != 0)));
#elif defined(__SSE2__)
    return Mask(_mm_movemask_ps(Floats(x != 0)));
#else
    const Ints bits = (x != 0) & Ints{1, 2, 4, 8};
    return Mask(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

PLAIT_INLINE Mask mask_of(const float* from, Index length) {
    Mask mask = 0;
    const auto add = [&](Index i, int count) PLAIT_LAMBDA { mask |= nonzero_lanes(load(from + i, count)) << i; };
    length >= mask_bits ? each_vector(mask_bits, add) : each_vector(length, add);
    return mask;
}

// Swaps the two corners off the diagonal, and then those of each of the four smaller squares, and so on.
template <int half = mask_bits / 2>
PLAIT_INLINE void transpose_bits(Mask (&square)[mask_bits]) {
    constexpr Mask low_halves = ~Mask(0) / ((Mask(1) << half) + 1);
    for (int top = 0; top < mask_bits; top += 2 * half) {
        for (int i = top; i < top + half; ++i) {
            const Mask differences = (square[i] >> half ^ square[i + half]) & low_halves;
            square[i] ^= differences << half;
            square[i + half] ^= differences;
        }
    }
    if constexpr (half > 1) transpose_bits<half / 2>(square);
}

void mark_nonzeros(Rows a, Index rows, Index columns, bool by_columns, Mask* masks) {
    if (!by_columns) {
        for (Index i = 0; i < rows; ++i)
            for (Index left = 0; left < columns; left += mask_bits) *masks++ = mask_of(a[i] + left, columns - left);
        return;
    }
    const Index words = divide_up(rows, mask_bits);
    for (Index top = 0; top < rows; top += mask_bits) {
        for (Index left = 0; left < columns; left += mask_bits) {
            Mask square[mask_bits];
            for (Index i = 0; i < mask_bits; ++i)
                square[i] = top + i < rows ? mask_of(a[top + i] + left, columns - left) : 0;
            transpose_bits(square);
            for (Index j = 0; j < smaller(mask_bits, columns - left); ++j)
                masks[(left + j) * words + top / mask_bits] = square[j];
        }
    }
}

template <int vectors>
void multiply_marked_strip(const IndexedProduct& product, const Mask* masks, Strip strip) {
    const IndexedProduct p = product;  // which stores then cannot change
    const Index words = divide_up(p.k, mask_bits);
    for (Index i = 0; i < p.m; ++i, masks += words) {
        const float *a = p.a[i], *start = p.start.data ? p.start[i] + strip.left : nullptr;
        float* c = p.c[i] + strip.left;
        Index word = 0;
        while (word < words && !masks[word]) ++word;
        if (word == words && start == c) continue;
        Floats sum[vectors];
        PLAIT_UNROLL
        for (int j = 0; j < vectors; ++j) sum[j] = start ? load(start + j * lanes, strip.count<vectors>(j)) : Floats{};
        for (; word < words; ++word) {
            for (Mask mask = masks[word]; mask; mask &= mask - 1) {
                const Index k = word * mask_bits + __builtin_ctzll(mask);
                const Floats factor = splat(a[p.a_columns[k]]);
                const float* b = p.b[k] + strip.left;
                PLAIT_UNROLL
                for (int j = 0; j < vectors; ++j)
                    sum[j] = fused(factor, load(b + j * lanes, strip.count<vectors>(j)), sum[j]);
            }
        }
        PLAIT_UNROLL
        for (int j = 0; j < vectors; ++j) store(c + j * lanes, sum[j], strip.count<vectors>(j));
    }
}

void multiply_marked(const IndexedProduct& p, const Mask* masks) {
    each_strip<sparse_vectors>(
        p.n, [&](Strip strip, auto vectors) PLAIT_LAMBDA { multiply_marked_strip<vectors()>(p, masks, strip); });
}

constexpr Index sparse_side = 256;  // of a block of `a`

// Evenly spaced rows.
struct Offsets {
    Index each[sparse_side];

    Offsets(Index stride, Index count) {
        for (Index i = 0; i < smaller(count, sparse_side); ++i) each[i] = i * stride;
    }
    Rows from(const float* data) const { return {const_cast<float*>(data), each}; }
};

void multiply_sparse(const Product& p) {
    const Offsets a_rows(p.a.row_stride, p.m), a_columns(p.a.column_stride, p.k), b_rows(p.b.row_stride, p.k);
    const Offsets c_rows(p.c_stride, p.m), start_rows(p.start_stride, p.m);
    Mask masks[sparse_side * sparse_side / mask_bits];
    for (Index deep = 0; deep < p.k; deep += sparse_side) {
        for (Index top = 0; top < p.m; top += sparse_side) {
            const Index m = smaller(sparse_side, p.m - top), k = smaller(sparse_side, p.k - deep);
            const float* a = p.a.data + top * p.a.row_stride + deep * p.a.column_stride;
            if (p.a.column_stride == 1)
                mark_nonzeros(a_rows.from(a), m, k, false, masks);
            else
                mark_nonzeros(a_columns.from(a), k, m, true, masks);
            const Rows b = b_rows.from(p.b.data + deep * p.b.row_stride), c = c_rows.from(p.c + top * p.c_stride);
            const Rows start = deep ? c : start_rows.from(p.start ? p.start + top * p.start_stride : nullptr);
            multiply_marked({m, p.n, k, a_rows.from(a), a_columns.each, b, c, start}, masks);
        }
    }
}

}  // namespace
}  // namespace plait
