#include "graph/type.h"

#include <limits>
#include <stdexcept>
#include <string>

namespace plait {

std::int32_t axis_size(Index size) {
    if (size < 0 || size > std::numeric_limits<std::int32_t>::max())
        throw std::length_error("an axis of " + std::to_string(size) + " is beyond the limit of 2147483647");
    return std::int32_t(size);
}

std::uint64_t Type::hash() const {
    std::uint64_t fields = std::uint64_t(dtype);  // a byte for each
    fields |= std::uint64_t(role) << 8;
    fields |= std::uint64_t(rank) << 16;
    fields |= std::uint64_t(lengths) << 24;
    std::uint64_t hash = mix(0, fields);
    for (int axis = 0; axis < rank; ++axis)
        if (!is_length(axis)) hash = mix(hash, std::uint64_t(shape[axis]));
    return hash;
}

Index Type::size() const {
    double size = 1;
    for (int axis = 0; axis < rank; ++axis) size *= shape[axis];
    if (size > 0x1p40) throw std::length_error("a tensor cannot have more than 2**40 elements");
    return Index(size);
}

}  // namespace plait
