// A matrix, laid out as the product kernel reads it.
#pragma once

#include <atomic>

#include "kernels/precision.h"
#include "system/memory.h"

namespace plait {

// Floats that a packed [k, n] matrix takes.
inline Index packed_size(Index k, Index n, Precision precision) {
    return product_kernels(precision).column_floats(k) * round_up(n, kernels->lanes);
}

class Packed {
  public:
    // Of the right side of this product.
    explicit Packed(const Product& p)
        : b_(p.b), k_(p.k), n_(p.n), precision_(p.precision), panels_(packed_size(k_, n_, precision_)) {}

    bool is_of(const Product& p) const { return p.b == b_ && p.k == k_ && p.n == n_ && p.precision == precision_; }

    // The first call packs. Threads that need the matrix at the same moment share that work.
    const float* panels();

  private:
    void pack_remaining();

    const Matrix b_;
    const Index k_, n_;
    const Precision precision_;
    Block panels_;
    std::atomic<Index> columns_begun_{0}, columns_done_{0};
};

}  // namespace plait
