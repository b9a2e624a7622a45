#include "graph/graph.h"

#include <algorithm>
#include <unordered_map>

#include "executor/buffer.h"
#include "graph/pending.h"
#include "graph/repeats.h"
#include "system/memory.h"
#include "weights/weights.h"

namespace plait {
namespace {

constexpr std::size_t most_reusable_calls = 1024;
constexpr std::size_t most_parts_of_a_width = 8;  // a vector joined from more is taken to have a length

struct ReusableCall {
    NodeRef node;
    bool used;
};
auto& reusable_calls = *new std::unordered_map<std::uint64_t, ReusableCall>;
std::uint64_t recorded_floats = 0;

NodeRef make_node(Node::Kind kind, std::span<Value* const> inputs, std::size_t outputs, std::size_t integers,
                  std::size_t saved) {
    std::size_t bytes = sizeof(Node) + outputs * sizeof(Value) + (inputs.size() + integers + saved) * sizeof(Index);
    Node* node = new (pool_allocate(bytes)) Node{};
    node->references.add_nonatomic(1);
    node->kind = kind;
    node->serial = next_serial();
    node->bytes = bytes;
    node->outputs = {reinterpret_cast<Value*>(node + 1), outputs};
    node->inputs = {reinterpret_cast<Value**>(node->outputs.data() + outputs), inputs.size()};
    node->integers = reinterpret_cast<Index*>(node->inputs.data() + inputs.size() + saved);
    for (Value& output : node->outputs) new (&output) Value{.node = node};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        node->inputs[i] = inputs[i];
        retain(inputs[i]->node);
    }
    return NodeRef(node);
}

void set_type(Value& value, const Type& type) {
    value.size = type.size();
    value.type = type;
    value.type_hash = type.hash();
}

void submit(Node& node, std::uint64_t signature, Recording recording) {
    node.unbatched = !recording.batched;
    const std::uint64_t own_group = node.unbatched ? node.serial : 0;
    node.signature = mix(signature, (own_group << 1) | node.training);
    node.thread = std::this_thread::get_id();
    add_pending(node);
}

NodeRef record_new_call(const Shared<Program>& shared_program, std::span<Value* const> inputs, const Index* integers,
                        Recording recording) {
    const Program& program = *shared_program;
    std::uint64_t signature = mix(0, program.serial);
    Needs need_gradients = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        Value& input = *inputs[i];
        if (input.requires_grad && recording.gradients) need_gradients |= for_input(i);
        if (!program.inputs[i].shared) continue;
        signature = mix(signature, identity(input));
        if (!input.weights) input.weights = new Weights(input);
    }
    const std::size_t outputs = program.outputs.size();
    NodeRef node = make_node(Node::call, inputs, outputs, program.integer_count(),
                             need_gradients ? program.kept.size() - outputs : 0);
    node->program = shared_program;
    std::copy_n(integers, program.integer_count(), node->integers);
    for (std::size_t k = 0; k < outputs; ++k) {
        const OutputPort& port = program.outputs[k];
        Value& output = node->outputs[k];
        output.type = port.type;
        output.type_hash = port.type_hash;
        for (int axis = 0; port.type.lengths >> axis; ++axis)
            output.type.shape[axis] = axis_size(port.shape[axis](integers));
        output.size = port.type.lengths ? output.type.size() : port.size;
        if (port.type.dtype != DType::real) {
            output.low = std::int32_t(std::clamp(port.low(integers), -largest_id, largest_id));
            output.high = std::int32_t(std::clamp(port.high(integers), -largest_id, largest_id));
        }
        output.requires_grad = port.inputs & need_gradients;
        node->training |= output.requires_grad;
        recorded_floats += output.size;
    }
    submit(*node, signature, recording);
    return node;
}

NodeRef record_unless_repeated(const Shared<Program>& program, std::span<Value* const> inputs, const Index* integers,
                               Recording recording) {
    const std::uint64_t key = repeat_key(*program, inputs, integers, recording);
    if (Node* original = key ? find_original(key) : nullptr) {
        ++original->repeats;
        return NodeRef(retain(original));
    }
    NodeRef node = record_new_call(program, inputs, integers, recording);
    if (key) remember_original(key, *node);
    node->is_lookup = key && program->looks_up;
    return node;
}

}  // namespace

std::uint64_t next_serial() {
    static std::uint64_t serial = 0;
    return ++serial;
}

// Dead nodes wait in a list that is threaded through them, so a long chain needs no stack.
void destroy(Node* node) {
    Node* dead = nullptr;
    const auto add_to_dead = [&](Node* dropped) {
        if (dropped->state.load(std::memory_order_relaxed) == Node::pending) remove_pending(*dropped);
        dropped->outputs[0].node = std::exchange(dead, dropped);
    };
    add_to_dead(node);
    while (dead) {
        Node* dying = std::exchange(dead, dead->outputs[0].node);
        look_behind(dying);
        for (Value* input : dying->inputs)
            if (input->node->references.add(-1) == 0) add_to_dead(input->node);
        for (Value& output : dying->outputs) delete output.weights;
        release_arrays(*dying);
        const std::size_t bytes = dying->bytes;
        dying->~Node();
        pool_free(dying, bytes);
    }
}

void release_inputs(Node& node) {
    for (Value* input : std::exchange(node.inputs, {})) release(input->node);
}

NodeRef make_leaf(const Type& type, bool requires_grad) {
    NodeRef node = make_node(Node::leaf, {}, 1, 0, 0);
    Value& value = node->outputs[0];
    set_type(value, type);
    Node* const only[] = {node.get()};
    allocate_arrays(only);
    value.requires_grad = requires_grad;
    if (requires_grad || type.role == Role::parameter) value.weights = new Weights(value);
    node->state.store(Node::done, std::memory_order_relaxed);
    return node;
}

NodeRef make_frozen_leaf(Index rows, Index columns, Format format) {
    NodeRef node = make_node(Node::leaf, {}, 1, 0, 0);
    Value& value = node->outputs[0];
    set_type(value, {DType::real, Role::frozen, 2, 0, {axis_size(rows), axis_size(columns)}});
    value.weights = new Weights(value);
    value.weights->frozen = std::make_unique<Frozen>(value, format);
    node->state.store(Node::done, std::memory_order_relaxed);
    return node;
}

void measure_bounds(Value& value) {
    const auto [low, high] = std::minmax_element(value.data, value.data + value.size);
    const auto bound = [](float x) {
        constexpr float limit = 2 * largest_id;  // an operand may be too large to be exact, and its bounds show that
        return std::int32_t(x < limit ? std::max(x, -limit) : limit);
    };
    value.low = value.size ? bound(*low) : 0;
    value.high = value.size ? bound(*high) : -1;
}

NodeRef record_call(const Shared<Program>& program, std::span<Value* const> inputs, const Index* integers,
                    Recording recording) {
    if (!program->reusable) return record_unless_repeated(program, inputs, integers, recording);
    std::uint64_t key = mix(0, program->serial);
    for (const Value* input : inputs)
        key = mix(key, identity(*input) << 1 | (input->requires_grad && recording.gradients));
    for (int i = 1; i <= program->variables; ++i) key = mix(key, std::uint64_t(integers[i]));
    if (reusable_calls.size() >= most_reusable_calls) forget_reusable_calls();
    ReusableCall& known = reusable_calls[key];
    if (!known.node || known.node->state == Node::failed)
        known.node = record_new_call(program, inputs, integers, recording);
    else
        known.node->is_reused = true;
    known.used = true;
    return NodeRef(retain(known.node.get()));
}

std::uint64_t floats_recorded() { return recorded_floats; }

NodeRef record_join(std::span<Value* const> parts, Joining joining, Recording recording) {
    const bool new_axis = joining == Joining::stack;
    Type type = parts[0]->type;
    if (new_axis ? type.rank == max_rank : type.rank == 0) return nullptr;
    const int first_alike = new_axis ? 0 : 1;
    Index first_axis = 0;
    bool requires_grad = false, bounded = true, all_weights = type.rank >= 2;
    std::int32_t low = parts[0]->low, high = parts[0]->high;
    for (const Value* part : parts) {
        const Type& other = part->type;
        if (other.dtype != type.dtype || other.rank != type.rank) return nullptr;
        for (int axis = first_alike; axis < type.rank; ++axis)
            if (other.shape[axis] != type.shape[axis]) return nullptr;
        type.lengths |= other.lengths;
        first_axis += new_axis ? 1 : other.shape[0];
        requires_grad |= part->requires_grad;
        all_weights &= other.role != Role::ordinary;
        bounded &= part->low <= part->high || part->size == 0;
        low = std::min(low, part->low);
        high = std::max(high, part->high);
    }
    if (all_weights) return nullptr;  // a call is reused, where a join is not
    if (new_axis) {
        std::copy_backward(type.shape, type.shape + type.rank, type.shape + type.rank + 1);
        ++type.rank;
        type.lengths <<= 1;
    }
    if (joining != Joining::concatenate || type.rank > 1 || parts.size() > most_parts_of_a_width) type.lengths |= 1;
    type.shape[0] = axis_size(first_axis);
    type.role = Role::ordinary;

    NodeRef node = make_node(Node::join, parts, 1, 0, 0);
    Value& output = node->outputs[0];
    set_type(output, type);
    output.low = bounded ? low : 0;
    output.high = bounded ? high : -1;
    output.requires_grad = requires_grad && recording.gradients;
    node->training = output.requires_grad;
    node->appends = joining == Joining::append;
    recorded_floats += output.size - (node->appends ? parts[0]->size : 0);
    submit(*node, mix(output.type_hash, node->appends), recording);
    return node;
}

// Both empty the table before anything dies: the last node of a custom op runs Python code as it goes.
void age_reusable_calls() {
    if (reusable_calls.empty()) return;
    for (auto& [key, call] : std::exchange(reusable_calls, {}))
        if (call.used) reusable_calls[key] = {std::move(call.node), false};
}

void forget_reusable_calls() {
    if (!reusable_calls.empty()) std::exchange(reusable_calls, {});
}

}  // namespace plait
