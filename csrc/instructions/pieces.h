// Ways to cut up a matrix product.
#pragma once

#include <algorithm>

#include "kernels/precision.h"
#include "system/threads.h"

namespace plait {

constexpr Index row_unit = 12;  // whole tiles

inline Product rows_of(Product p, Index begin, Index end) {
    p.m = end - begin;
    p.a.data += begin * p.a.row_stride;
    p.c += begin * p.c_stride;
    if (p.start) p.start += begin * p.start_stride;
    return p;
}

inline Product columns_of(Product p, Index begin, Index end) {
    p.n = end - begin;
    p.b.data += begin * p.b.column_stride;
    p.c += begin;
    if (p.start) p.start += begin;
    return p;
}

// Calls `run(piece, its first column)` for each thread's piece of the product.
template <class Run>
void share_out(const Product& p, Run run) {
    const auto run_unless_empty = [&](const Product& piece, Index left) {
        if (piece.m && piece.n) run(piece, left);
    };
    const int tasks = tasks_for(double(p.m) * double(p.n) * double(p.k));
    if (tasks == 1) return run_unless_empty(p, 0);
    // Each thread reads all of one operand, so cut the larger; but columns come in coarse panels.
    const Index panel = product_kernels(p.precision).panel;
    const bool by_columns = p.n > p.m && (p.n >= 4 * tasks * panel || p.m < 2 * tasks * row_unit);
    in_parallel(tasks, [&](int task) {
        if (by_columns) {
            const auto [begin, end] = share_of(p.n, panel, task, tasks);
            run_unless_empty(columns_of(p, begin, end), begin);
        } else {
            const auto [begin, end] = share_of(p.m, p.m < 16 * row_unit ? 2 : row_unit, task, tasks);
            run_unless_empty(rows_of(p, begin, end), 0);
        }
    });
}

template <class Run>
void each_row_in_parallel(Index rows, Index width, Run run) {
    const int tasks = int(std::min<Index>(rows, tasks_for(double(rows * width) * work_of_moving_a_float)));
    in_parallel(std::max(tasks, 1), [&](int task) {
        const auto [begin, end] = share_of(rows, 1, task, std::max(tasks, 1));
        for (Index row = begin; row < end; ++row) run(row);
    });
}

}  // namespace plait
