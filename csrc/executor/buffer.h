// The arrays of one group lie in one buffer, each kind end to end, so that the next group can usually
// read them as a matrix without a copy.
#pragma once

#include <span>

#include "graph/graph.h"
#include "system/memory.h"

namespace plait {

struct Buffer {
    Count references;  // one for each owner, plus the floats that those nodes use
    Index full;        // what `references` began as
    std::size_t bytes;
    float* data;
    std::span<Node*> owners;  // null where one has died; a buffer of gradients, or one that grows, lists none
    std::atomic<bool> fragmented;
    Index capacity = 0;            // in floats, if it holds one array that may grow
    std::atomic<Index> filled{0};  // of that
};

// Gives the nodes, which have one signature, room for all that they keep.
void allocate_arrays(std::span<Node* const> nodes);
// Gives room to a node that appends. True if it has its first input's memory, and so has those floats already.
bool allocate_growing(Node& node);
void release_arrays(Node& node);

// Room for gradients, with one reference. Only the thread that runs the backward pass retains or releases it.
Buffer* make_buffer(Index floats);
inline void retain(Buffer* buffer) { buffer->references.add_nonatomic(1); }
inline void release(Buffer* buffer) {
    if (buffer->references.add_nonatomic(-1) == 0) pool_free(buffer, buffer->bytes);
}

// The size of the buffers that are mostly unused.
std::size_t fragmented_bytes();

// Moves the nodes that still use them into buffers of their own. No thread may be computing.
void compact_buffers();

}  // namespace plait
