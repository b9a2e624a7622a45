// Kirchhoff's sum, over the spanning trees of a graph, of the product of their edges' weights.
#pragma once

#include "graph/program.h"

namespace plait {

// The input is a dense [nodes, 1 + nodes]: the log weights of each node's edges, to the root and then to every node.
// The arguments are the number of nodes, and whether just one may hang from the root. It writes each edge's share of
// the sum, its marginal, and after them the log of the sum; with no tree, zeros and minus infinity.
// With a second input, it writes only the marginals' derivative in that direction.
void sum_over_trees(const Instruction& instruction, const Space& space, const Index* integers);

}  // namespace plait
