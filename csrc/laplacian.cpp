// The sum is the determinant of the graph's Laplacian. Ordinary elimination finds each pivot by subtraction, which
// loses every digit once a cycle is much heavier than the edges that leave it. As in Grassmann, Taksar and Heyman
// (1985), a pivot here is the sum of the edges that its node still has, so the determinant needs no subtraction.
#include "laplacian.h"

#include <algorithm>
#include <complex>
#include <limits>
#include <numeric>
#include <vector>

namespace plait {
namespace {

// Row i has the edges from node i, and column j those to node j. Node 0 is the root, and its row is not used.
template <class Number>
struct Square {
    explicit Square(Index size) : size(size), values(size * size) {}
    Number* operator[](Index row) { return values.data() + row * size; }

    Index size;
    std::vector<Number> values;
};

// Each row is scaled to a largest weight of one, which scales all trees alike. Returns the log of that factor.
template <class Number>
double exponentiate(std::span<const Number> scores, Square<Number>& weights) {
    double shifts = 0;
    for (Index i = 1; i < weights.size; ++i) {
        const Number* row = &scores[(i - 1) * weights.size];
        double shift = std::numeric_limits<float>::lowest();
        for (Index j = 0; j < weights.size; ++j) shift = j == i ? shift : std::max(shift, std::real(row[j]));
        for (Index j = 0; j < weights.size; ++j) weights[i][j] = j == i ? 0 : std::exp(row[j] - shift);
        shifts += shift;
    }
    return shifts;
}

}  // namespace

// A single root is the limit in which edges to the root are infinitely light. They are then no part of any pivot, until
// a node has no other edge. That node is the `anchor`: the tree hangs from it, and it stands for the root from then on.
template <class Number>
Number sum_over_trees(std::span<const Number> scores, Index nodes, bool single_root, std::span<Number> marginals) {
    Square<Number> weights(nodes + 1);
    Number log_sum = exponentiate(scores, weights);

    // Eliminate the nodes from the last on: an edge to node k goes on along k's own edges, in their proportions.
    Square<Number> reduced = weights;
    std::vector<Number> reciprocals(nodes + 1);  // of the pivots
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
            std::fill(marginals.begin(), marginals.end(), 0);
            return -std::numeric_limits<double>::infinity();
        }
        log_sum += std::log(pivot);
        const Number reciprocal = reciprocals[k] = 1.0 / pivot;
        for (Index j = 0; j < k; ++j) onward[j] *= reciprocal;
        for (Index i = 1; i < k; ++i) {
            Number *row = reduced[i], into = row[k];
            for (Index j = 0; j < k; ++j) row[j] += into * onward[j];
        }
    }

    // The same steps in reverse give the derivative by each weight.
    Square<Number> slopes(nodes + 1);
    for (Index k = 1; k <= nodes; ++k) {
        const Number* onward = reduced[k];
        Number *own = slopes[k], passed_on = 0;
        for (Index i = 1; i < k; ++i) {
            Number *row = slopes[i], into = reduced[i][k];
            for (Index j = 0; j < k; ++j) own[j] += into * row[j];
            row[k] = std::transform_reduce(row, row + k, onward, Number(0));
            passed_on += into * row[k];
            if (k == anchor) row[0] = 0;
        }
        for (Index j = k <= anchor ? 0 : 1; j < k; ++j) own[j] += 1.0 - passed_on;
        for (Index j = 0; j < k; ++j) own[j] *= reciprocals[k];
    }
    for (Index at = 0; at < Index(marginals.size()); ++at) {
        const Number marginal = weights[1][at] * slopes[1][at];
        marginals[at] = std::real(marginal) < 0 ? 0 : marginal;  // by rounding
    }
    return log_sum;
}

using Complex = std::complex<double>;
template double sum_over_trees(std::span<const double>, Index, bool, std::span<double>);
template Complex sum_over_trees(std::span<const Complex>, Index, bool, std::span<Complex>);

}  // namespace plait
