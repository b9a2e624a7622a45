// The matrix product where `a` is mostly zeros, as a gradient is that has come back through max pooling.
// The other terms are summed in order of k, as the dense product sums them.
#pragma once

#include "kernels.h"
#include "rows.h"

namespace plait {
namespace {

constexpr int strip_vectors = 10;           // sums that are independent, and so do not wait for each other
constexpr Index most_terms = 256;           // of k at a time
constexpr Index most_sparse_block = 32768;  // floats of `b` at a time

// The elements of one row of `a` that are not zero, and where their rows of `b` start.
struct Terms {
    int count;
    float factor[most_terms];
    Index offset[most_terms];
};

template <int vectors>
void add_terms(const Terms& terms, const float* b, const float* start, float* c, int last) {
    Floats sum[vectors];
    PLAIT_UNROLL
    for (int j = 0; j < vectors; ++j)
        sum[j] = start ? load(start + j * lanes, j + 1 < vectors ? lanes : last) : Floats{};
    for (int t = 0; t < terms.count; ++t) {
        const Floats factor = splat(terms.factor[t]);
        const float* row = b + terms.offset[t];
        PLAIT_UNROLL
        for (int j = 0; j < vectors; ++j)
            sum[j] = fused(factor, load(row + j * lanes, j + 1 < vectors ? lanes : last), sum[j]);
    }
    PLAIT_UNROLL
    for (int j = 0; j < vectors; ++j) store(c + j * lanes, sum[j], j + 1 < vectors ? lanes : last);
}

template <int... fewer>
PLAIT_INLINE auto strip_of(Index vectors, std::integer_sequence<int, fewer...>) {
    static constexpr decltype(&add_terms<1>) strips[] = {add_terms<fewer + 1>...};
    return strips[vectors - 1];
}

void multiply_sparse(const Product& p) {
    const Index slices = divide_up(p.k, smaller(most_terms, most_sparse_block / p.n + 32));
    const Index depth = divide_up(p.k, slices);
    const Index width = lanes * divide_up(p.n, lanes * divide_up(p.n, strip_vectors * lanes));
    Terms terms;
    for (Index deep = 0; deep < p.k; deep += depth) {
        for (Index i = 0; i < p.m; ++i) {
            const float* a = p.a.data + i * p.a.row_stride;
            int count = 0;
            for (Index k = deep; k < smaller(deep + depth, p.k); ++k) {  // with no branch to mispredict
                terms.factor[count] = a[k * p.a.column_stride];
                terms.offset[count] = k * p.b.row_stride;
                count += __builtin_bit_cast(std::uint32_t, a[k * p.a.column_stride]) << 1 != 0;
            }
            terms.count = count;
            float* c = p.c + i * p.c_stride;
            const float* start = deep ? c : p.start ? p.start + i * p.start_stride : nullptr;
            if (count == 0 && start == c) continue;
            for (Index left = 0; left < p.n; left += width) {
                const Index columns = smaller(width, p.n - left), vectors = divide_up(columns, lanes);
                strip_of(vectors, std::make_integer_sequence<int, strip_vectors>{})(
                    terms, p.b.data + left, start ? start + left : nullptr, c + left,
                    int(columns - (vectors - 1) * lanes));
            }
        }
    }
}

}  // namespace
}  // namespace plait
