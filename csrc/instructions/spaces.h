// Ways to walk over a nest of loops, and to cut it up.
#pragma once

#include "kernels/kernels.h"

namespace plait {

// Calls `inner` with the space moved to each iteration of the loops from `first_loop` outwards.
template <class Inner>
void each_iteration(const Space& whole, int operands, int first_loop, Inner inner) {
    if (whole.rank == first_loop) return inner(whole);
    for (int loop = first_loop; loop < whole.rank; ++loop)
        if (whole.size[loop] == 0) return;
    Space space = whole;
    Index iterations[max_loops] = {};
    for (;;) {
        inner(space);
        int loop = first_loop;
        for (; loop < space.rank && ++iterations[loop] == space.size[loop]; ++loop) {
            iterations[loop] = 0;
            for (int j = 0; j < operands; ++j) space.data[j] -= (space.size[loop] - 1) * space.stride[loop][j];
        }
        if (loop == space.rank) return;
        for (int j = 0; j < operands; ++j) space.data[j] += space.stride[loop][j];
    }
}

// With only the iterations from `begin` up to `end` of one loop.
inline Space narrowed(Space space, int operands, int loop, Index begin, Index end) {
    space.size[loop] = end - begin;
    for (int j = 0; j < operands; ++j) {
        if (float* const* planes = loop == 2 ? space.planes[j] : nullptr) {
            space.data[j] = planes[begin] + (space.data[j] - planes[0]);
            space.planes[j] += begin;
        } else {
            space.data[j] += begin * space.stride[loop][j];
        }
    }
    return space;
}

// Whether every iteration of a loop writes the same element of the output.
inline bool is_summed(const Space& space, int loop) {
    return space.stride[loop][0] == 0 && !(loop == 2 && space.planes[0]);
}

inline Index iterations_of(const Space& space) {
    Index iterations = 1;
    for (int loop = 0; loop < space.rank; ++loop) iterations *= space.size[loop];
    return iterations;
}

// How many iterations write each element of the output.
inline Index terms_of(const Space& space) {
    Index terms = 1;
    for (int loop = 0; loop < space.rank; ++loop)
        if (is_summed(space, loop)) terms *= space.size[loop];
    return terms;
}

}  // namespace plait
