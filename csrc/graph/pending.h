// The nodes that wait to be computed, in the order in which they were written. All of this needs the GIL.
#pragma once

#include <span>

#include "graph/graph.h"

namespace plait {

void add_pending(Node& node);
void remove_pending(Node& node);

// An entry becomes null when its node is removed. The span lasts until the next is added.
std::span<Node* const> pending_nodes();

}  // namespace plait
