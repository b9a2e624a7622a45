// What is known of a tensor before it is computed.
#pragma once

#include "kernels/kernels.h"

namespace plait {

constexpr int max_rank = 8;

enum class DType : std::uint8_t { real, integer, boolean };  // all are stored as floats

// Weights are told from other tensors so that a group can share them and keep them packed.
enum class Role : std::uint8_t { ordinary, derived_weights, parameter, frozen };

// `hash` must be zero or an earlier result, unaltered: a small change to it is undone by one to `word`.
inline std::uint64_t mix(std::uint64_t hash, std::uint64_t word) {
    hash ^= word;
    hash = hash * 0xbf58476d1ce4e5b9u + 0x9e3779b97f4a7c15u;  // the constants are SplitMix64's
    hash ^= hash >> 31;
    hash *= 0x94d049bb133111ebu;
    return hash ^ (hash >> 29);
}

struct Type {
    DType dtype;
    Role role;
    std::uint8_t rank;
    std::uint8_t lengths;  // a bit for each axis whose size is no part of a signature
    std::int32_t shape[max_rank];

    bool is_length(int axis) const { return (lengths >> axis) & 1; }
    std::uint64_t hash() const;  // of all but the lengths
    Index size() const;          // throws if it is absurd
};

std::int32_t axis_size(Index size);  // throws if it does not fit

}  // namespace plait
