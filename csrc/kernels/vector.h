// The widest vector of the instruction set being compiled, and the few things that compilers'
// vector extensions cannot say.
//
// All is in an unnamed namespace, and calls nothing from the standard library: otherwise the linker
// could keep the AVX-512 copy of a function for the baseline's use.
#pragma once

#include <utility>

#include "space.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define PLAIT_INLINE inline __attribute__((always_inline))
#define PLAIT_UNROLL _Pragma("GCC unroll 16")
#define PLAIT_TEXT(name) #name
#define PLAIT_NAME(name) PLAIT_TEXT(name)

namespace plait {
namespace {

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX2__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * lanes)));
using Doubles = double __attribute__((vector_size(8 * lanes)));
using Ints = std::int32_t __attribute__((vector_size(4 * lanes)));
using Bits = std::uint32_t __attribute__((vector_size(4 * lanes)));
// A typedef, because Clang ignores the alignment in an alias declaration.
typedef float UnalignedFloats __attribute__((vector_size(4 * lanes), aligned(4), may_alias));
using EachLane = std::make_integer_sequence<int, lanes>;

constexpr float infinity = __builtin_inff();

PLAIT_INLINE Index smaller(Index a, Index b) { return a < b ? a : b; }
PLAIT_INLINE Index divide_up(Index a, Index b) { return (a + b - 1) / b; }

PLAIT_INLINE Floats splat(float x) { return x - Floats{}; }

template <int... lane>
PLAIT_INLINE Ints lane_numbers(std::integer_sequence<int, lane...>) {
    return Ints{lane...};
}
PLAIT_INLINE Ints lane_numbers() { return lane_numbers(EachLane{}); }

PLAIT_INLINE Floats load(const float* from) { return *reinterpret_cast<const UnalignedFloats*>(from); }
PLAIT_INLINE void store(float* to, Floats x) { *reinterpret_cast<UnalignedFloats*>(to) = x; }

// The first `count` lanes only; the others load as zero.
PLAIT_INLINE Floats load(const float* from, int count) {
    if (count == lanes) return load(from);
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps(__mmask16((1u << count) - 1), from);
#elif defined(__AVX2__)
    return _mm256_maskload_ps(from, __m256i(lane_numbers() < count));
#else
    return Floats{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

PLAIT_INLINE void store(float* to, Floats x, int count) {
    if (count == lanes) return store(to, x);
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(to, __mmask16((1u << count) - 1), x);
#else
    PLAIT_UNROLL
    for (int lane = 0; lane < lanes - 1; ++lane)
        if (lane < count) to[lane] = x[lane];
#endif
}

PLAIT_INLINE Floats square_root(Floats x) {
#if defined(__AVX512F__)
    return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
    return _mm256_sqrt_ps(x);
#elif defined(__SSE2__)
    return _mm_sqrt_ps(x);
#else
    for (int lane = 0; lane < lanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
    return x;
#endif
}

// a b + c. The compiler is told to fuse nothing by itself, so that every copy of a loop rounds alike.
PLAIT_INLINE Floats fused(Floats a, Floats b, Floats c) {
#if defined(__AVX512F__)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
    return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

// Lanes of `a` and `b`, which are numbered as one long vector.
template <int... lane>
PLAIT_INLINE Floats shuffle(Floats a, Floats b) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, lane...);
#else
    return __builtin_shuffle(a, b, Ints{lane...});
#endif
}

template <int by, int... lane>
PLAIT_INLINE Floats swap_lanes(Floats x, std::integer_sequence<int, lane...>) {
    return shuffle<(lane ^ by)...>(x, x);
}

// Combines all the lanes, pairwise.
template <int by = lanes / 2, class Combine>
PLAIT_INLINE float fold(Floats x, Combine combine) {
    x = combine(x, swap_lanes<by>(x, EachLane{}));
    if constexpr (by == 1)
        return x[0];
    else
        return fold<by / 2>(x, combine);
}

template <int half, int... lane>
PLAIT_INLINE Floats interleave(Floats a, Floats b, std::integer_sequence<int, lane...>) {
    return shuffle<(half * lanes / 2 + lane / 2 + lane % 2 * lanes)...>(a, b);
}

PLAIT_INLINE void transpose(Floats (&rows)[lanes]) {
    PLAIT_UNROLL
    for (int round = 1; round < lanes; round *= 2) {
        Floats next[lanes];
        PLAIT_UNROLL
        for (int i = 0; i < lanes / 2; ++i) {
            next[2 * i] = interleave<0>(rows[i], rows[i + lanes / 2], EachLane{});
            next[2 * i + 1] = interleave<1>(rows[i], rows[i + lanes / 2], EachLane{});
        }
        PLAIT_UNROLL
        for (int i = 0; i < lanes; ++i) rows[i] = next[i];
    }
}

}  // namespace
}  // namespace plait
