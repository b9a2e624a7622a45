#include "optimizer.h"

#include "arithmetic.h"
#include "threads.h"
#include "weights.h"

namespace plait {
namespace {

constexpr double work_of_an_update = 24;

}  // namespace

void apply_gradient(Value& leaf, const Update& update, float* first_moment, float* second_moment) {
    Weights& weights = *leaf.weights;
    const auto apply = [&](Index at, Index count) {
        kernels->update(update, leaf.data + at, leaf.gradient + at, first_moment ? first_moment + at : nullptr,
                        second_moment ? second_moment + at : nullptr, count);
    };
    const auto& rows = weights.touched_rows();
    const Index width = weights.row_size();
    const bool sparse = weights.is_row_sparse();
    const int tasks = tasks_for(double(sparse ? Index(rows.size()) * width : leaf.size) * work_of_an_update);
    in_parallel(tasks, [&](int task) {
        const auto [begin, end] =
            sparse ? share_of(Index(rows.size()), 1, task, tasks) : share_of(leaf.size, cache_line_floats, task, tasks);
        if (!sparse) return apply(begin, end - begin);
        for (Index i = begin; i < end; ++i) {
            for (const float* array : {leaf.data, leaf.gradient, first_moment, second_moment})
                if (array && i + 2 < end) prefetch(array + rows[i + 2] * width, width);
            apply(rows[i] * width, width);
        }
    });
    weights.forget_gradient();
    weights.changed();
}

double squared_gradient_norm(const Value& leaf) {
    const Weights& weights = *leaf.weights;
    if (!weights.has_gradient()) return 0;
    if (!weights.is_row_sparse()) return sum_of_squares(leaf.gradient, leaf.size);
    double total = 0;
    for (Index row : weights.touched_rows())
        total += sum_of_squares(leaf.gradient + row * weights.row_size(), weights.row_size());
    return total;
}

}  // namespace plait
