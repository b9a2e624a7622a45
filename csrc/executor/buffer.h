// The arrays of one step lie in one buffer, each kind end to end, so that the next step can usually
// read them as a matrix without a copy.
#pragma once

#include <span>

#include "graph/graph.h"
#include "system/memory.h"

namespace plait {

struct Buffer {
    Count claims;  // one for each owner, plus the floats that those nodes use
    Index full;    // what `claims` began as
    std::size_t bytes;
    float* data;
    std::span<Node*> owners;  // null where one has died; a buffer of gradients lists none
    std::atomic<bool> thinned;
};

// Gives the nodes, which have one signature, room for all that they keep.
void house(std::span<Node* const> nodes);
void vacate(Node& node);

// Room for gradients, with one claim on it. Only the thread that runs the backward pass claims it.
Buffer* make_buffer(Index floats);
inline void claim(Buffer* buffer) { buffer->claims.add_unrivalled(1); }
inline void unclaim(Buffer* buffer) {
    if (buffer->claims.add_unrivalled(-1) == 0) give_back(buffer, buffer->bytes);
}

// The size of the buffers that are mostly dead.
std::size_t thinned_bytes();

// Moves their survivors into buffers of their own. No thread may be computing.
void rehouse_survivors();

}  // namespace plait
