// How gradients get from the group that computes them to the values that they belong to.
#pragma once

#include "executor/buffer.h"
#include "executor/schedule.h"
#include "system/memory.h"

namespace plait {

struct BufferReleaser {
    void operator()(Buffer* buffer) const { release(buffer); }
};
using BufferRef = std::unique_ptr<Buffer, BufferReleaser>;

// The outputs that the gradient flows through: those that it has reached, and those that they were made from.
Outputs live_outputs(const Node& node);
// The inputs that it flows on to, if they require it.
Needs live_inputs(const Node& node, Outputs live);

// Adds `gradient`, which lies in `buffer`, to a value's. The first to arrive is not copied but pointed at.
void deliver(Value& value, float* gradient, Buffer* buffer);

inline void prefetch_gradient(const Value& value) {
    if (value.gradient) prefetch(value.gradient, value.size, 256);
}

// Once nothing more will be added to a value's gradient, gathers the parts of it that were kept apart.
void complete_gradient(Value& value);

void drop_gradients(Node& node);
// Of a backward pass that has been interrupted.
void drop_subtotals();

// Where the members of one group write the gradients of their inputs.
class InputGradients {
  public:
    // The members have the same live outputs.
    InputGradients(Members members, Outputs live);

    // All of them, unless so many read the same large inputs that a gradient for each would not fit in memory.
    // Those inputs then get their memory now, for the members to add into a few at a time.
    std::size_t members_at_once();
    void allocate();

    Needs needs() const { return needs_; }
    // Whether no two members add into the same memory, so that threads may share them out.
    bool independent() const { return independent_; }

    void open_shards(int shards) const;
    // Readies the memory of some members, just before they run.
    void prepare(std::size_t first, std::size_t count) const;
    float* locate(std::size_t port, std::size_t member, int shard) const;
    // After all have run.
    void deliver_all() const;

  private:
    struct Target {
        float* data;
        bool needs_zeroing;
    };

    template <class Each>
    void each_port(Each each) const;
    template <class Each>
    void each_in_place(std::size_t first, std::size_t count, Each each) const;
    void zero(std::size_t first, std::size_t count) const;
    void count_floats();
    Target& target(std::size_t port, std::size_t member) const { return targets_[port * members_.size() + member]; }
    bool has_own_memory(std::size_t port, const Value& input) const;
    Target place(std::size_t port, Value& input, float*& free_memory);

    Members members_;
    const std::vector<InputPort>& ports_;
    Needs needs_ = 0;
    Index floats_ = 0;
    bool independent_ = true;
    Scratch scratch_;
    Target* targets_ = nullptr;
    BufferRef buffer_;
};

}  // namespace plait
