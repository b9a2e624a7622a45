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

constexpr Index rows_repacked_together = 64;  // whole panels, for every kernel

class Packed {
  public:
    // Of the right side of this product.
    explicit Packed(const Product& p)
        : b_(p.b), k_(p.k), n_(p.n), precision_(p.precision), panels_(packed_size(k_, n_, precision_)) {}

    bool is_of(const Product& p) const { return p.b == b_ && p.k == k_ && p.n == n_ && p.precision == precision_; }

    // The first call packs. Threads that need the matrix at the same moment share that work.
    const float* panels();

    // Whether `repack_rows` can follow a matrix whose rows are of that size and start at `matrix`.
    bool can_follow(const float* matrix, Index row_size) const;
    // Some of its rows have changed. `begin` is a multiple of `rows_repacked_together`, as is `end` unless it is the
    // last.
    void repack_rows(Index begin, Index end);

    bool is_used = true;  // since it was last repacked

  private:
    bool is_transposed() const { return b_.column_stride != 1; }
    void pack_remaining();

    const Matrix b_;
    const Index k_, n_;
    const Precision precision_;
    Block panels_;
    std::atomic<Index> columns_begun_{0}, columns_done_{0};
};

}  // namespace plait
