// Rounds the operands of a product to bfloat16, in the form that all the instruction sets multiply: a lane of 32 bits
// holds a pair of values that are neighbours along k. Pairs are moved about as if they were floats.
#pragma once

#include "../kernels.h"
#include "../rows.h"

namespace plait {
namespace {

constexpr int panel_vectors = 4;
constexpr Index panel = panel_vectors * lanes;

// The lanes of `first` and then those of `second`, each rounded to nearest.
PLAIT_INLINE Floats rounded_pairs(Floats first, Floats second) {
#if defined(__aarch64__)
    return vreinterpretq_f32_bf16(vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(first), second));
#else
    return Floats(_mm512_cvtne2ps_pbh(second, first));
#endif
}

// The rows of `a` or the columns of `b`: `count` lines of `depth` values, which are taken to go on with zeros.
struct Lines {
    const float* data;
    Index count, line_stride, depth, depth_stride;

    // A vector of one line's pairs, from `pair` on. The line's values must be contiguous.
    PLAIT_INLINE Floats along(Index line, Index pair) const {
        const float* from = data + line * line_stride + 2 * pair;
        const Index left = depth - 2 * pair;
        if (left >= 2 * lanes) return rounded_pairs(load(from), load(from + lanes));
        if (left > lanes) return rounded_pairs(load(from), load(from + lanes, int(left - lanes)));
        return rounded_pairs(load(from, int(left)), Floats{});
    }

    // One pair from each of a vector of lines, from `line` on.
    PLAIT_INLINE Floats across(Index pair, Index line) const {
        const float* from = data + line * line_stride + 2 * pair * depth_stride;
        const int lines = int(smaller(lanes, count - line));
        const Floats even = 2 * pair < depth ? load_strided(from, line_stride, lines) : Floats{};
        const Floats odd = 2 * pair + 1 < depth ? load_strided(from + depth_stride, line_stride, lines) : Floats{};
        return rounded_pairs(interleave<0>(even, odd, EachLane{}), interleave<1>(even, odd, EachLane{}));
    }
};

// Writes a matrix, or its transpose, with rows that are `stride` apart and padded to whole vectors.
// `vector_at(row, column)` gives its elements.
template <class VectorAt>
PLAIT_INLINE void write_matrix(Index rows, Index columns, VectorAt vector_at, bool transposed, float* to,
                               Index stride) {
    if (!transposed) {
        for (Index row = 0; row < rows; ++row)
            for (Index column = 0; column < columns; column += lanes)
                store(to + row * stride + column, vector_at(row, column));
        return;
    }
    for (Index row = 0; row < rows; row += lanes) {
        for (Index column = 0; column < columns; column += lanes) {
            Floats square[lanes];
            PLAIT_UNROLL
            for (int i = 0; i < lanes; ++i) square[i] = row + i < rows ? vector_at(row + i, column) : Floats{};
            transpose(square);
            PLAIT_UNROLL
            for (int j = 0; j < lanes; ++j)
                if (column + j < columns) store(to + (column + j) * stride + row, square[j]);
        }
    }
}

enum class RowFor { each_line, each_pair };

// Writes `pairs` pairs of each line, as a matrix whose rows are `stride` apart.
void write_pairs(const Lines lines, Index pairs, RowFor row_for, float* to, Index stride) {
    const auto along = [=](Index line, Index pair) PLAIT_LAMBDA { return lines.along(line, pair); };
    const auto across = [=](Index pair, Index line) PLAIT_LAMBDA { return lines.across(pair, line); };
    if (lines.depth_stride == 1)
        write_matrix(lines.count, pairs, along, row_for == RowFor::each_pair, to, stride);
    else
        write_matrix(pairs, lines.count, across, row_for == RowFor::each_line, to, stride);
}

}  // namespace
}  // namespace plait
