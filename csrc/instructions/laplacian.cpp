// The sum is the determinant of the graph's Laplacian. Ordinary elimination finds each pivot by subtraction, which
// loses every digit once a cycle is much heavier than the edges that leave it. As in Grassmann, Taksar and Heyman
// (1985), a pivot here is the sum of the edges that its node still has, so the determinant needs no subtraction.
#include "instructions/laplacian.h"

#include <algorithm>
#include <complex>
#include <limits>
#include <numeric>
#include <span>

#include "instructions/spaces.h"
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

// Each row is scaled to a largest weight of one, which scales all trees alike. Returns the log of that factor.
template <class Number>
double exponentiate(Edges<Number> edges) {
    double shifts = 0;
    for (Index i = 1; i <= edges.nodes; ++i) {
        const std::span row(edges[i], edges.nodes + 1);
        row[i] = -INFINITY;
        double shift = std::numeric_limits<float>::lowest();
        for (const Number& score : row) shift = std::max(shift, std::real(score));
        for (Number& score : row) score = std::exp(score - shift);
        shifts += shift;
    }
    return shifts;
}

template <class Number>
void add_multiple(Number* __restrict to, Number factor, const Number* __restrict from, Index count) {
    for (Index j = 0; j < count; ++j) to[j] += factor * from[j];
}

// Returns the log of the sum.
//
// A single root is the limit in which edges to the root are infinitely light. They are then no part of any pivot, until
// a node has no other edge. That node is the `anchor`: the tree hangs from it, and it stands for the root from then on.
template <class Number>
Number replace_by_marginals(Number* scores, Index nodes, bool single_root) {
    const Index count = nodes * (nodes + 1);
    Number log_sum = exponentiate<Number>({scores, nodes});
    Scratch scratch;
    const Edges<Number> reduced{scratch.array<Number>(count), nodes}, slopes{scratch.array<Number>(count), nodes};
    Number* reciprocals = scratch.array<Number>(nodes + 1);  // of the pivots
    std::copy_n(scores, count, reduced.values);

    // Eliminate the nodes from the last on: an edge to node k goes on along k's own edges, in their proportions.
    Index anchor = single_root ? 0 : nodes + 1;
    for (Index k = nodes; k > 0; --k) {
        Number* onward = reduced[k];
        Number pivot = 0;
        for (Index j = 1; j < k; ++j) pivot += onward[j];
        if (!anchor && std::real(pivot) == 0) {
            anchor = k;
            for (Index i = 1; i < k; ++i) reduced[i][0] = 0;
        }
        if (anchor) pivot += onward[0];
        if (std::real(pivot) == 0) {
            std::fill_n(scores, count, 0);
            return -INFINITY;
        }
        log_sum += std::log(pivot);
        const Number reciprocal = reciprocals[k] = 1.0 / pivot;
        for (Index j = 0; j < k; ++j) onward[j] *= reciprocal;
        for (Index i = 1; i < k; ++i) add_multiple(reduced[i], reduced[i][k], onward, k);
        if (k >= 64) poll();
    }

    // The same steps in reverse give the derivative by each weight.
    std::fill_n(slopes.values, count, 0);
    for (Index k = 1; k <= nodes; ++k) {
        const Number* onward = reduced[k];
        Number *own = slopes[k], passed_on = 0;
        for (Index i = 1; i < k; ++i) {
            Number *row = slopes[i], into = reduced[i][k];
            add_multiple(own, into, row, k);
            row[k] = std::transform_reduce(row, row + k, onward, Number(0));
            passed_on += into * row[k];
            if (k == anchor) row[0] = 0;
        }
        for (Index j = k <= anchor ? 0 : 1; j < k; ++j) own[j] += 1.0 - passed_on;
        for (Index j = 0; j < k; ++j) own[j] *= reciprocals[k];
        if (k >= 64) poll();
    }
    for (Index at = 0; at < count; ++at) {
        const Number marginal = scores[at] * slopes.values[at];
        scores[at] = std::real(marginal) < 0 ? 0 : marginal;  // by rounding
    }
    return log_sum;
}

}  // namespace

void sum_over_trees(const Instruction& instruction, const Space& whole, const Index* integers) {
    const Index nodes = instruction.arguments[0](integers), count = nodes * (nodes + 1);
    const bool single_root = instruction.arguments[1](integers);
    const int operands = int(instruction.operands.size());
    each_turn(whole, operands, 0, [&](const Space& s) {
        float *out = s.data[0], *scores = s.data[1], *direction = s.data[2];
        Scratch scratch;
        if (operands == 2) {
            double* values = scratch.array<double>(count);
            std::copy_n(scores, count, values);
            out[count] = float(replace_by_marginals(values, nodes, single_root));
            std::copy_n(values, count, out);
            return;
        }
        constexpr double step = 1e-30;  // an imaginary one, so small that its square is lost in rounding
        auto* values = scratch.array<std::complex<double>>(count);
        for (Index at = 0; at < count; ++at) values[at] = {scores[at], step * direction[at]};
        replace_by_marginals(values, nodes, single_root);
        for (Index at = 0; at < count; ++at) out[at] = float(values[at].imag() / step);
    });
}

}  // namespace plait
