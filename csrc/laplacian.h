// Kirchhoff's sum over the spanning trees of a weighted graph, and its derivatives.
#pragma once

#include <span>

#include "kernels/kernels.h"

namespace plait {

// `scores` is [nodes, 1 + nodes]: the log weights of each node's edges, to the root and then to every node.
// Returns the log of the sum over all trees of the product of their weights, and writes its gradient to `marginals`.
// With no tree they are minus infinity and zeros. `Number` is double, or complex for the second derivatives.
template <class Number>
Number sum_over_trees(std::span<const Number> scores, Index nodes, bool single_root, std::span<Number> marginals);

}  // namespace plait
