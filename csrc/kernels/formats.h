// Frozen weights in 16 bits. A product widens them in registers, which is exact, so it has the bits of float32 and
// reads half the memory.
#pragma once

#include "multiply.h"
#include "streams.h"

namespace plait {
namespace {

typedef std::uint16_t Halves __attribute__((vector_size(2 * lanes), aligned(1), may_alias));

constexpr int widening_rows = tile_vectors > 2 ? tile_rows : tile_rows - 1;  // with 16 registers, it needs a few more

// The upper half of a float32. A lane holds a pair of terms, as the processors that multiply bfloat16 want them.
struct BFloat16 {
    static constexpr int terms = 2, rows = widening_rows;
    static PLAIT_INLINE Floats term(const float* stored, int which) {
        return Floats(which ? Bits(load(stored)) & 0xffff0000 : Bits(load(stored)) << 16);
    }
    static PLAIT_INLINE void store_terms(float* to, Floats first, Floats second) {
        store(to, Floats(Bits(to_bfloat16(first)) >> 16 | (Bits(to_bfloat16(second)) & 0xffff0000)));
    }
    static PLAIT_INLINE Floats widened(Halves halves) { return Floats(__builtin_convertvector(halves, Bits) << 16); }
};

// IEEE's half precision: a sign, 5 bits of exponent and 10 of fraction. Each term takes half of a vector.
struct Float16 {
    static constexpr int terms = 2, rows = widening_rows;
    static constexpr std::uint32_t exponent_gap = 127 - 15, least_normal = 0x400, least_infinite = 0x7c00;

    static PLAIT_INLINE Floats term(const float* stored, int which) {
        return widened(reinterpret_cast<const Halves*>(stored)[which]);
    }
    static PLAIT_INLINE void store_terms(float* to, Floats first, Floats second) {
        reinterpret_cast<Halves*>(to)[0] = narrowed(first);
        reinterpret_cast<Halves*>(to)[1] = narrowed(second);
    }
    static PLAIT_INLINE Floats widened(Halves halves) {
#if defined(__AVX512F__)
        return _mm512_maskz_cvtph_ps(0xffff, __m256i(halves));
#elif defined(__AVX2__)
        return _mm256_cvtph_ps(__m128i(halves));
#elif defined(__aarch64__)
        return vcvt_f32_f16(float16x4_t(halves));
#else
        const Bits bits = __builtin_convertvector(halves, Bits), size = bits & 0x7fff;
        const Bits normal = (size << 13) + (exponent_gap << 23), infinite = size << 13 | Bits(splat(infinity));
        const Bits tiny = Bits(__builtin_convertvector(Ints(size), Floats) * 0x1p-24f);
        return Floats((size < least_normal ? tiny : size < least_infinite ? normal : infinite) | (bits >> 15 << 31));
#endif
    }
    // Of numbers that half precision holds exactly.
    static PLAIT_INLINE Halves narrowed(Floats x) {
        const Floats size = absolute(x);
        const Bits normal = (Bits(size) >> 13) - (exponent_gap << 10), infinite = Bits(size) >> 13 & 0x7fff;
        const Bits tiny = Bits(__builtin_convertvector(at_most(size, 1) * 0x1p24f, Ints));
        const Bits bits = size < 0x1p-14f ? tiny : size < infinity ? normal : infinite;
        return __builtin_convertvector(bits | (Bits(x) >> 31 << 15), Halves);
    }
};

template <class Stored>
void encode(const float* from, Index k, Index width, float* to) {
    for (Index p = 0; p < k; p += Stored::terms, from += Stored::terms * width, to += width)
        if constexpr (Stored::terms == 1)
            store(to, load(from));
        else
            Stored::store_terms(to, load(from), p + 1 < k ? load(from + width) : Floats{});
}

template <class Stored>
void decode(const float* from, Index k, Index width, float* to, Index to_stride) {
    for (Index p = 0; p < k; ++p)
        store(to + p * to_stride, Stored::term(from + p / Stored::terms * width, int(p % Stored::terms)));
}

template <class Stored>
void widen(const char* from, Index count, float* to) {
    if constexpr (Stored::terms == 1)
        __builtin_memcpy(to, from, count * sizeof(float));
    else
        each_vector(count, [&](Index i, int some) PLAIT_LAMBDA {
            Halves halves{};
            __builtin_memcpy(&halves, from + 2 * i, 2 * some);
            store(to + i, Stored::widened(halves), some);
        });
}

template <class Stored>
void multiply_frozen(const Product& product, const float* packed) {
    const Index depth = slice_depth(product.k), column_floats = divide_up(product.k, Stored::terms);
    const Product rest = in_streams(product, packed, panel, column_floats, [&](Product tile, Index gap) {
        Prefetches none{};
        for (Index deep = 0; deep < product.k; deep += depth) {
            tile.k = smaller(depth, product.k - deep);
            multiply_tile<Stored, 1, streams * tile_vectors>(tile, none, gap);
            tile.a.data += tile.k * tile.a.column_stride;
            tile.b.data += tile.k / Stored::terms * panel;
            tile.start = tile.c;
        }
    });
    if (rest.n) multiply<Stored>(rest, rest.b.data);
}

template <class Stored>
constexpr FormatKernels kernels_of = {{"", panel, Stored::terms, 1, nullptr, multiply_frozen<Stored>},
                                      encode<Stored>,
                                      decode<Stored>,
                                      widen<Stored>,
                                      nullptr};

constexpr FormatKernels formats[] = {kernels_of<Float32>, kernels_of<BFloat16>, kernels_of<Float16>};

}  // namespace
}  // namespace plait
