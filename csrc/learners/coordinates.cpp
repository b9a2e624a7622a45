#include "learners/coordinates.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

namespace plait {

void descend_coordinates(const SparseRows& rows, std::span<const std::int64_t> order, std::size_t outputs,
                         const float* signs, float softness, float* alphas, std::span<float> weights) {
    const std::size_t width = weights.size() / outputs;
    std::vector<float> scores(outputs);
    for (const std::size_t row : order) {
        if (row >= rows.starts.size() - 1) throw std::out_of_range("there is no such row");
        const std::size_t start = rows.starts[row], end = rows.starts[row + 1];
        if (end > rows.columns.size()) throw std::out_of_range("a row ends past the entries");

        float curvature = softness;
        std::ranges::fill(scores, 0);
        for (std::size_t entry = start; entry < end; ++entry) {
            const std::size_t column = rows.columns[entry];
            if (column >= width) throw std::out_of_range("there is no such column");
            const float x = rows.values[entry];
            curvature += x * x;
            for (std::size_t k = 0; k < outputs; ++k) scores[k] += x * weights[column * outputs + k];
        }
        for (std::size_t k = 0; k < outputs; ++k) {
            const float y = signs[row * outputs + k];
            float& alpha = alphas[row * outputs + k];
            const float change = std::max((1 - y * scores[k] - softness * alpha) / curvature, -alpha);
            if (change == 0) continue;
            alpha += change;
            for (std::size_t entry = start; entry < end; ++entry)
                weights[rows.columns[entry] * outputs + k] += change * y * rows.values[entry];
        }
    }
}

}  // namespace plait
