// Walks along the rows of a space, a vector at a time.
#pragma once

#include "functions.h"

namespace plait {
namespace {

PLAIT_INLINE Floats load_strided(const float* from, Index stride, int count) {
    if (stride == 1) return load(from, count);
    if (stride == 0) return splat(*from);
    alignas(Floats) float values[lanes] = {};
    for (int lane = 0; lane < count; ++lane) values[lane] = from[lane * stride];
    return load(values);
}

PLAIT_INLINE void store_strided(float* to, Index stride, Floats x, int count) {
    if (stride == 1) return store(to, x, count);
    alignas(Floats) float values[lanes];
    store(values, x);
    for (int lane = 0; lane < count; ++lane) to[lane * stride] = values[lane];
}

PLAIT_INLINE Floats combine(Write write, Floats old, Floats x) {
    return write == Write::add ? old + x : maximum(x, old);  // in this order, less of it waits for `old`
}

// Calls `body(i, count)` for each vector of a row; `count` is a constant for all but the last.
template <class Body>
PLAIT_INLINE void each_vector(Index length, Body body) {
    Index i = 0;
    for (; i + lanes <= length; i += lanes) body(i, lanes);
    if (i < length) body(i, int(length - i) % lanes);
}

#define PLAIT_LAMBDA __attribute__((always_inline))

// Calls `body(at)` with the operands' addresses at the start of each row.
template <int operands, class Body>
PLAIT_INLINE void each_row(const Space& space, Body body) {
    const Index rows = space.size[1], planes = space.size[2];
    Index row_stride[operands];
    for (int j = 0; j < operands; ++j) row_stride[j] = space.stride[1][j];
    for (Index plane = 0; plane < planes; ++plane) {
        float* at[operands];
        PLAIT_UNROLL
        for (int j = 0; j < operands; ++j) {
            float* const* listed = space.planes[j];
            at[j] = listed ? listed[plane] + (space.data[j] - listed[0]) : space.data[j] + plane * space.stride[2][j];
        }
        for (Index row = 0; row < rows; ++row) {
            body(at);
            PLAIT_UNROLL
            for (int j = 0; j < operands; ++j) at[j] += row_stride[j];
        }
    }
}

}  // namespace
}  // namespace plait
