// Applying gradients to weights.
#pragma once

#include "graph/graph.h"
#include "weights/lazy_updates.h"

namespace plait {

// Updates a leaf that has a gradient, and clears the gradient.
// If that is row-sparse, the other rows take the step with a gradient of zero, or with `skip_other_rows` not at all.
void apply_gradient(Value& leaf, const Update& update, const Moments& moments, bool skip_other_rows);

// Lets a table's rows, and their moments, take the steps that they have missed.
void flush_updates(Value& leaf);

double squared_gradient_norm(const Value& leaf);

}  // namespace plait
