// Plain models of the intrinsics of AVX-512, VNNI and AMX that the kernels use, after Intel's descriptions of them.
// .ci/x86 puts this before each such kernel, which is then compiled for AVX2.
#pragma once

#include <immintrin.h>

#include <cmath>
#include <cstdint>
#include <cstring>

namespace model {
namespace {

template <class Item, class Vector>
Item item(const Vector& vector, int i) {
    Item found;
    std::memcpy(&found, reinterpret_cast<const char*>(&vector) + i * sizeof(Item), sizeof found);
    return found;
}

template <class Vector, class Make>
Vector each(Make make) {
    decltype(make(0)) items[sizeof(Vector) / sizeof(make(0))];
    for (int i = 0; auto& one : items) one = make(i++);
    Vector vector;
    std::memcpy(&vector, items, sizeof vector);
    return vector;
}

template <class Make>
__m512 masked(int mask, Make make) {
    return each<__m512>([&](int i) { return mask >> i & 1 ? float(make(i)) : 0.f; });
}

template <class Left, class Right>
int dot(const auto& a, int i, const auto& b, int j) {
    int sum = 0;
    for (int byte = 0; byte < 4; ++byte) sum += item<Left>(a, 4 * i + byte) * item<Right>(b, 4 * j + byte);
    return sum;
}

template <class Vector>
Vector dpbusd(Vector sum, Vector a, Vector b) {
    return each<Vector>([&](int i) { return item<int>(sum, i) + dot<std::uint8_t, std::int8_t>(a, i, b, i); });
}

template <class Instruction>
__m512i by_halves(__m512i a, __m512i b, Instruction instruction) {
    return each<__m512i>([&](int i) { return instruction(item<__m256i>(a, i), item<__m256i>(b, i)); });
}

float brain(const auto& vector, int i) {
    return __builtin_bit_cast(float, unsigned(item<std::uint16_t>(vector, i)) << 16);
}

float add_pairs(float sum, const auto& a, int i, const auto& b, int j) {
    return sum + brain(a, 2 * i + 1) * brain(b, 2 * j + 1) + brain(a, 2 * i) * brain(b, 2 * j);
}

inline std::uint16_t to_brain(float x) {
    const auto bits = __builtin_bit_cast(std::uint32_t, x);
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline thread_local __m512i tiles[8][16];

template <class Item, class Add>
void multiply_tiles(int c, int a, int b, Add add) {
    for (int row = 0; row < 16; ++row)
        for (int k = 0; k < 16; ++k)
            tiles[c][row] = each<__m512i>([&](int column) {
                return add(item<Item>(tiles[c][row], column), tiles[a][row], k, tiles[b][k], column);
            });
}

inline void dpbsud(int c, int a, int b) {
    multiply_tiles<int>(c, a, b,
                        [](int sum, const auto&... rest) { return sum + dot<std::int8_t, std::uint8_t>(rest...); });
}

inline void dpbf16ps(int c, int a, int b) {
    multiply_tiles<float>(c, a, b, [](float sum, const auto&... rest) { return add_pairs(sum, rest...); });
}

inline void loadd(int tile, const void* from, long stride) {
    for (int row = 0; row < 16; ++row)
        std::memcpy(&tiles[tile][row], static_cast<const char*>(from) + row * stride, 64);
}

inline void stored(int tile, void* to, long stride) {
    for (int row = 0; row < 16; ++row) std::memcpy(static_cast<char*>(to) + row * stride, &tiles[tile][row], 64);
}

inline __m512 maskz_loadu(int mask, const float* from) {
    return masked(mask, [&](int i) { return from[i]; });
}

inline void mask_storeu(float* to, int mask, __m512 x) {
    for (int i = 0; i < 16; ++i)
        if (mask >> i & 1) to[i] = x[i];
}

inline __m512 maskz_sqrt(int mask, __m512 x) {
    return masked(mask, [&](int i) { return std::sqrt(x[i]); });
}

inline __m512 maskz_rsqrt14(int mask, __m512 x) {
    return masked(mask, [&](int i) { return (1 + 0x1p-15f) / std::sqrt(x[i]); });
}

inline int cmp_mask(__m512 a, __m512 b, int) {  // only _CMP_NEQ_UQ
    int mask = 0;
    for (int i = 0; i < 16; ++i) mask |= (a[i] != b[i]) << i;
    return mask;
}

inline __m512 maskz_scalef(int mask, __m512 x, __m512 n) {
    return masked(mask, [&](int i) { return std::ldexp(x[i], int(n[i])); });
}

inline __m512 maskz_cvtph(int mask, __m256i halves) {
    return masked(mask, [&](int i) { return _cvtsh_ss(item<std::uint16_t>(halves, i)); });
}

[[gnu::noinline]] inline __m512 fmadd(__m512 a, __m512 b, __m512 c) {
    return each<__m512>(
        [&](int i) { return _mm256_fmadd_ps(item<__m256>(a, i), item<__m256>(b, i), item<__m256>(c, i)); });
}

inline __m512i maddubs(__m512i a, __m512i b) {
    return by_halves(a, b, [](__m256i x, __m256i y) { return _mm256_maddubs_epi16(x, y); });
}

inline __m512i madd(__m512i a, __m512i b) {
    return by_halves(a, b, [](__m256i x, __m256i y) { return _mm256_madd_epi16(x, y); });
}

inline __m512i set1_epi16(short x) {
    return each<__m512i>([&](int) { return x; });
}

inline __m512 cvtne2(__m512 high, __m512 low) {
    return each<__m512>([&](int i) { return to_brain(i < 16 ? low[i] : high[i - 16]); });
}

inline __m512 dpbf16(__m512 sum, __m512bh a, __m512bh b) {
    return each<__m512>([&](int i) { return add_pairs(sum[i], a, i, b, i); });
}

}  // namespace
}  // namespace model

#undef _mm512_cmp_ps_mask
#undef _mm512_maskz_sqrt_ps
#undef _mm512_maskz_scalef_ps
#undef _tile_loadd
#undef _tile_stored
#undef _tile_zero
#undef _tile_dpbsud
#undef _tile_dpbf16ps

#define _mm256_dpbusd_avx_epi32 model::dpbusd
#define _mm512_cmp_ps_mask model::cmp_mask
#define _mm512_cvtne2ps_pbh model::cvtne2
#define _mm512_dpbf16_ps model::dpbf16
#define _mm512_dpbusd_epi32 model::dpbusd
#define _mm512_fmadd_ps model::fmadd
#define _mm512_madd_epi16 model::madd
#define _mm512_maddubs_epi16 model::maddubs
#define _mm512_mask_storeu_ps model::mask_storeu
#define _mm512_maskz_cvtph_ps model::maskz_cvtph
#define _mm512_maskz_loadu_ps model::maskz_loadu
#define _mm512_maskz_rsqrt14_ps model::maskz_rsqrt14
#define _mm512_maskz_scalef_ps model::maskz_scalef
#define _mm512_maskz_sqrt_ps model::maskz_sqrt
#define _mm512_set1_epi16 model::set1_epi16
#define _tile_dpbf16ps model::dpbf16ps
#define _tile_dpbsud model::dpbsud
#define _tile_loadconfig(shapes) static_cast<void>(shapes)
#define _tile_loadd model::loadd
#define _tile_release() void()
#define _tile_stored model::stored
#define _tile_zero(tile) std::memset(model::tiles[tile], 0, sizeof model::tiles[tile])

#if defined(MODEL_AVX512F)
#define __AVX512F__ 1
#endif
#if defined(MODEL_AVX512VNNI)
#define __AVX512VNNI__ 1
#endif
#if defined(MODEL_AVXVNNI)
#define __AVXVNNI__ 1
#endif
