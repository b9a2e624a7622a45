// Random numbers. Each is a hash of a key and its position, so it does not matter when or how often it is computed.
#pragma once

#include "kernels.h"
#include "rows.h"

namespace plait {
namespace {

constexpr Index draws = 1 << 24;  // a draw is a whole number below this

PLAIT_INLINE Bits scramble(Bits x) {
    x = (x ^ (x >> 16)) * 0x85ebca6bu;
    x = (x ^ (x >> 13)) * 0xc2b2ae35u;
    return x ^ (x >> 16);
}

PLAIT_INLINE Ints draw(std::uint64_t key, Index first) {
    const Bits position = Bits(lane_numbers()) + std::uint32_t(first);
    return Ints(scramble(scramble(position + std::uint32_t(key)) ^ std::uint32_t(key >> 32)) >> 8);
}

void dropout_mask(float* mask, Index count, std::uint64_t key, Index threshold) {
    const Floats kept = splat(threshold < draws ? float(double(draws) / double(draws - threshold)) : 0);
    each_vector(count, [&](Index i, int width) PLAIT_LAMBDA {
        store(mask + i, draw(key, i) < std::int32_t(threshold) ? splat(0) : kept, width);
    });
}

void uniform(float* values, Index count, std::uint64_t key) {
    each_vector(count, [&](Index i, int width) PLAIT_LAMBDA {
        store(values + i, __builtin_convertvector(draw(key, i), Floats) * (1.f / draws), width);
    });
}

}  // namespace
}  // namespace plait
