#include "weights/optimizer.h"

#include "instructions/arithmetic.h"
#include "system/threads.h"
#include "weights/weights.h"

namespace plait {
namespace {

constexpr double work_of_an_update = 24;

void update_range(Value& leaf, const Update& update, const Moments& moments, Index at, Index count) {
    kernels->update(update, leaf.data + at, leaf.gradient + at, moments.first ? moments.first + at : nullptr,
                    moments.second ? moments.second + at : nullptr, count);
}

// Rows are packed for the next step as soon as they have been updated, while they are in the cache.
void update_and_repack(Value& leaf, const Update& update, const Moments& moments, std::list<Packed>& copies,
                       Share rows) {
    const Index width = leaf.weights->row_size();
    for (Index top = rows.begin; top < rows.end; top += rows_repacked_together) {
        const Index bottom = std::min(top + rows_repacked_together, rows.end);
        update_range(leaf, update, moments, top * width, (bottom - top) * width);
        for (Packed& copy : copies) copy.repack_rows(top, bottom);
    }
}

void update_whole(Value& leaf, const Update& update, const Moments& moments) {
    std::list<Packed>& copies = leaf.weights->begin_update();
    const int tasks = tasks_for(double(leaf.size) * work_of_an_update);
    in_parallel(tasks, [&](int task) {
        if (copies.empty()) {
            const auto [begin, end] = share_of(leaf.size, cache_line_floats, task, tasks);
            return update_range(leaf, update, moments, begin, end - begin);
        }
        const Share rows = share_of(leaf.type.shape[0], rows_repacked_together, task, tasks);
        update_and_repack(leaf, update, moments, copies, rows);
    });
}

void update_touched_rows(Value& leaf, const Update& update, const Moments& moments) {
    leaf.weights->changed();
    const auto& rows = leaf.weights->touched_rows();
    const Index width = leaf.weights->row_size();
    const int tasks = tasks_for(double(Index(rows.size()) * width) * work_of_an_update);
    in_parallel(tasks, [&](int task) {
        const auto [begin, end] = share_of(Index(rows.size()), 1, task, tasks);
        for (Index i = begin; i < end; ++i) {
            for (const float* array : {leaf.data, leaf.gradient, moments.first, moments.second})
                if (array && i + 2 < end) prefetch(array + rows[i + 2] * width, width);
            update_range(leaf, update, moments, rows[i] * width, width);
        }
    });
}

}  // namespace

void apply_gradient(Value& leaf, const Update& update, const Moments& moments, bool skip_other_rows) {
    Weights& weights = *leaf.weights;
    std::unique_ptr<LazyUpdates>& lazy_updates = weights.lazy_updates;
    const bool others_move = !skip_other_rows && moves_without_gradient(update);
    const bool others_wait = others_move && weights.is_row_sparse() && leaf.size > 0 && can_wait(update);
    if (lazy_updates && !(others_wait && lazy_updates->accepts(update, moments))) {
        lazy_updates->flush_all();
        lazy_updates.reset();
    }
    if (others_wait) {
        if (!lazy_updates)
            lazy_updates =
                std::make_unique<LazyUpdates>(leaf.data, leaf.type.shape[0], weights.row_size(), moments, update.rule);
        else
            for (Index row : weights.touched_rows()) lazy_updates->flush(row);
        lazy_updates->add(update, weights.touched_rows());
    }
    const bool by_rows = weights.is_row_sparse() && (others_wait || !others_move);
    if (by_rows)
        update_touched_rows(leaf, update, moments);
    else
        update_whole(leaf, update, moments);
    weights.forget_gradient();
}

void flush_updates(Value& leaf) {
    if (leaf.weights->lazy_updates) leaf.weights->lazy_updates->flush_all();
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
