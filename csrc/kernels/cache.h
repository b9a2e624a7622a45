// What the kernels know of the caches: how large they are, and what should be in them next.
#pragma once

#include "space.h"

namespace plait {

// How much of a large product is done at a time.
struct ProductBlocks {
    Index depth;   // of k: a tile's rows of `a` stay in the first cache
    Index floats;  // of `b`: they stay in the second
};
extern const ProductBlocks product_blocks;
constexpr Index deepest_slice = 768;

// That of each of the fewest equal slices of k, but for the last. It is even, since some formats hold pairs.
Index slice_depth(Index k);
// Likewise for blocks of columns, which are whole panels.
Index block_width(Index n, Index depth, Index panel);

// A matrix product keeps the multipliers busy and the memory idle, and most other work does the opposite. So each
// thread has a queue of what it will soon need, and its products fetch that into the second cache as they go.
struct Prefetches {
    static constexpr Index piece_floats = 64;

    const float* const* next;  // the start of each piece
    const float* const* end;
};
Prefetches& queued_prefetches();

// The memory need not outlive the queue, since a prefetch cannot fault. What does not fit in the queue is ignored.
void queue_prefetch(const float* from, Index count);
void clear_prefetches();

}  // namespace plait
