#include "instructions/arithmetic.h"

#include <algorithm>

#include "instructions/pieces.h"
#include "kernels/cache.h"
#include "system/threads.h"
#include "weights/packing.h"

namespace plait {
namespace {

constexpr double work_between_polls = 2e9;

// A long product is done some rows at a time, so that Ctrl-C is noticed.
template <class Kernel>
void in_stretches(const Product& p, Kernel kernel) {
    const Index rows = std::max(Index(work_between_polls / double(p.n * p.k + 1)), 16 * row_unit);
    for (Index top = 0; top < p.m; top += rows) {
        if (top) poll();
        kernel(rows_of(p, top, std::min(top + rows, p.m)));
    }
}

void run_kernel(const Product& p, const float* packed, const ProductKernels& kernel) {
    in_stretches(p, [&](const Product& stretch) { kernel.multiply(stretch, packed); });
}

void pack_and_run_kernel(const Product& p) {
    const ProductKernels& kernel = product_kernels(p.precision);
    const Index depth = round_up(slice_depth(p.k), kernel.depth_unit);
    const Index width = block_width(p.n, depth, kernel.panel);
    Scratch scratch;
    float* packed = scratch.array<float>(packed_size(depth, width, p.precision));
    for (Index left = 0; left < p.n; left += width) {
        Product piece = columns_of(p, left, std::min(left + width, p.n));
        Index rest = p.k;
        do {
            piece.k = std::min(depth, rest);
            kernel.pack(piece.b, piece.k, piece.n, packed);
            run_kernel(piece, packed, kernel);
            piece.a.data += piece.k * p.a.column_stride;
            piece.b.data += piece.k * p.b.row_stride;
            piece.start = piece.c;
            piece.start_stride = piece.c_stride;
            if (p.m >= 16 * row_unit) poll();
        } while ((rest -= piece.k) > 0);
    }
}

}  // namespace

// Judged by a few elements, which are spread as if at random.
bool is_sparse(const Product& p) {
    constexpr int samples = 128, most_found = samples / 4;
    if (p.a.row_stride != 1 && p.a.column_stride != 1) return false;
    if (p.precision != Precision::float32 || p.b.column_stride != 1 || p.n < 64 || p.m < 16 || p.k < 32) return false;
    std::uint64_t draw = 0;
    for (int i = 0, found = 0; i < samples; ++i) {
        draw = draw * 6364136223846793005u + 1442695040888963407u;
        const Index row = (Index(draw >> 48) * p.m) >> 16;  // each is scaled from 16 bits of the draw
        const Index column = (Index((draw >> 32) & 0xffff) * p.k) >> 16;
        found += p.a.data[row * p.a.row_stride + column * p.a.column_stride] != 0;
        if (found > most_found || found > 6 + i / 3) return false;
    }
    return true;
}

void multiply_sparse(const Product& p) {
    share_out(p, [](const Product& piece, Index) { in_stretches(piece, kernels->multiply_sparse); });
}

bool is_as_good_as_packed(const Product& p) {
    constexpr Index widest = 512;  // longer rows would crowd a panel into a few sets of the cache
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(p.b.data) % (kernels->lanes * sizeof(float)) == 0;
    return can_read_in_place(p) && is_aligned && p.b.row_stride % kernels->lanes == 0 && p.n % kernels->lanes == 0 &&
           std::abs(p.b.row_stride) <= widest;
}

void multiply(const Product& p) {
    if (is_as_good_as_packed(p)) return multiply_packed(p, nullptr);
    share_out(p, [](const Product& piece, Index) { pack_and_run_kernel(piece); });
}

void multiply_packed(const Product& p, const float* packed) {
    multiply_packed(p, packed, product_kernels(p.precision));
}

void multiply_packed(const Product& p, const float* packed, const ProductKernels& kernel) {
    const Index depth = kernel.column_floats(p.k);
    share_out(p, [&](const Product& piece, Index left) {
        run_kernel(piece, packed ? packed + left * depth : nullptr, kernel);
    });
}

void pack_in_int8(Matrix b, Index k, Index n, float* packed) {
    const FormatKernels& int8 = format_kernels(Format::int8);
    Scratch scratch;
    float* panel = scratch.array<float>(k * kernels->panel);
    for (Index left = 0; left < n; left += kernels->panel) {
        const Index count = std::min(kernels->panel, n - left), width = round_up(count, kernels->lanes);
        kernels->pack({b.data + left * b.column_stride, b.row_stride, b.column_stride}, k, count, panel);
        for (Index column = 0; column < count; column += kernels->lanes)
            int8.encode(panel + column, k, width, packed + left * int8.product.column_floats(k) + column);
    }
}

void multiply_in_int8(Product p, const float* packed) {
    const FormatKernels& int8 = format_kernels(Format::int8);
    const Index stride = round_up(p.k, group_size) / group_size * quantised_group_floats;
    Scratch scratch;
    float* groups = scratch.array<float>((p.m + spare_rows) * stride);
    each_row_in_parallel(p.m, p.k,
                         [&](Index row) { int8.quantise(rows_of(p, row, row + 1).a, p.k, groups + row * stride); });
    p.a = {groups, stride, 1};
    multiply_packed(p, packed, int8.product);
}

void add_into(float* to, const float* from, Index count) {
    static const MapKernel copy = kernels->find_map("copy");
    const auto add = [&](Share share) {
        Space space;
        std::fill_n(space.planes, max_operands, nullptr);
        space.data[0] = to + share.begin;
        space.data[1] = const_cast<float*>(from) + share.begin;
        for (int loop = 0; loop < 3; ++loop) {
            space.size[loop] = loop ? 1 : share.end - share.begin;
            space.stride[loop][0] = space.stride[loop][1] = 1;
        }
        copy(space, Write::add);
    };
    const int tasks = tasks_for(double(count) * work_of_moving_a_float);
    if (tasks == 1) return add({0, count});
    in_parallel(tasks, [&](int task) { add(share_of(count, cache_line_floats, task, tasks)); });
}

double sum_of_squares(const float* values, Index count) {
    static const MapKernel product = kernels->find_map("multiply");
    constexpr Index run = 2048;  // short enough to be summed in single precision
    double total = 0;
    for (Index begin = 0; begin < count; begin += run) {
        float part = 0;
        float* from = const_cast<float*>(values) + begin;
        product({3, {&part, from, from}, {std::min(run, count - begin), 1, 1}, {{0, 1, 1}}}, Write::add);
        total += part;
    }
    return total;
}

}  // namespace plait
