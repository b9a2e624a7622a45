// What a tensor has when groups share it, or when it is a leaf that requires a gradient: packed copies, and a
// gradient that gathers from many groups and threads.
#pragma once

#include <cstdlib>
#include <list>
#include <vector>

#include "graph/graph.h"
#include "instructions/sums.h"
#include "system/threads.h"
#include "weights/arrangements.h"
#include "weights/frozen.h"
#include "weights/lazy_updates.h"
#include "weights/packing.h"
#include "weights/waiting_products.h"

namespace plait {

class Weights {
  public:
    explicit Weights(Value& value) : value_(value) {}

    // A product whose `b` lies inside this tensor. That is packed at most once for each change.
    void multiply_by(const Product& product);

    Arrangements arrangements;

    void forget_packings() {
        packed_.clear();
        arrangements.clear();
    }

    // Call after writing to a parameter.
    void changed();
    // Call instead before an update of every row. It must repack the copies that this gives: those that are in use.
    std::list<Packed>& begin_update();
    bool changed_since(const Node& node) const { return changed_at_ > node.serial; }

    // During a backward pass, each shard adds into a gradient of its own. Shard 0 has the real one.
    void open_shards(int count);
    float* shard_gradient(int shard);  // of a shard other than 0
    // Call one of these before adding to a shard's gradient, so that long sums can be set aside: up to `terms` terms
    // for an element and `work` in all, or one term for `count` floats of a row.
    void expect_terms(int shard, Index terms, Index work);
    void expect_row(int shard, Index row, float* sum, Index count);
    // Adds a product into a shard's gradient, now or later. It needs no such call.
    void add_product(int shard, const Product& product);
    // Call before adding to the real gradient in any other way.
    void wait_for_worker() {
        if (!shards_.empty()) shards_[0].waiting.wait_for_worker();
    }
    // Completes the real gradient.
    void close_shards();
    void abandon_shards() { shards_.clear(); }

    // A leaf's gradient lasts until it is cleared. It is stored whole, and is zero outside the touched rows.
    void touch_whole();
    void touch_no_rows();
    void touch_row(Index row);
    bool has_gradient() const { return touched_ != Touched::nothing; }
    bool is_row_sparse() const { return touched_ == Touched::rows; }
    const std::vector<std::int32_t>& touched_rows() const { return rows_; }
    Index row_size() const { return value_.type.shape[0] ? value_.size / value_.type.shape[0] : 0; }
    void clear_gradient();
    // The same, for a caller that has zeroed it already.
    void forget_gradient();
    void swap_gradient(Weights& other);

    // The steps that a table's rows have yet to take, if there are any. Catch up before reading the weights.
    std::unique_ptr<LazyUpdates> lazy_updates;
    std::unique_ptr<Frozen> frozen;

  private:
    struct Shard {
        Block gradient;
        WaitingProducts waiting;
        Subtotals subtotals;
        Index terms = 0, work = 0;  // since it was last set aside
        Index all_terms = 0;
    };
    struct Free {
        void operator()(void* memory) const { std::free(memory); }
    };

    Packed* packed(const Product& product);
    void count_terms(int shard, Index terms, Index work);

    Value& value_;
    std::uint64_t changed_at_ = 0;
    SpinLock packing_;
    std::list<Packed> packed_;
    std::vector<Shard> shards_;
    Index earlier_terms_ = 0;  // in a leaf's gradient, from the backward passes since it was cleared
    std::unique_ptr<void, Free> leaf_gradient_;
    enum class Touched { nothing, rows, whole } touched_ = Touched::nothing;
    std::vector<std::int32_t> rows_;
    std::vector<bool> is_touched_;
};

// Call before reading a value's floats where they lie.
inline void catch_up(const Weights* weights) {
    if (weights && weights->lazy_updates) weights->lazy_updates->catch_up_all();
    if (weights && weights->frozen) weights->frozen->thaw();
}

}  // namespace plait
