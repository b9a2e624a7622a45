// Max pooling. Each element of a space stands for a window, whose places are numbered row by row.
#pragma once

#include "map.h"
#include "rows.h"

namespace plait {
namespace {

// Calls `body(at, stride, count, each_place)` for each vector. `each_place(visit)` calls `visit(number, offset)`.
template <int operands, class Body>
PLAIT_INLINE void each_vector_of_windows(const Space& space, Body body) {
    const Index length = space.size[0], height = space.window[0], down = space.window[1], width = space.window[2],
                across = space.window[3];
    const auto run = [&](const Index* stride, Index rows, Index columns) PLAIT_LAMBDA {
        const auto each_place = [=](auto visit) PLAIT_LAMBDA {
            Floats number{};
            for (Index row = 0; row < rows; ++row)
                for (Index column = 0; column < columns; ++column, number += 1)
                    visit(number, row * down + column * across);
        };
        each_row<operands>(space, [&](float* const* row) PLAIT_LAMBDA {
            each_vector(length, [&](Index i, int count) PLAIT_LAMBDA {
                float* at[operands];
                for (int j = 0; j < operands; ++j) at[j] = row[j] + i * stride[j];
                body(at, stride, count, each_place);
            });
        });
    };
    constexpr Index ones[] = {1, 1, 1};
    bool by_one = true;
    for (int j = 0; j < operands; ++j) by_one &= space.stride[0][j] == 1;
    if (!by_one) return run(space.stride[0], height, width);
    height == 2 && width == 2 ? run(ones, 2, 2) : run(ones, height, width);  // the commonest is unrolled
}

// The number of the first largest place. NaN is largest.
void find_winners(const Space& space, Write) {
    each_vector_of_windows<2>(space, [](float** at, const Index* stride, int count, auto each_place) PLAIT_LAMBDA {
        Floats best = splat(-infinity), winner{};
        each_place([&](Floats number, Index offset) PLAIT_LAMBDA {
            const Floats x = load_strided(at[1] + offset, stride[1], count);
            const Ints wins = ~(x <= best) & (best == best);
            best = wins ? x : best;
            winner = wins ? number : winner;
        });
        store_strided(at[0], stride[0], winner, count);
    });
}

// The value at the winner's place.
void take_winners(const Space& space, Write) {
    each_vector_of_windows<3>(space, [](float** at, const Index* stride, int count, auto each_place) PLAIT_LAMBDA {
        const Floats winner = load_strided(at[2], stride[2], count);
        Floats value{};
        each_place([&](Floats number, Index offset) PLAIT_LAMBDA {
            value = winner == number ? load_strided(at[1] + offset, stride[1], count) : value;
        });
        store_strided(at[0], stride[0], value, count);
    });
}

// Adds a value at the winner's place.
void put_winners(const Space& space, Write) {
    each_vector_of_windows<3>(space, [](float** at, const Index* stride, int count, auto each_place) PLAIT_LAMBDA {
        const Floats value = load_strided(at[1], stride[1], count), winner = load_strided(at[2], stride[2], count);
        each_place([&](Floats number, Index offset) PLAIT_LAMBDA {
            const Floats old = load_strided(at[0] + offset, stride[0], count);
            store_strided(at[0] + offset, stride[0], winner == number ? old + value : old, count);
        });
    });
}

MapKernel find_map_or_pool(const char* name) {
    if (__builtin_strcmp(name, "find_winners") == 0) return find_winners;
    if (__builtin_strcmp(name, "take_winners") == 0) return take_winners;
    if (__builtin_strcmp(name, "put_winners") == 0) return put_winners;
    return isa::PLAIT_ISA::find_map(name);
}

}  // namespace
}  // namespace plait
