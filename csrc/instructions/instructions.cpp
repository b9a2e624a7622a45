#include "instructions/instructions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

#include "instructions/arithmetic.h"
#include "instructions/distinct_rows.h"
#include "instructions/laplacian.h"
#include "instructions/lines.h"
#include "instructions/matrices.h"
#include "instructions/spaces.h"
#include "system/threads.h"

namespace plait {
namespace {

void map(const Instruction& instruction, const Space& space, const Context& context) {
    const int operands = int(instruction.operands.size()), loop = instruction.split;
    const auto run_kernel = [&](const Space& part) {
        each_iteration(part, operands, 3, [&](const Space& inner) { instruction.function(inner, instruction.write); });
    };
    const Index elements = iterations_of(space), terms = instruction.write == Write::add ? terms_of(space) : 1;
    // Along its innermost loop the kernel itself keeps many sums.
    const Index most = is_summed(space, 0) ? longest_chain * std::clamp<Index>(space.size[0], 1, 64) : longest_chain;
    const auto run = [&](const Space& part) {
        const bool is_pooling = !instruction.arguments.empty();  // which writes elsewhere than its space says
        if (terms <= most || is_pooling) return run_kernel(part);
        sum_in_blocks(part, operands, most, run_kernel);
    };
    if (context.target) context.target->expect_terms(context.shard, terms, elements);
    const int tasks = elements < 65536 || loop < 0 ? 1 : tasks_for(double(elements) * work_of_moving_a_float);
    if (tasks == 1) return run(space);
    in_parallel(tasks, [&](int task) {
        const auto [begin, end] = share_of(space.size[loop], loop ? 1 : cache_line_floats, task, tasks);
        run(narrowed(space, operands, loop, begin, end));
    });
}

bool reads_frozen(const Context& context) { return context.matrix && context.matrix->frozen && !context.target; }

// The loops are (k, n, m), and the operands c, a, b and perhaps a start. `start` is the operand that c starts from,
// or -1 for zero.
void multiply_each(const Instruction& instruction, const Space& whole, const Context& context, int start) {
    const bool is_frozen = reads_frozen(context);
    Precision precision = Precision(instruction.arguments[1].scale);
    if (precision == Precision::int8 && (!is_frozen || instruction.sources)) precision = Precision::float32;
    each_iteration(whole, start == 3 ? 4 : 3, 3, [&](const Space& s) {
        const Matrix a{s.data[1], s.stride[2][1], s.stride[0][1]}, b{s.data[2], s.stride[0][2], s.stride[1][2]};
        Product p{s.size[2], s.size[1], s.size[0], a, b, s.data[0], s.stride[2][0], nullptr, 0};
        p.precision = precision;
        if (start >= 0) {
            p.start = s.data[start];
            p.start_stride = s.stride[2][start];
        }
        if (context.target) return context.target->add_product(context.shard, p);
        if (instruction.sources && !is_frozen && is_sparse(p)) return multiply_sparse(p);
        const bool keeps_packed = is_frozen || (context.matrix && instruction.arguments[0].scale);
        if (!keeps_packed) return multiply(p);
        instruction.sources ? context.matrix->multiply_by(p) : multiply_distinct_rows(p, *context.matrix);
    });
}

void product(const Instruction& instruction, const Space& space, const Context& context) {
    int start = instruction.write == Write::add ? 0 : -1;
    if (instruction.operands.size() == 4) start = 3;
    if (!reads_frozen(context)) catch_up(context.matrix);
    // Frozen weights are quick to multiply only in whole rows.
    const Index most_terms =
        reads_frozen(context) ? std::max(longest_product_chain, space.size[0]) : longest_product_chain;
    if (terms_of(space) <= most_terms) return multiply_each(instruction, space, context, start);
    if (start == 3) write_operand(space, 3);
    if (start == -1) write_zeros(space);
    const auto add = [&](const Space& block) { multiply_each(instruction, block, context, 0); };
    if (!context.target) return sum_in_blocks(space, 3, longest_product_chain, add);
    // A shared gradient keeps subtotals of its own.
    for (Index k = 0; k < space.size[0]; k += longest_product_chain)
        add(narrowed(space, 3, 0, k, std::min(k + longest_product_chain, space.size[0])));
}

Index checked_id(float id, Index count) {
    if (id >= 0 ? id < float(count) : id >= -float(count)) return id < 0 ? Index(id) + count : Index(id);
    const Index shown = std::isnan(id) ? 0 : Index(std::clamp(id, -1e18f, 1e18f));
    throw std::out_of_range("a computed id, " + std::to_string(shown) + ", is out of range for an axis of size " +
                            std::to_string(count));
}

// take: out = table[id].  put: table[id] += in.  The arguments are the stride and size of the indexed axis.
template <bool putting>
void index(const Instruction& instruction, const Space& whole, const Context& context) {
    const Index id_stride = instruction.arguments[0](context.integers);
    const Index ids = instruction.arguments[1](context.integers);
    // A table is too large for the cache, and its rows come in no order.
    auto prefetch_later_row = [&, iteration = Index(0)](const Space& s) mutable {
        constexpr int ahead = 4;
        if (iteration++ % s.size[1] + ahead >= s.size[1]) return;
        const float id = s.data[2][ahead * s.stride[1][2]];
        if (id >= 0 && id < float(ids)) prefetch(s.data[putting ? 0 : 1] + Index(id) * id_stride, s.size[0]);
    };
    Frozen* frozen = context.matrix ? context.matrix->frozen.get() : nullptr;
    Subtotals subtotals;
    const bool is_long = putting && terms_of(whole) > longest_chain;
    each_iteration(whole, 3, 1, [&](const Space& s) {
        const Index* stride = s.stride[0];
        const bool whole_rows = stride[0] == 1 && stride[1] == 1 && stride[2] == 0;
        const Index run = whole_rows ? s.size[0] : 1;
        if (whole_rows && !frozen) prefetch_later_row(s);
        if (!whole_rows && frozen) frozen->thaw();
        for (Index i = 0; i < s.size[0]; i += run) {
            const Index id = checked_id(s.data[2][i * stride[2]], ids);
            float* to = s.data[0] + i * stride[0] + (putting ? id * id_stride : 0);
            const float* from = s.data[1] + i * stride[1] + (putting ? 0 : id * id_stride);
            if (putting && context.target)
                context.target->expect_row(context.shard, id, to, run);
            else if (is_long && subtotals.is_due())
                subtotals.set_aside(to, run);
            if (context.matrix && context.matrix->lazy_updates) context.matrix->lazy_updates->catch_up(from, run);
            if (frozen && whole_rows)
                frozen->read(from, run, to);
            else if (run == 1)
                *to = putting ? *to + *from : *from;
            else if (putting)
                add_into(to, from, run);
            else
                std::copy_n(from, run, to);
        }
    });
    if (is_long) subtotals.restore_all();
}

// Copies the first input, where the second must not be zero.
void check(const Instruction& instruction, const Space& whole) {
    each_iteration(whole, 3, 1, [&](const Space& s) {
        for (Index i = 0; i < s.size[0]; ++i) {
            if (s.data[2][i * s.stride[0][2]] == 0) std::rethrow_exception(instruction.error);
            s.data[0][i * s.stride[0][0]] = s.data[1][i * s.stride[0][1]];
        }
    });
}

}  // namespace

void execute(const Instruction& instruction, const Space& space, const Context& context) {
    const auto argument = [&](int i) { return instruction.arguments[i](context.integers); };
    if (context.only_zeros) return write_zeros(space);
    switch (instruction.kind) {
        case Instruction::map: return map(instruction, space, context);
        case Instruction::product: return product(instruction, space, context);
        case Instruction::take: return index<false>(instruction, space, context);
        case Instruction::put: return index<true>(instruction, space, context);
        case Instruction::top: return top(instruction, space, context.integers);
        case Instruction::running_sum: return running_sum(instruction, space, context.integers);
        case Instruction::running_logsumexp: return running_logsumexp(instruction, space, context.integers);
        case Instruction::running_rescaled_sum: return running_rescaled_sum(instruction, space, context.integers);
        case Instruction::log_determinant: return log_determinant(instruction, space, context.integers);
        case Instruction::invert: return invert(instruction, space, context.integers);
        case Instruction::sum_over_trees: return sum_over_trees(instruction, space, context.integers);
        case Instruction::check: return check(instruction, space);
        case Instruction::number:
            *space.data[0] = argument(1) ? float(std::bit_cast<double>(argument(0))) : float(argument(0));
            return;
        case Instruction::count_up:
            for (Index i = 0; i < space.size[0]; ++i) space.data[0][i] = float(i);
            return;
        case Instruction::dropout_mask:
            return kernels->dropout_mask(space.data[0], space.size[0], mix(argument(0), argument(1)), argument(2));
        case Instruction::uniform: return kernels->uniform(space.data[0], space.size[0], mix(argument(0), argument(1)));
        case Instruction::window_product:
        case Instruction::attention:
        case Instruction::attention_slopes:
        case Instruction::callback:
        case Instruction::loop: return;  // the frame runs these itself
    }
}

}  // namespace plait
