// What an element-wise kernel is given: a nest of loops over its operands.
#pragma once

#include <cstdint>

namespace plait {

using Index = std::int64_t;

constexpr int max_operands = 4;  // an output and three inputs
constexpr int max_loops = 16;

// A nest of loops, innermost first, and how each operand moves through it. Operand 0 is written.
// A stride of zero broadcasts an input, or reduces into the output.
struct Space {
    int rank;
    float* data[max_operands];
    Index size[max_loops];
    Index stride[max_loops][max_operands];
    // Where not null, the turns of the third loop are not evenly spaced, but as far apart as these arrays.
    float* const* planes[max_operands];
    Index window[4];  // in pooling: the size and stride of its rows, and then of its columns
};

enum class Write { assign, add, max };

// Applies one element-wise function over the three innermost loops of a space.
using MapKernel = void (*)(const Space&, Write);

}  // namespace plait
