#include "instructions/lines.h"

#include <cmath>
#include <numeric>

#include "instructions/spaces.h"
#include "system/memory.h"

namespace plait {
namespace {

// A `Total` takes a line's elements in order, from its one or two inputs, and gives the total so far.
// Neighbouring lines are run together, since they share cache lines and do not wait for each other.
template <class Total>
void run_along(const Instruction& instruction, const Space& whole, const Index* integers) {
    constexpr Index lines_at_once = 16;
    const int last = int(instruction.operands.size()) - 1;
    const auto argument = [&](int i) { return instruction.arguments[i](integers); };
    const Index length = argument(0), out_stride = argument(1), a_stride = argument(2), b_stride = argument(1 + last);
    each_iteration(whole, last + 1, 1, [&](const Space& s) {
        const Index* stride = s.stride[0];
        for (Index first = 0; first < s.size[0]; first += lines_at_once) {
            const Index end = std::min(first + lines_at_once, s.size[0]);
            Total totals[lines_at_once];
            for (Index i = 0; i < length; ++i)
                for (Index line = first; line < end; ++line) {
                    const double a = s.data[1][line * stride[1] + i * a_stride];
                    const double b = s.data[last][line * stride[last] + i * b_stride];
                    s.data[0][line * stride[0] + i * out_stride] = float(totals[line - first](a, b));
                }
        }
    });
}

// exp(a - b), but one where they are the same infinity.
double ratio(double a, double b) { return a == b ? 1 : std::exp(a - b); }

struct Sum {
    double total = 0;

    double operator()(double x, double) { return total += x; }
};

struct LogSumExp {
    double total = -INFINITY;

    double operator()(double x, double) {
        if (x > total) std::swap(x, total);
        return total += std::log1p(ratio(x, total));
    }
};

struct RescaledSum {
    double total = 0, last_y = INFINITY;

    double operator()(double g, double y) {
        total = g + total * ratio(y, last_y);
        last_y = y;
        return total;
    }
};

constexpr Index stretch = 32;

// It has no branches, so that the compiler can use vectors.
bool all_at_most(const float* values, float limit) {
    int count = 0;
    _Pragma("GCC unroll 1") for (Index i = 0; i < stretch; ++i) count += values[i] <= limit;
    return count == stretch;
}

}  // namespace

void running_sum(const Instruction& instruction, const Space& space, const Index* integers) {
    run_along<Sum>(instruction, space, integers);
}

void running_logsumexp(const Instruction& instruction, const Space& space, const Index* integers) {
    run_along<LogSumExp>(instruction, space, integers);
}

void running_rescaled_sum(const Instruction& instruction, const Space& space, const Index* integers) {
    run_along<RescaledSum>(instruction, space, integers);
}

void top(const Instruction& instruction, const Space& whole, const Index* integers) {
    const Index n = instruction.arguments[0](integers), stride = instruction.arguments[1](integers);
    const Index k = instruction.arguments[2](integers);
    Scratch scratch;
    std::int32_t* order = scratch.array<std::int32_t>(k);
    if (!k) return;
    each_iteration(whole, 2, 0, [&](const Space& s) {
        const float* values = s.data[1];
        const auto better = [&](Index i, Index j) {
            const float a = values[i * stride], b = values[j * stride];
            if (a < b) return false;
            return a > b || (a != a && b == b) || (i < j && (a == b || a != a));
        };
        std::iota(order, order + k, 0);
        if (k == n) {
            std::sort(order, order + k, better);
            std::copy_n(order, k, s.data[0]);
            return;
        }
        // A heap of the best so far, with the worst of them on top. Most values are turned away a stretch at a time.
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

}  // namespace plait
