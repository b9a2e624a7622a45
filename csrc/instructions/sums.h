// Keeps long sums accurate. A float that takes a million terms one by one ends a hundredth off, and stops growing
// after sixteen million. So a sum within one call is made a sum of sums, and one that many calls add to is now and
// then set aside in double precision.
#pragma once

#include <functional>
#include <map>

#include "system/memory.h"

namespace plait {

// The most terms that are added one by one. A product takes more: each block costs it a pass over its result.
constexpr Index longest_chain = 1024, longest_product_chain = 4096;

// Writes zeros to the output, or copies an operand that has a stride of zero wherever the output has.
void write_zeros(const Space& space);
void write_operand(const Space& space, int operand);

// `add(space)` adds into the output; it is given no more than `most` terms for an element at a time. The blocks depend
// only on the loops that are summed, so an element has the same bits whatever else is computed with it.
void sum_in_blocks(const Space& space, int operands, Index most, const std::function<void(const Space&)>& add);

// What has been moved out of sums that are still growing.
class Subtotals {
  public:
    // Leaves zeros in its place.
    void set_aside(float* sum, Index count);
    bool holds(float* sum, Index count) const { return stretches_.contains({sum, count}); }
    // Adds back what was set aside.
    void restore(float* sum, Index count);
    void restore_all();
    void clear() { stretches_.clear(); }

    // True once in about `longest_chain` calls, at random intervals. So of the many sums that grow side by side, such
    // as the rows of a table, each is set aside in proportion to its terms, though they are not counted.
    bool is_due() {
        if (--countdown_ != 0) return false;
        restart_countdown();
        return true;
    }

  private:
    void restart_countdown();

    std::map<std::pair<float*, Index>, Block> stretches_;  // of doubles
    Index countdown_ = longest_chain;
    std::uint64_t draw_ = 0;
};

}  // namespace plait
