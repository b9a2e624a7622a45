// A matrix, laid out as the product kernel reads it.
#pragma once

#include <atomic>

#include "system/memory.h"

namespace plait {

// Floats that a packed [k, n] matrix takes.
inline Index packed_size(Index k, Index n) { return k * round_up(n, kernels->lanes); }

class Packed {
  public:
    Packed(Matrix b, Index k, Index n) : b_(b), k_(k), n_(n), panels_(packed_size(k, n)) {}

    bool is_of(Matrix b, Index k, Index n) const { return b == b_ && k == k_ && n == n_; }

    // The first call packs. Threads that need the matrix at the same moment share that work.
    const float* panels();

  private:
    void pack_remaining();

    const Matrix b_;
    const Index k_, n_;
    Block panels_;
    std::atomic<Index> columns_begun_{0}, columns_done_{0};
};

}  // namespace plait
