// The sum is the determinant of the graph's Laplacian. Ordinary elimination finds each pivot by subtraction, which
// loses every digit once a cycle is much heavier than the edges that leave it. As in Grassmann, Taksar and Heyman
// (1985), a pivot here is the sum of the edges that its node still has, so the determinant needs no subtraction.
#include "instructions/laplacian.h"

#include <algorithm>
#include <complex>
#include <limits>
#include <numeric>
#include <optional>
#include <span>

#include "instructions/spaces.h"
#include "instructions/wide.h"
#include "system/memory.h"
#include "system/threads.h"

namespace plait {
namespace {

// Row i has the edges from node i, and column j those to node j. Node 0 is the root, which has no row.
template <class Number>
struct Edges {
    Number* operator[](Index row) const { return values + (row - 1) * (nodes + 1); }

    Number* values;
    Index nodes;
};

// What underflows is at most 1e-308 of its row, which cannot matter so long as the pivots' product is above this.
constexpr double least_log_product = -500;

// Each row is shifted to a largest score of zero, which shifts all trees alike. Returns the sum of the shifts.
template <class Number>
double shift_rows(Edges<Number> scores) {
    double shifts = 0;
    for (Index i = 1; i <= scores.nodes; ++i) {
        const std::span row(scores[i], scores.nodes + 1);
        row[i] = -INFINITY;
        double shift = std::numeric_limits<float>::lowest();
        for (const Number& score : row) shift = std::max(shift, std::real(score));
        for (Number& score : row) score -= shift;
        shifts += shift;
    }
    return shifts;
}

template <class Number>
void add_multiple(Number* __restrict to, Number factor, const Number* __restrict from, Index count) {
    for (Index j = 0; j < count; ++j) to[j] += factor * from[j];
}

// Returns the log of the sum; or nothing, with the scores as they were, if that needs `Wide` weights and these are not.
//
// A single root is the limit in which edges to the root are infinitely light. They are then no part of any pivot, until
// a node has no other edge. That node is the `anchor`: the tree hangs from it, and it stands for the root from then on.
template <class Weight, class Number>
std::optional<Number> eliminate(Number* scores, Index nodes, bool single_root) {
    constexpr bool is_wide = !std::is_same_v<Weight, Number>;
    const Index count = nodes * (nodes + 1);
    const Weight zero(0), one(1);
    Scratch scratch;
    Weight* weights = scratch.array<Weight>(count);
    const Edges<Weight> reduced{scratch.array<Weight>(count), nodes}, slopes{scratch.array<Weight>(count), nodes};
    Weight* reciprocals = scratch.array<Weight>(nodes + 1);  // of the pivots
    for (Index at = 0; at < count; ++at) {
        if constexpr (is_wide)
            weights[at] = Weight::exp(scores[at]);
        else
            weights[at] = std::exp(scores[at]);
    }
    std::copy_n(weights, count, reduced.values);
    Number log_sum = 0;
    double log_of_small = 0;  // of the product of the pivots that are below one

    // Eliminate the nodes from the last on: an edge to node k goes on along k's own edges, in their proportions.
    Index anchor = single_root ? 0 : nodes + 1;
    for (Index k = nodes; k > 0; --k) {
        Weight* onward = reduced[k];
        Weight pivot = zero;
        for (Index j = 1; j < k; ++j) pivot += onward[j];
        if (!anchor && pivot == zero) {
            anchor = k;
            for (Index i = 1; i < k; ++i) reduced[i][0] = zero;
        }
        if (anchor) pivot += onward[0];
        using std::log;
        const Number log_pivot = log(pivot);
        log_of_small += std::min(std::real(log_pivot), 0.0);
        if (!is_wide && log_of_small < least_log_product) return std::nullopt;
        if (pivot == zero) {
            std::fill_n(scores, count, 0);
            return -INFINITY;
        }
        log_sum += log_pivot;
        const Weight reciprocal = reciprocals[k] = one / pivot;
        for (Index j = 0; j < k; ++j) onward[j] *= reciprocal;
        for (Index i = 1; i < k; ++i) add_multiple(reduced[i], reduced[i][k], onward, k);
        if (k >= 64) poll();
    }

    // The same operations in reverse give the derivative by each weight.
    std::fill_n(slopes.values, count, zero);
    for (Index k = 1; k <= nodes; ++k) {
        const Weight* onward = reduced[k];
        Weight *own = slopes[k], passed_on = zero;
        for (Index i = 1; i < k; ++i) {
            Weight *row = slopes[i], into = reduced[i][k];
            add_multiple(own, into, row, k);
            row[k] = std::transform_reduce(row, row + k, onward, zero);
            passed_on += into * row[k];
            if (k == anchor) row[0] = zero;
        }
        for (Index j = k <= anchor ? 0 : 1; j < k; ++j) own[j] += one - passed_on;
        for (Index j = 0; j < k; ++j) own[j] *= reciprocals[k];
        if (k >= 64) poll();
    }
    for (Index at = 0; at < count; ++at) {
        const Number marginal = Number(weights[at] * slopes.values[at]);
        scores[at] = std::real(marginal) < 0 ? 0 : marginal;  // by rounding
    }
    return log_sum;
}

// Returns the log of the sum.
template <class Number>
Number replace_by_marginals(Number* scores, Index nodes, bool single_root) {
    const double shifts = shift_rows<Number>({scores, nodes});
    const std::optional<Number> log_sum = eliminate<Number>(scores, nodes, single_root);
    return shifts + (log_sum ? *log_sum : *eliminate<Wide<Number>>(scores, nodes, single_root));
}

}  // namespace

void sum_over_trees(const Instruction& instruction, const Space& whole, const Index* integers) {
    const Index nodes = instruction.arguments[0](integers), count = nodes * (nodes + 1);
    const bool single_root = instruction.arguments[1](integers);
    const int operands = int(instruction.operands.size());
    each_iteration(whole, operands, 0, [&](const Space& s) {
        float *out = s.data[0], *scores = s.data[1], *direction = s.data[2];
        Scratch scratch;
        if (operands == 2) {
            double* values = scratch.array<double>(count);
            std::copy_n(scores, count, values);
            out[count] = float(replace_by_marginals(values, nodes, single_root));
            std::copy_n(values, count, out);
            return;
        }
        constexpr double delta = 1e-30;  // it is imaginary, and so small that its square is lost in rounding
        auto* values = scratch.array<std::complex<double>>(count);
        for (Index at = 0; at < count; ++at) values[at] = {scores[at], delta * direction[at]};
        replace_by_marginals(values, nodes, single_root);
        for (Index at = 0; at < count; ++at) out[at] = float(values[at].imag() / delta);
    });
}

}  // namespace plait
