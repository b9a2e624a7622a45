// Products that add into a weight's gradient. One of a few rows would not repay its pass over the gradient, so the
// rows of many wait, and make one product. Nothing reads that until the backward pass ends, so a worker may do it.
#pragma once

#include <memory>
#include <vector>

#include "system/memory.h"
#include "system/threads.h"

namespace plait {

class WaitingProducts {
  public:
    // False, and nothing is done, if the product is better made at once.
    bool add(const Product& product);
    // Call before anything else adds to the gradient.
    void wait_for_worker() {
        if (job_) job_->finish();
    }
    // Makes the products of the rows that are left.
    void finish();

  private:
    struct Rows {
        Block a, b;
    };
    struct Waiting {
        Product product;  // `k` rows have come
        bool for_worker;
        Index room;
        Rows filling, given;  // to the worker
    };

    Waiting* find_or_add(const Product& product);
    void multiply_full(Waiting& waiting);

    std::vector<Waiting> waiting_;
    std::unique_ptr<Job> job_;  // one at a time, so the sum has one order; it comes last, as it reads the blocks
};

}  // namespace plait
