// Coordinate descent over sparse rows. Each update reads what the one before wrote, so it cannot be batched.
#pragma once

#include <cstdint>
#include <span>

namespace plait {

// Row i has the entries from starts[i] up to starts[i + 1].
struct SparseRows {
    std::span<const std::int64_t> starts;
    std::span<const std::int32_t> columns;
    std::span<const float> values;
};

// For each row x in `order`, and each output with its sign y, moves that a to the a >= 0 that minimises
// |w|^2 / 2 + sum of (softness a^2 / 2 - a), and keeps w = sum of a y x.
// `signs` and `alphas` are [rows, outputs], and `weights` is [columns, outputs].
void descend_coordinates(const SparseRows& rows, std::span<const std::int64_t> order, std::size_t outputs,
                         const float* signs, float softness, float* alphas, std::span<float> weights);

}  // namespace plait
