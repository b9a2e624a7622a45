// The operands of a product over windows, as its algorithms take them:
//     y[row, column, filter] = start[filter] + the sum of x[row, column, i, j, channel] f[filter, i, j, channel].
// The derivatives add to x or to f, and read the gradient from y.
#pragma once

#include <span>

#include "weights/arrangements.h"

namespace plait {

// One example's windows and results. Its channels and its filters are contiguous.
struct Plane {
    float *x, *y;
    Index rows, columns;  // of the results
};

// What some planes have in common.
struct WindowProduct {
    Index filters, height, width, channels;
    struct Strides {
        Index row, column;

        bool operator==(const Strides&) const = default;
    };
    Strides between_windows, within_window, between_results;
    float* f;  // a matrix [filters, depth]
    Index filter_stride, depth_stride;
    float* start;         // or null
    Arrangements* cache;  // of f

    bool operator==(const WindowProduct&) const = default;

    Index depth() const { return height * width * channels; }

    enum Arrangement { by_depth, by_filter, points_by_channel, points_by_filter };

    // The filters as `fill(memory)` arranges them. `detail` is whatever else that depends on.
    template <class Fill>
    float* arranged(Arrangement kind, Index detail, Index floats, Fill fill) const {
        return cache->get({f, {kind, detail, filters, depth(), filter_stride, depth_stride}}, floats, fill);
    }
};

using Planes = std::span<const Plane>;

}  // namespace plait
