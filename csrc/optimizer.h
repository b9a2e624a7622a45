// Applying gradients to weights.
#pragma once

#include "graph.h"

namespace plait {

// Updates a leaf that has a gradient, in the touched rows alone if that is row-sparse, and clears the gradient.
// The moments are as large as the leaf, or null if the rule has none.
void apply_gradient(Value& leaf, const Update& update, float* first_moment, float* second_moment);

double squared_gradient_norm(const Value& leaf);

}  // namespace plait
