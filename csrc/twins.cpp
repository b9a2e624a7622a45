#include "twins.h"

#include <bit>

#include "pending.h"

namespace plait {
namespace {

constexpr Index most_ids = 32;  // a longer list is a sentence, and seldom comes twice

// It holds no reference, but says where among the pending nodes to look.
struct Entry {
    std::uint64_t key, serial;
    std::size_t position;
};
Entry entries[4096];

bool is_few_ids(const Value& value) {
    return value.node->kind == Node::leaf && value.type.dtype == DType::integer && value.size <= most_ids;
}

}  // namespace

std::uint64_t twin_key(const Program& program, std::span<Value* const> inputs, const Index* integers,
                       Recording recording) {
    bool has_rows = program.looks_up;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (program.inputs[i].shared || is_few_ids(*inputs[i])) continue;
        if (!inputs[i]->node->is_lookup) return 0;
        has_rows = true;
    }
    if (!has_rows || !program.pure || !recording.batched) return 0;
    std::uint64_t key = mix(0, program.serial << 1 | recording.gradients);
    for (const Value* input : inputs) {
        if (!is_few_ids(*input))
            key = mix(key, identity(*input) << 1 | input->requires_grad);
        else
            for (const float id : std::span(input->data, input->size)) key = mix(key, std::bit_cast<std::uint32_t>(id));
    }
    for (int i = 1; i <= program.variables; ++i) key = mix(key, std::uint64_t(integers[i]));
    return key;
}

Node* pending_twin(std::uint64_t key) {
    const Entry& entry = entries[key % std::size(entries)];
    const std::span<Node* const> pending = pending_nodes();
    Node* node = entry.key == key && entry.position < pending.size() ? pending[entry.position] : nullptr;
    return node && node->serial == entry.serial && node->author == std::this_thread::get_id() ? node : nullptr;
}

void remember_twin(std::uint64_t key, Node& node) {
    entries[key % std::size(entries)] = {key, node.serial, std::size_t(node.position)};
}

}  // namespace plait
