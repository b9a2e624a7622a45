#include "instructions/distinct_rows.h"

#include <bit>
#include <cstring>
#include <vector>

namespace plait {
namespace {

constexpr Index least_rows = 64, least_width = 128, least_depth = 32;  // below these, looking costs too much
constexpr Index first_look = 64, least_repeats = first_look / 16;      // in so many rows, or it looks no further
constexpr Index large_matrix = 96 * 1024;                              // weights, for which it always pays to look

// Of a few elements at each end. Rows with equal hashes are compared in full.
std::uint64_t hash_of(const float* row, Index length) {
    std::uint64_t ends[4];
    std::memcpy(ends, row, sizeof ends / 2);
    std::memcpy(ends + 2, row + length - 4, sizeof ends / 2);
    return mix(mix(ends[0], ends[1]), mix(ends[2], ends[3]));
}

bool has_own_starts(const Product& p) { return p.start && p.start_stride; }

// Numbers the distinct rows in the order in which they come, and gives their count, or `p.m` if few are repeats.
// `firsts` says where each of them comes first.
Index number_rows(const Product& p, Index* numbers, Index* firsts) {
    const auto row = [&](Index i) { return p.a.data + i * p.a.row_stride; };
    const auto are_equal = [&](Index i, Index j) {
        const auto starts_alike = [&] {
            return !std::memcmp(p.start + i * p.start_stride, p.start + j * p.start_stride, p.n * sizeof(float));
        };
        return !std::memcmp(row(i), row(j), p.k * sizeof(float)) && (!has_own_starts(p) || starts_alike());
    };
    const std::uint64_t slots = std::bit_ceil(std::uint64_t(4 * p.m));
    std::vector<std::int32_t> table(slots, -1);  // a row that collides with another takes its place
    Index count = 0;
    for (Index i = 0; i < p.m; ++i) {
        if (i == first_look && i - count < least_repeats && p.k * p.n < large_matrix) return p.m;
        std::int32_t& known = table[hash_of(row(i), p.k) & (slots - 1)];
        if (known < 0 || !are_equal(firsts[known], i)) {
            known = std::int32_t(count);
            firsts[count++] = i;
        }
        numbers[i] = known;
    }
    return count;
}

}  // namespace

void multiply_distinct_rows(const Product& p, Weights& matrix) {
    const bool has_many = p.m >= least_rows && p.n >= least_width && !has_own_starts(p);
    const bool is_worth_a_look = p.k >= least_depth && (has_many || (p.m > 1 && p.k * p.n >= large_matrix));
    if (!is_worth_a_look || p.a.column_stride != 1) return matrix.multiply_by(p);
    Scratch scratch;
    Index *numbers = scratch.array<Index>(p.m), *firsts = scratch.array<Index>(p.m);
    const Index count = number_rows(p, numbers, firsts);
    const double work_saved = double(p.m - count) * double(p.k * p.n);
    if (work_saved < double(p.m * (p.k + p.n)) * work_of_moving_a_float) return matrix.multiply_by(p);

    const auto gathered = [&](const float* from, Index stride, Index width) {
        float* rows = scratch.array<float>(count * width);
        for (Index i = 0; i < count; ++i) std::copy_n(from + firsts[i] * stride, width, rows + i * width);
        return rows;
    };
    Product distinct = p;
    distinct.m = count;
    distinct.a = {gathered(p.a.data, p.a.row_stride, p.k), p.k, 1};
    if (has_own_starts(p)) {
        distinct.start = gathered(p.start, p.start_stride, p.n);
        distinct.start_stride = p.n;
    }
    matrix.multiply_by(distinct);
    // No row's number is above its own place, so from the last row back nothing is overwritten that is still needed.
    for (Index i = p.m - 1; numbers[i] != i; --i) std::copy_n(p.c + numbers[i] * p.c_stride, p.n, p.c + i * p.c_stride);
}

}  // namespace plait
