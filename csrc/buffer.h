// The arrays of one step lie in one buffer, each kind end to end, so that the next step can usually
// read them as a matrix without a copy.
#pragma once

#include <span>

#include "graph.h"

namespace plait {

struct Buffer {
    std::atomic<Index> claims;  // one for each owner, plus the floats that those nodes use
    Index full;                 // what `claims` began as
    std::size_t bytes;
    float* data;
    std::span<Node*> owners;  // null where one has died; a buffer of gradients lists none
    std::atomic<bool> thinned;
};

// Gives the nodes, which have one signature, room for all that they keep.
void house(std::span<Node* const> nodes);
void vacate(Node& node);

// Room for gradients, with one claim on it.
Buffer* make_buffer(Index floats);
inline void claim(Buffer* buffer) { buffer->claims.fetch_add(1, std::memory_order_relaxed); }
void unclaim(Buffer* buffer, Index claims = 1);

// The size of the buffers that are mostly dead.
std::size_t thinned_bytes();

// Moves their survivors into buffers of their own. No thread may be computing.
void rehouse_survivors();

}  // namespace plait
