// Rounds the operands of a product to int8, in groups of 64 values along k that each have a scale.
//
// Transformers have a few values that are hundreds of times the rest, which would set a group's scale and round the
// others to zero. So each group of both operands is first rotated by Hadamard's matrix, which spreads such a value
// over all 64 and changes no dot product (Ashkboos et al., 2024).
//
// A group is 16 words of 32 bits, and byte j of word i holds value 16 j + i.
#pragma once

#include "../kernels.h"
#include "../rows.h"

namespace plait {
namespace {

constexpr int group_words = group_size / 4, group_vectors = group_size / lanes, word_vectors = group_words / lanes;

// x86 multiplies unsigned bytes by signed ones, so its weights are stored with an offset.
#if defined(__AVX2__)
constexpr int weight_offset = 128;
#else
constexpr int weight_offset = 0;
#endif
constexpr float largest_byte = 127;

// Without VNNI it has only an instruction that adds two neighbouring products in 16 bits, and widening each such sum
// would take as long again. So a run of four words is summed in 16 bits too, and the scales see to it that nothing
// overflows. Two neighbouring activations add up to no more than a byte; and by Cauchy and Schwarz, the sum of a run's
// eight products is within 200 x 163, the norms to which its weights and activations are held even after rounding.
#if defined(__AVX2__) && !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
#define PLAIT_SUMS_IN_16_BITS
constexpr bool sums_in_16_bits = true;
#else
constexpr bool sums_in_16_bits = false;
#endif
constexpr int run_words = 4, group_runs = group_words / run_words;
constexpr float weights_norm = 198.5f, activations_norm = 161.5f;

// The rotation starts by flipping some signs. Otherwise it would gather a group's mean into one value.
struct Signs {
    float of[group_size];

    constexpr Signs() : of() {
        for (int i = 0; i < group_size; ++i) of[i] = 0x9e3779b97f4a7c15u >> i & 1 ? 1 : -1;
    }
};
constexpr Signs signs;

// Hadamard's transform, across the vectors. Done twice, it multiplies by their number.
template <int count>
PLAIT_INLINE void transform(Floats (&x)[count]) {
    PLAIT_UNROLL
    for (int step = 1; step < count; step *= 2) {
        PLAIT_UNROLL
        for (int pair = 0; pair < count / 2; ++pair) {
            const int i = pair / step * 2 * step + pair % step;
            const Floats a = x[i], b = x[i + step];
            x[i] = a + b;
            x[i + step] = a - b;
        }
    }
}

// The same, across the lanes of one vector.
template <int step = 1>
PLAIT_INLINE Floats transformed(Floats x) {
    x = fused(x, (lane_numbers() & step) != 0 ? splat(-1) : splat(1), swap_lanes<step>(x, EachLane{}));
    if constexpr (2 * step == lanes)
        return x;
    else
        return transformed<2 * step>(x);
}

// After the transform a NaN is in every value, so none is missed.
PLAIT_INLINE Floats larger(Floats a, Floats b) { return a > b ? a : b; }

template <int count>
PLAIT_INLINE Floats largest_size(const Floats (&x)[count]) {
    Floats largest = absolute(x[0]);
    PLAIT_UNROLL
    for (int i = 1; i < count; ++i) largest = larger(largest, absolute(x[i]));
    return largest;
}

// These give the size that is to become the largest byte. This is for a group in each lane.
PLAIT_INLINE Floats range_of_weights(const Floats (&x)[group_size]) {
    if (!sums_in_16_bits) return largest_size(x);
    Floats most{};
    for (int run = 0; run < 2 * group_runs; ++run) {
        const int first = run / group_runs * 2 * group_words + run % group_runs * run_words;
        Floats squares{};
        for (int i = first; i < first + run_words; ++i)
            squares = fused(x[i], x[i], fused(x[i + group_words], x[i + group_words], squares));
        most = larger(most, squares);
    }
    return larger(square_root(most) * (largest_byte / weights_norm), largest_size(x));
}

// Each lane gets the sum of its run.
template <class Vector>
PLAIT_INLINE Vector run_sums(Vector x) {
    x += Vector(swap_lanes<1>(Floats(x), EachLane{}));
    return x + Vector(swap_lanes<2>(Floats(x), EachLane{}));
}

PLAIT_INLINE float range_of_activations(const Floats (&x)[group_vectors]) {
    Floats largest = largest_size(x), most{};
    if constexpr (sums_in_16_bits) {
        PLAIT_UNROLL
        for (int pair = 0; pair < group_vectors / 2; ++pair) {
            const int i = pair / word_vectors * 2 * word_vectors + pair % word_vectors;
            const Floats a = x[i], b = x[i + word_vectors];
            largest = larger(absolute(a + b), largest);
            most = larger(most, run_sums(fused(a, a, b * b)));
        }
        largest = larger(square_root(most) * (largest_byte / activations_norm), largest);
    }
    return fold(largest, [](Floats a, Floats b) { return larger(a, b); });
}

PLAIT_INLINE Ints rounded(Floats x, Floats scale) {
    const Floats magic = splat(12582912.f);  // adding 1.5 x 2^23 rounds to a whole number
    return Ints(Bits(fused(x, scale, magic)) - Bits(magic));
}

// `byte(j)` gives byte j of each lane.
template <class Byte>
PLAIT_INLINE Floats word_of(Byte byte) {
    Bits word{};
    PLAIT_UNROLL
    for (int j = 0; j < 4; ++j) word |= (Bits(byte(j)) & 0xff) << 8 * j;
    return Floats(word);
}

PLAIT_INLINE Ints signed_byte(Bits words, int j) { return Ints(words << (24 - 8 * j)) >> 24; }

// A group of a panel is 16 rows of words, and a row of scales.
void encode(const float* from, Index k, Index width, float* to) {
    for (Index first = 0; first < k; first += group_size, to += (group_words + 1) * width) {
        Floats x[group_size];
        for (int i = 0; i < group_size; ++i)
            x[i] = first + i < k ? load(from + (first + i) * width) * signs.of[i] : Floats{};
        transform(x);
        const Floats largest = range_of_weights(x), scale = largest > 0 ? largest_byte / largest : Floats{};
        for (int i = 0; i < group_words; ++i)
            store(to + i * width,
                  word_of([&](int j) PLAIT_LAMBDA { return rounded(x[group_words * j + i], scale) + weight_offset; }));
        store(to + group_words * width, largest / (largest_byte * group_size));
    }
}

void decode(const float* from, Index k, Index width, float* to, Index to_stride) {
    for (Index first = 0; first < k; first += group_size, from += (group_words + 1) * width) {
        Floats x[group_size];
        for (int i = 0; i < group_size; ++i) {
            const Bits words = Bits(load(from + i % group_words * width)) ^ 0x01010101u * weight_offset;
            x[i] = __builtin_convertvector(signed_byte(words, i / group_words), Floats);
        }
        transform(x);
        const Floats scale = load(from + group_words * width);
        for (int i = 0; i < smaller(group_size, k - first); ++i)
            store(to + (first + i) * to_stride, x[i] * scale * signs.of[i]);
    }
}

// A group of a row is 16 words, its scale, and what its sums start from, which cancels the weights' offset. That is
// one integer, or two of 16 bits for each run.
constexpr int scale_word = group_words, first_start_word = group_words + 1;
static_assert(first_start_word + group_runs == quantised_group_floats);

PLAIT_INLINE void write_starts(const Ints (&values)[group_vectors], float* to) {
    if constexpr (sums_in_16_bits) {
        PLAIT_UNROLL
        for (int i = 0; i < word_vectors; ++i) {
            const auto start = [&](int j) PLAIT_LAMBDA {
                return run_sums(Bits(values[j * word_vectors + i]) + Bits(values[(j + 1) * word_vectors + i])) *
                       -weight_offset;
            };
            const Floats starts = Floats((start(0) & 0xffff) | start(2) << 16);
            PLAIT_UNROLL
            for (int lane = 0; lane < lanes; lane += run_words) to[(i * lanes + lane) / run_words] = starts[lane];
        }
    } else {
        Bits sum{};
        for (const Ints& some : values) sum += Bits(some);
        *to = fold(Floats(sum * -weight_offset), [](Floats a, Floats b) { return Floats(Bits(a) + Bits(b)); });
    }
}

PLAIT_INLINE void rotate(const float* from, Index stride, Index count, Floats (&rotated)[group_vectors]) {
    float padded[group_size];
    if (stride != 1 || count < group_size) {
        for (Index i = 0; i < group_size; ++i) padded[i] = i < count ? from[i * stride] : 0;
        from = padded;
    }
    PLAIT_UNROLL
    for (int i = 0; i < group_vectors; ++i)
        rotated[i] = transformed(load(from + i * lanes) * load(signs.of + i * lanes));
    transform(rotated);
}

PLAIT_INLINE void write_group(const Floats (&x)[group_vectors], float range, float* to) {
    const Floats scale = splat(range > 0 ? largest_byte / range : 0);
    Ints values[group_vectors];
    PLAIT_UNROLL
    for (int i = 0; i < group_vectors; ++i) values[i] = rounded(x[i], scale);
    PLAIT_UNROLL
    for (int i = 0; i < word_vectors; ++i)
        store(to + i * lanes, word_of([&](int j) PLAIT_LAMBDA { return values[j * word_vectors + i]; }));
    to[scale_word] = range * (1 / largest_byte);
    write_starts(values, to + first_start_word);
}

// A group's range takes a long chain of instructions, so those of several groups are found before any is needed.
void quantise(Matrix row, Index k, float* to) {
    constexpr Index most = 12;
    Floats rotated[most][group_vectors];
    float ranges[most];
    for (Index first = 0; first < k;) {
        Index count = 0;
        for (; count < most && first < k; ++count, first += group_size) {
            rotate(row.data + first * row.column_stride, row.column_stride, k - first, rotated[count]);
            ranges[count] = range_of_activations(rotated[count]);
        }
        for (Index i = 0; i < count; ++i, to += quantised_group_floats) write_group(rotated[i], ranges[i], to);
    }
}

}  // namespace
}  // namespace plait
