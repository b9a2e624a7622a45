// Small blocks, which are mostly nodes. They are handed out in order of address, so the nodes of a
// batch lie as they were written, and each pass over them reads memory front to back. A free list
// would shuffle them a little more with every batch.
#pragma once

#include <cstddef>

namespace plait {

constexpr std::size_t largest_slab_block = 1024;

// `bytes` is a whole number of cache lines. The caller holds the GIL, or is computing.
void* slab_allocate(std::size_t bytes);
void slab_free(void* block);

std::size_t slab_bytes_in_use();

}  // namespace plait
