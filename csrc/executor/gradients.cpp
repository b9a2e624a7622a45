#include "executor/gradients.h"

#include <algorithm>
#include <unordered_set>

#include "instructions/arithmetic.h"
#include "weights/weights.h"

namespace plait {
namespace {

constexpr Index least_worth_splitting = 8 << 20, floats_at_once = 1 << 18;
constexpr Index least_worth_a_kernel = 256;

Subtotals subtotals;  // there is one backward pass at a time

// Setting aside is a pass over the whole gradient, where a member may add to one row of it.
Index additions_between_subtotals(const Value& value) {
    return std::clamp<Index>(value.size / 64, longest_chain, 32767);
}

// Call before adding to a gradient. Once the count has reached the period it stays at least that.
void expect_addition(Value& value) {
    if (++value.additions < longest_chain) return;
    const Index period = additions_between_subtotals(value);
    if (value.additions % period) return;
    value.additions = std::uint16_t(period);
    subtotals.set_aside(value.gradient, value.size);
}

// Of a value that requires a gradient. Asking for its weights first saves most a visit to their node.
bool is_leaf(const Value& value) { return value.weights && value.node->kind == Node::leaf; }

void adopt(Value& value, float* gradient, Buffer* buffer) {
    value.gradient = gradient;
    value.gradient_buffer = buffer;
    retain(buffer);
}

}  // namespace

Outputs live_outputs(const Node& node) {
    if (node.outputs.size() == 1) return all_outputs;
    Outputs live = 0;
    for (std::size_t k = 0; k < node.outputs.size(); ++k)
        if (node.outputs[k].reached) live |= node.program->outputs[k].outputs;
    return live;
}

Needs live_inputs(const Node& node, Outputs live) {
    if (!node.program) return ~Needs(0);
    Needs inputs = 0;
    for (std::size_t k = 0; k < node.outputs.size(); ++k)
        if (live & output_bit(k)) inputs |= node.program->outputs[k].inputs;
    return inputs;
}

void deliver(Value& value, float* gradient, Buffer* buffer) {
    if (is_leaf(value)) value.weights->touch_whole();
    if (!value.gradient) return adopt(value, gradient, buffer);
    if (value.weights) value.weights->wait_for_worker();
    expect_addition(value);
    if (value.size >= least_worth_a_kernel) return add_into(value.gradient, gradient, value.size);
    std::transform(gradient, gradient + value.size, value.gradient, value.gradient, std::plus());
}

void complete_gradient(Value& value) {
    if (value.weights) value.weights->close_shards();
    if (value.additions < additions_between_subtotals(value)) return;
    subtotals.restore(value.gradient, value.size);
    // A leaf's sum goes on in the next pass, whose first addition is to set it aside again.
    value.additions = std::uint16_t(additions_between_subtotals(value) - 1);
}

void drop_subtotals() { subtotals.clear(); }

void drop_gradients(Node& node) {
    for (Value& output : node.outputs) {
        if (output.gradient_buffer) release(std::exchange(output.gradient_buffer, nullptr));
        output.gradient = nullptr;
        output.additions = 0;
    }
}

// Calls `each(port, members)` for the ports that get a gradient. For a shared port, that is only the first member.
template <class Each>
void InputGradients::each_port(Each each) const {
    for (std::size_t port = 0; port < ports_.size(); ++port)
        if (needs_ & for_input(port) && ports_[port].gradient != InputPort::none)
            each(port, ports_[port].shared ? members_.first(1) : members_);
}

InputGradients::InputGradients(Members members, Outputs live) : members_(members), ports_(members[0]->program->inputs) {
    for (std::size_t port = 0; port < ports_.size(); ++port) {
        const Members some = ports_[port].shared ? members.first(1) : members;
        if (std::any_of(some.begin(), some.end(), [&](const Node* node) { return node->inputs[port]->requires_grad; }))
            needs_ |= for_input(port);
    }
    needs_ &= live_inputs(*members[0], live);
    count_floats();
}

void InputGradients::count_floats() {
    floats_ = 0;
    each_port([&](std::size_t port, Members some) {
        for (const Node* node : some)
            if (!has_own_memory(port, *node->inputs[port])) floats_ += node->inputs[port]->size;
        floats_ += cache_line_floats;
    });
}

std::size_t InputGradients::members_at_once() {
    if (floats_ < least_worth_splitting) return members_.size();
    std::unordered_set<Value*> inputs;
    Index distinct_floats = 0;
    each_port([&](std::size_t port, Members some) {
        for (const Node* node : some)
            if (inputs.insert(node->inputs[port]).second) distinct_floats += node->inputs[port]->size;
    });
    if (floats_ < 4 * distinct_floats) return members_.size();
    for (Value* input : inputs) {
        if (!input->requires_grad || input->gradient || is_leaf(*input)) continue;
        const BufferRef buffer(make_buffer(input->size));
        std::fill_n(buffer->data, input->size, 0.f);
        adopt(*input, buffer->data, buffer.get());
    }
    count_floats();
    return std::clamp<std::size_t>(members_.size() * floats_at_once / floats_, 1, members_.size());
}

void InputGradients::allocate() {
    buffer_.reset(make_buffer(floats_));
    targets_ = scratch_.array<Target>(Index(ports_.size() * members_.size()));
    float* free_memory = buffer_->data;
    each_port([&](std::size_t port, Members some) {
        free_memory = buffer_->data + round_up(free_memory - buffer_->data, cache_line_floats);
        for (std::size_t i = 0; i < some.size(); ++i)
            target(port, i) = place(port, *some[i]->inputs[port], free_memory);
    });
    if (!independent_) zero(0, members_.size());  // an earlier member may add into the memory of a later one
}

bool InputGradients::has_own_memory(std::size_t port, const Value& input) const {
    return ports_[port].gradient != InputPort::whole && input.requires_grad && (input.gradient || is_leaf(input));
}

InputGradients::Target InputGradients::place(std::size_t port, Value& input, float*& free_memory) {
    const auto [shared, kind] = ports_[port];
    if (has_own_memory(port, input)) {
        if (is_leaf(input) && kind == InputPort::rows) input.weights->touch_no_rows();
        if (is_leaf(input) && kind != InputPort::rows) input.weights->touch_whole();
        if (!shared && input.weights) input.weights->wait_for_worker();
        independent_ &= shared && kind != InputPort::rows;
        return {input.gradient, false};
    }
    // An input that needs no gradient gets one all the same if another member's does. It is thrown away.
    float* data = std::exchange(free_memory, free_memory + input.size);
    if (kind == InputPort::whole) return {data, false};
    if (input.requires_grad) adopt(input, data, buffer_.get());
    if (!shared) return {data, true};
    independent_ &= input.requires_grad;
    std::fill_n(data, input.size, 0.f);
    return {data, false};
}

void InputGradients::open_shards(int shards) const {
    each_port([&](std::size_t port, Members some) {
        const Value& input = *some[0]->inputs[port];
        if (ports_[port].shared && input.requires_grad) input.weights->open_shards(shards);
    });
}

// Calls `each(target, input)` wherever one of these members adds in place to a gradient that the group does not share.
template <class Each>
void InputGradients::each_in_place(std::size_t first, std::size_t count, Each each) const {
    each_port([&](std::size_t port, Members) {
        if (ports_[port].shared || ports_[port].gradient == InputPort::whole) return;
        for (std::size_t i = first; i < first + count; ++i) each(target(port, i), *members_[i]->inputs[port]);
    });
}

void InputGradients::zero(std::size_t first, std::size_t count) const {
    each_in_place(first, count, [](const Target& target, const Value& input) {
        if (target.needs_zeroing) std::fill_n(target.data, input.size, 0.f);
    });
}

void InputGradients::prepare(std::size_t first, std::size_t count) const {
    if (independent_) return zero(first, count);
    each_in_place(first, count, [](const Target& target, Value& input) {
        if (!target.needs_zeroing) expect_addition(input);
    });
}

float* InputGradients::locate(std::size_t port, std::size_t member, int shard) const {
    if (!ports_[port].shared) return target(port, member).data;
    return shard == 0 ? target(port, 0).data : members_[0]->inputs[port]->weights->shard_gradient(shard);
}

void InputGradients::deliver_all() const {
    each_port([&](std::size_t port, Members some) {
        if (ports_[port].gradient != InputPort::whole) return;
        for (std::size_t i = 0; i < some.size(); ++i) {
            if (i + 12 < some.size()) __builtin_prefetch(&some[i + 12]->inputs[port]);
            if (i + 8 < some.size()) prefetch(some[i + 8]->inputs[port]);
            if (i + 2 < some.size()) prefetch_gradient(*some[i + 2]->inputs[port]);
            if (Value& input = *some[i]->inputs[port]; input.requires_grad)
                deliver(input, target(port, i).data, buffer_.get());
        }
    });
}

}  // namespace plait
