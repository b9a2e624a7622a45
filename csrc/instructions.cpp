#include "instructions.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>

#include "arithmetic.h"
#include "threads.h"

namespace plait {
namespace {

// Calls `inner` with the space moved to each turn of the loops from `first_loop` outwards.
template <class Inner>
void each_turn(const Space& whole, int operands, int first_loop, Inner inner) {
    if (whole.rank == first_loop) return inner(whole);
    for (int loop = first_loop; loop < whole.rank; ++loop)
        if (whole.size[loop] == 0) return;
    Space space = whole;
    Index turns[max_loops] = {};
    for (;;) {
        inner(space);
        int loop = first_loop;
        for (; loop < space.rank && ++turns[loop] == space.size[loop]; ++loop) {
            turns[loop] = 0;
            for (int j = 0; j < operands; ++j) space.data[j] -= (space.size[loop] - 1) * space.stride[loop][j];
        }
        if (loop == space.rank) return;
        for (int j = 0; j < operands; ++j) space.data[j] += space.stride[loop][j];
    }
}

void map(const Instruction& instruction, const Space& space) {
    const int operands = int(instruction.operands.size()), loop = instruction.split;
    const auto run = [&](const Space& part) {
        each_turn(part, operands, 3, [&](const Space& inner) { instruction.function(inner, instruction.write); });
    };
    Index elements = 1;
    for (int i = 0; i < space.rank; ++i) elements *= space.size[i];
    const int tasks = elements < 65536 || loop < 0 ? 1 : tasks_for(double(elements) * work_of_moving_a_float);
    if (tasks == 1) return run(space);
    in_parallel(tasks, [&](int task) {
        const auto [begin, end] = share_of(space.size[loop], loop ? 1 : cache_line_floats, task, tasks);
        Space part = space;
        part.size[loop] = end - begin;
        for (int j = 0; j < operands; ++j) part.data[j] += begin * space.stride[loop][j];
        run(part);
    });
}

void write_zeros(Space space) {
    static const MapKernel copy = kernels->find_map("copy");
    float zero = 0;
    space.data[1] = &zero;
    space.planes[1] = nullptr;
    for (int loop = 0; loop < space.rank; ++loop) {
        space.stride[loop][1] = 0;
        if (space.stride[loop][0] == 0 && !(loop == 2 && space.planes[0])) space.size[loop] = 1;
    }
    each_turn(space, 2, 3, [](const Space& inner) { copy(inner, Write::assign); });
}

// The loops are (k, n, m), and the operands c, a, b and perhaps a start.
void product(const Instruction& instruction, const Space& whole, const Context& context) {
    const int operands = int(instruction.operands.size());
    each_turn(whole, operands, 3, [&](const Space& s) {
        const Matrix a{s.data[1], s.stride[2][1], s.stride[0][1]}, b{s.data[2], s.stride[0][2], s.stride[1][2]};
        Product p{s.size[2], s.size[1], s.size[0], a, b, s.data[0], s.stride[2][0], nullptr, 0};
        if (operands == 4 || instruction.write == Write::add) {
            const int start = operands == 4 ? 3 : 0;
            p.start = s.data[start];
            p.start_stride = s.stride[2][start];
        }
        if (instruction.sources && multiply_if_sparse(p)) return;
        if (context.target) return context.target->add_product(context.lane, p);
        const bool keeps_packed = context.matrix && instruction.arguments[0].scale;
        keeps_packed ? context.matrix->multiply_by(p) : multiply(p);
    });
}

Index checked_id(float id, Index count) {
    if (id >= 0 ? id < float(count) : id >= -float(count)) return id < 0 ? Index(id) + count : Index(id);
    throw std::out_of_range("a computed id, " + std::to_string(Index(std::clamp(id == id ? id : 0, -1e18f, 1e18f))) +
                            ", is out of range for an axis of size " + std::to_string(count));
}

// take: out = table[id].  put: table[id] += in.  The arguments are the stride and size of the indexed axis.
template <bool putting>
void index(const Instruction& instruction, const Space& whole, const Context& context) {
    const Index id_stride = instruction.arguments[0](context.integers),
                ids = instruction.arguments[1](context.integers);
    // A table is too large for the cache, and its rows come in no order.
    auto prefetch_later_row = [&, turn = Index(0)](const Space& s) mutable {
        constexpr int ahead = 4;
        if (turn++ % s.size[1] + ahead >= s.size[1]) return;
        const float id = s.data[2][ahead * s.stride[1][2]];
        if (id >= 0 && id < float(ids)) prefetch(s.data[putting ? 0 : 1] + Index(id) * id_stride, s.size[0]);
    };
    each_turn(whole, 3, 1, [&](const Space& s) {
        const Index* stride = s.stride[0];
        const bool whole_rows = stride[0] == 1 && stride[1] == 1 && stride[2] == 0;
        const Index run = whole_rows ? s.size[0] : 1;
        if (whole_rows) prefetch_later_row(s);
        for (Index i = 0; i < s.size[0]; i += run) {
            const Index id = checked_id(s.data[2][i * stride[2]], ids);
            float* to = s.data[0] + i * stride[0] + (putting ? id * id_stride : 0);
            const float* from = s.data[1] + i * stride[1] + (putting ? 0 : id * id_stride);
            if (putting && context.target) context.target->touch_row(id);
            if (context.matrix && context.matrix->backlog) context.matrix->backlog->catch_up(from, run);
            if (run == 1)
                *to = putting ? *to + *from : *from;
            else if (putting)
                add_into(to, from, run);
            else
                std::copy_n(from, run, to);
        }
    });
}

constexpr Index stretch = 32;

// It has no branches, so that the compiler can use vectors.
bool all_at_most(const float* values, float limit) {
    int count = 0;
    _Pragma("GCC unroll 1") for (Index i = 0; i < stretch; ++i) count += values[i] <= limit;
    return count == stretch;
}

// The positions of the k largest of n values, best first. NaN is largest, and the first of equals wins.
void top(const Instruction& instruction, const Space& whole, const Index* integers) {
    const Index n = instruction.arguments[0](integers), stride = instruction.arguments[1](integers);
    const Index k = instruction.arguments[2](integers);
    Scratch scratch;
    std::int32_t* order = scratch.array<std::int32_t>(k);
    if (!k) return;
    each_turn(whole, 2, 0, [&](const Space& s) {
        const float* values = s.data[1];
        const auto better = [&](Index i, Index j) {
            const float a = values[i * stride], b = values[j * stride];
            if (a < b) return false;
            return a > b || (a != a && b == b) || (i < j && (a == b || a != a));
        };
        // A heap of the best so far, with the worst of them on top. Most values are turned away a stretch at a time.
        std::iota(order, order + k, 0);
        std::make_heap(order, order + k, better);
        float worst = values[order[0] * stride];
        for (Index i = k; i < n; ++i) {
            if (stride == 1 && i % stretch == 0 && i + stretch <= n && all_at_most(values + i, worst)) {
                i += stretch - 1;
                continue;
            }
            if (values[i * stride] <= worst || !better(i, order[0])) continue;
            std::pop_heap(order, order + k, better);
            order[k - 1] = std::int32_t(i);
            std::push_heap(order, order + k, better);
            worst = values[order[0] * stride];
        }
        std::sort_heap(order, order + k, better);
        std::copy_n(order, k, s.data[0]);
    });
}

}  // namespace

void execute(const Instruction& instruction, const Space& space, const Context& context) {
    const auto argument = [&](int i) { return instruction.arguments[i](context.integers); };
    if (context.idle) return write_zeros(space);
    switch (instruction.kind) {
        case Instruction::map: return map(instruction, space);
        case Instruction::product: return product(instruction, space, context);
        case Instruction::take: return index<false>(instruction, space, context);
        case Instruction::put: return index<true>(instruction, space, context);
        case Instruction::top: return top(instruction, space, context.integers);
        case Instruction::number:
            *space.data[0] = argument(1) ? float(std::bit_cast<double>(argument(0))) : float(argument(0));
            return;
        case Instruction::count_up:
            for (Index i = 0; i < space.size[0]; ++i) space.data[0][i] = float(i);
            return;
        case Instruction::dropout_mask:
            return kernels->dropout_mask(space.data[0], space.size[0], mix(argument(0), argument(1)), argument(2));
        case Instruction::callback:
        case Instruction::loop: return;  // the frame runs these itself
    }
}

}  // namespace plait
