// How gradients get from the step that computes them to the values that they belong to.
#pragma once

#include "buffer.h"
#include "memory.h"
#include "schedule.h"

namespace plait {

struct Unclaim {
    void operator()(Buffer* buffer) const { unclaim(buffer); }
};
using BufferRef = std::unique_ptr<Buffer, Unclaim>;

bool passes_gradient(const Node& node, std::size_t input);

// Adds `gradient`, which lies in `buffer`, to a value's. The first to arrive is not copied but pointed at.
void deliver(Value& value, float* gradient, Buffer* buffer);

void drop_gradients(Node& node);

// Where the members of one step write the gradients of their inputs.
class InputGradients {
  public:
    explicit InputGradients(Members members);

    Needs needs() const { return needs_; }
    // Whether no two members add into the same memory, so that threads may share them out.
    bool independent() const { return independent_; }

    void open_lanes(int lanes) const;
    // Readies the memory of some members, just before they run.
    void prepare(std::size_t first, std::size_t count) const;
    float* locate(std::size_t port, std::size_t member, int lane) const;
    // After all have run.
    void deliver_all() const;

  private:
    struct Target {
        float* data;
        bool needs_zeroing;
    };

    template <class Each>
    void each_port(Each each) const;
    Target& target(std::size_t port, std::size_t member) const { return targets_[port * members_.size() + member]; }
    bool has_own_memory(std::size_t port, const Value& input) const;
    Target place(std::size_t port, Value& input, float*& free_memory);

    Members members_;
    const std::vector<InputPort>& ports_;
    Needs needs_ = 0;
    bool independent_ = true;
    Scratch scratch_;
    Target* targets_;
    BufferRef buffer_;
};

}  // namespace plait
