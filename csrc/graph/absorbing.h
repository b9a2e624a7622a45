// Some programs can do the work of an element-wise function on their input for less than it costs alone: max pooling
// can apply `relu` to the winners only. Such a node absorbs the one before it, if nothing else refers to that.
#pragma once

#include "graph/graph.h"

namespace plait {

// Whether a pending node may be able to.
inline bool any_may_absorb = false;

// Call it with the GIL held, before the pending nodes are claimed.
void absorb_functions();

}  // namespace plait
