// A tile of the product in vector registers, by the instruction that adds the dot product of four bytes to each lane.
#pragma once

#include "groups.h"

namespace plait {
namespace {

constexpr int dot_rows = 4;
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int panel_vectors = 4;  // as in float32
#else
constexpr int panel_vectors = 2;
#endif
constexpr Index panel = panel_vectors * lanes;

using Shorts = std::uint16_t __attribute__((vector_size(4 * lanes)));

// The sum is two of 16 bits if the instruction set has no other. They wrap around until the offset has been cancelled.
PLAIT_INLINE Ints add_dot_products(Ints sum, Bits weights, Bits activations) {
#if defined(__AVX512VNNI__)
    return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(weights), __m512i(activations)));
#elif defined(__AVX512F__)
    return Ints(Shorts(sum) + Shorts(_mm512_maddubs_epi16(__m512i(weights), __m512i(activations))));
#elif defined(__AVXVNNI__)
    return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(weights), __m256i(activations)));
#elif defined(__AVX2__)
    Ints pairs;  // With intrinsics, GCC puts the additions off and runs out of registers.
    asm("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(sum), "=&x"(pairs) : "x"(weights), "x"(activations));
    return sum;
#elif defined(__ARM_FEATURE_DOTPROD)
    return vdotq_s32(sum, int8x16_t(weights), int8x16_t(activations));
#else
    for (int j = 0; j < 4; ++j) sum += signed_byte(weights, j) * signed_byte(activations, j);
    return sum;
#endif
}

PLAIT_INLINE Ints widened(Ints sum) {
#if defined(PLAIT_SUMS_IN_16_BITS) && defined(__AVX512F__)
    return Ints(_mm512_madd_epi16(__m512i(sum), _mm512_set1_epi16(1)));
#elif defined(PLAIT_SUMS_IN_16_BITS)
    return Ints(_mm256_madd_epi16(__m256i(sum), _mm256_set1_epi16(1)));
#else
    return sum;
#endif
}

// As integers, because arithmetic on a word as if it were a float could change its bits.
PLAIT_INLINE Bits splat_word(const float* word) { return __builtin_bit_cast(std::uint32_t, *word) + Bits{}; }

// Adds a group's dot products to a vector of sums. `row` is the group of `a`.
PLAIT_INLINE Floats add_scaled(Floats sum, Ints dots, const float* row, Floats scales) {
    return fused(__builtin_convertvector(dots, Floats) * scales, splat(row[scale_word]), sum);
}

// The weights that come next, of which a tile asks for a few cache lines with each group.
struct Lookahead {
    const float* next;
    Index lines;

    PLAIT_INLINE void prefetch() {
        for (Index line = 0; line < lines; ++line, next += 16) __builtin_prefetch(next, 0, 2);
    }
};

// `k` counts groups. If it has several panels, they start `gap` columns apart.
template <int rows, int vectors>
void multiply_tile(const Product& tile, Lookahead& ahead, Index gap) {
    constexpr Index width = vectors < panel_vectors ? vectors * lanes : panel;
    const auto apart = [](int j, Index stride)
                           PLAIT_LAMBDA { return j / panel_vectors * stride + j % panel_vectors * lanes; };
    const Index panel_stride = gap * tile.b.column_stride;
    const int last = int(tile.n - (vectors - 1) * lanes);
    constexpr int words_together = sums_in_16_bits ? run_words : group_words;
    const auto each_sum = [](auto visit) PLAIT_LAMBDA {
        PLAIT_UNROLL
        for (int i = 0; i < rows * vectors; ++i) visit(i / vectors, i % vectors);
    };
    Floats sum[rows][vectors];
    each_sum([&](int i, int j) PLAIT_LAMBDA {
        const int count = j + 1 < vectors ? lanes : last;
        sum[i][j] = tile.start ? load(tile.start + i * tile.start_stride + apart(j, gap), count) : Floats{};
        if (j * lanes % 16 == 0) __builtin_prefetch(tile.c + i * tile.c_stride + apart(j, gap) + width, 1);
    });
    const float *a = tile.a.data, *b = tile.b.data;
    const Index row_stride = tile.a.row_stride;
    for (Index group = 0; group < tile.k; ++group, a += quantised_group_floats, b += (group_words + 1) * width) {
        ahead.prefetch();
        Ints dots[rows][vectors] = {};
        _Pragma("GCC unroll 1") for (Index run = 0; run < group_words / words_together; ++run) {
            Ints part[rows][vectors];
            each_sum([&](int i, int j)
                         PLAIT_LAMBDA { part[i][j] = Ints(splat_word(a + i * row_stride + first_start_word + run)); });
            _Pragma("GCC unroll 4") for (Index step = 0; step < words_together; ++step) {
                const Index word = run * words_together + step;
                Bits weights[vectors];
                PLAIT_UNROLL
                for (int j = 0; j < vectors; ++j) weights[j] = Bits(load(b + word * width + apart(j, panel_stride)));
                each_sum([&](int i, int j) PLAIT_LAMBDA {
                    part[i][j] = add_dot_products(part[i][j], weights[j], splat_word(a + i * row_stride + word));
                });
            }
            each_sum([&](int i, int j) PLAIT_LAMBDA { dots[i][j] += widened(part[i][j]); });
        }
        each_sum([&](int i, int j) PLAIT_LAMBDA {
            const Floats scales = load(b + group_words * width + apart(j, panel_stride));
            sum[i][j] = add_scaled(sum[i][j], dots[i][j], a + i * row_stride, scales);
        });
    }
    each_sum([&](int i, int j) PLAIT_LAMBDA {
        store(tile.c + i * tile.c_stride + apart(j, gap), sum[i][j], j + 1 < vectors ? lanes : last);
    });
}

template <int... shape>
PLAIT_INLINE void multiply_by_dots(const Product& tile, Lookahead& ahead, std::integer_sequence<int, shape...>) {
    static constexpr void (*tiles[])(const Product&, Lookahead&,
                                     Index) = {multiply_tile<shape / panel_vectors + 1, shape % panel_vectors + 1>...};
    tiles[(tile.m - 1) * panel_vectors + divide_up(tile.n, lanes) - 1](tile, ahead, panel);
}

PLAIT_INLINE void multiply_by_dots(const Product& tile, Lookahead& ahead) {
    multiply_by_dots(tile, ahead, std::make_integer_sequence<int, dot_rows * panel_vectors>{});
}

}  // namespace
}  // namespace plait
