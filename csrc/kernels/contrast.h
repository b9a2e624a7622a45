// Negative sampling's step: the loss is -log sigmoid(u x) for the first row u, and -log sigmoid(-u x) for the others.
#pragma once

#include "functions.h"
#include "kernels.h"

namespace plait {
namespace {

float contrast(const float* input, float* const* rows, int count, Index width, float rate, float* change) {
    const auto add = [](Floats a, Floats b) { return a + b; };
    float steps[max_contrasted];
    Floats loss{};
    for (int first = 0; first < count; first += lanes) {
        Floats scores{};
        for (int lane = 0; lane < smaller(lanes, count - first); ++lane) {
            Floats product{};
            for (Index i = 0; i < width; i += lanes)
                product = fused(load(input + i), load(rows[first + lane] + i), product);
            scores = lane_numbers() == lane ? splat(fold(product, add)) : scores;
        }
        const Ints row = lane_numbers() + first;
        const Floats label = row == 0 ? splat(1) : splat(-1);
        store(steps + first, rate * label * sigmoid(-label * scores));
        loss += row < count ? softplus(-label * scores) : Floats{};
    }
    for (Index i = 0; i < width; i += lanes) {
        const Floats x = load(input + i);
        Floats moved = load(change + i);
        for (int row = 0; row < count; ++row) {
            const Floats u = load(rows[row] + i), step = splat(steps[row]);
            moved = fused(step, u, moved);
            store(rows[row] + i, fused(step, x, u));
        }
        store(change + i, moved);
    }
    return fold(loss, add);
}

}  // namespace
}  // namespace plait
