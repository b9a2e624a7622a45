// Nodes and their values. There is no graph object: a node lives as long as something refers to it.
//
// Nodes are made with the GIL held. They may be released without it.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <span>
#include <thread>

#include "graph/program.h"
#include "system/counting.h"

namespace plait {

struct Node;
struct Buffer;
class Weights;

constexpr Index largest_id = 1 << 24;  // floats hold every whole number up to this

// One output of a node.
struct Value {
    Node* node;
    float* data;
    Index size;
    std::uint64_t type_hash;
    float* gradient;          // null until a backward pass reaches it
    Buffer* gradient_buffer;  // that holds it, unless this is a leaf
    Weights* weights;         // if it is a leaf that requires a gradient, or was ever shared by a group
    std::int32_t low, high;   // bounds on the values of an integer tensor
    bool requires_grad;
    bool reached;             // by the backward pass that last visited its node
    std::uint16_t additions;  // to its gradient in that pass, by members that do not share it
    Type type;
};

// The head of one allocation, which goes on with the arrays that it points to.
struct Node {
    enum Kind : std::uint8_t { leaf, join, call };  // a join lays its inputs end to end
    enum State : std::uint8_t { unfinished, pending, claimed, done, failed };

    Count references{0};
    std::atomic<State> state;
    Kind kind;
    bool training;          // some output needs a gradient, so the inputs and the saved arrays are kept
    bool unbatched;         // recorded under unbatched()
    bool is_lookup;         // it holds rows of a table, and may have repeats
    bool appends;           // it is a join that may write on where its first input ends
    bool is_reused;         // it is work on weights alone, and stands for a later call too
    std::int32_t position;  // among the pending; or in the list being scheduled, if `visit` is that list's number
    std::atomic<std::uint64_t> visit;
    std::span<Value*> inputs;
    std::span<Value> outputs;
    Index* integers;

    Shared<Program> program;
    std::uint64_t serial;      // counts up as nodes are made
    std::uint64_t signature;   // nodes may share a group if theirs are equal
    std::uint64_t repeat_key;  // zero unless a later call may give this node again
    std::size_t bytes;

    Buffer* buffer;            // holds the outputs and the saved arrays
    Index floats;              // how much of it they take
    std::int32_t owner_index;  // among the buffer's owners

    std::int32_t repeats;       // later calls that it stands for
    std::int32_t member_index;  // its place in its group
    std::uint64_t order;        // counts up as nodes are computed
    std::uint64_t evaluation;   // the visit that computed it
    std::thread::id thread;     // that recorded it

    std::uint64_t group() const { return order - member_index; }
    int kept_count() const { return int(training && program ? program->kept.size() : outputs.size()); }
    Index kept_size(int k) const { return k < int(outputs.size()) ? outputs[k].size : program->kept[k](integers); }
    float*& kept(int k) {
        const int saved = k - int(outputs.size());  // their addresses lie before the integers, last first
        return saved < 0 ? outputs[k].data : reinterpret_cast<float**>(integers)[-1 - saved];
    }
};

// A batch's nodes do not fit in a core's cache, so the passes over them ask for each in good time.
// That takes three rounds, since each finds what the next asks for: the head, the rest, and the inputs.
constexpr std::size_t smallest_node = 320;

inline void prefetch(const Node* node) {
    for (std::size_t at = 0; at < smallest_node; at += 64) __builtin_prefetch(reinterpret_cast<const char*>(node) + at);
}

inline void prefetch_rest(const Node& node) {
    for (std::size_t at = smallest_node; at < std::min(node.bytes, 2 * smallest_node); at += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(&node) + at);
}

inline void prefetch(const Value* value) {
    __builtin_prefetch(value);
    __builtin_prefetch(&value->requires_grad);
}

inline void prefetch_inputs(const Node& node) {
    for (const Value* input : node.inputs.first(std::min<std::size_t>(node.inputs.size(), 4))) {
        prefetch(input);
        __builtin_prefetch(reinterpret_cast<const char*>(input) - sizeof(Node));  // if it is a first output
    }
}

// For a walk from nodes to their inputs, depth first. Those were written just before, so they lie just before.
inline void look_behind(const Node* node) {
    const std::size_t bytes = std::min(node->bytes, 2 * smallest_node);
    for (std::size_t at = 0; at < bytes; at += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(node) - 4 * bytes + at);
}

// For a pass that has got to nodes[i], and reads each node and its inputs.
inline void look_ahead(std::span<Node* const> nodes, std::size_t i) {
    if (i + 12 < nodes.size() && nodes[i + 12]) prefetch(nodes[i + 12]);
    if (i + 8 < nodes.size() && nodes[i + 8]) prefetch_rest(*nodes[i + 8]);
    if (i + 4 < nodes.size() && nodes[i + 4]) prefetch_inputs(*nodes[i + 4]);
}

std::uint64_t next_serial();
inline std::uint64_t identity(const Value& value) {
    const std::ptrdiff_t output = &value - value.node->outputs.data();
    return (value.node->serial << 20) ^ output;
}

inline Node* retain(Node* node) {
    node->references.add(1);
    return node;
}
void destroy(Node* node);
inline void release(Node* node) {
    if (node->references.add(-1) == 0) destroy(node);
}
void release_inputs(Node& node);

struct Releaser {
    void operator()(Node* node) const { release(node); }
};
using NodeRef = std::unique_ptr<Node, Releaser>;

struct Recording {
    bool gradients, batched;
};

// The caller fills in the data, and then calls `measure_bounds` if they are integers.
NodeRef make_leaf(const Type& type, bool requires_grad);
void measure_bounds(Value& value);
// The caller fills in the rows of its `Frozen`.
NodeRef make_frozen_leaf(Index rows, Index columns, Format format);

NodeRef record_call(const Shared<Program>& program, std::span<Value* const> inputs, const Index* integers,
                    Recording recording);

// Along a new first axis, or along the parts' own.
enum class Joining { stack, concatenate, append };

// Null if the parts do not fit.
NodeRef record_join(std::span<Value* const> parts, Joining joining, Recording recording);

// The sizes of all the outputs that have been recorded so far, summed.
std::uint64_t floats_recorded();

// Reusable calls are remembered until a parameter changes, or until an evaluation passes without them.
void age_reusable_calls();
void forget_reusable_calls();

}  // namespace plait
