#include "graph/repeats.h"

#include <bit>
#include <unordered_map>

namespace plait {
namespace {

constexpr Index most_ids = 32;  // a longer list is a sentence, and seldom comes twice

auto& originals = *new std::unordered_map<std::uint64_t, Node*>;

bool is_few_ids(const Value& value) {
    return value.node->kind == Node::leaf && value.type.dtype == DType::integer && value.size <= most_ids;
}

}  // namespace

std::uint64_t repeat_key(const Program& program, std::span<Value* const> inputs, const Index* integers,
                         Recording recording) {
    bool has_rows = program.looks_up;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (program.inputs[i].shared || is_few_ids(*inputs[i])) continue;
        if (!inputs[i]->node->is_lookup) return 0;
        has_rows = true;
    }
    if (!has_rows || !program.pure || !recording.batched) return 0;
    std::uint64_t key = mix(0, program.serial << 1 | recording.gradients);
    key = mix(key, std::hash<std::thread::id>{}(std::this_thread::get_id()));
    for (const Value* input : inputs) {
        if (!is_few_ids(*input))
            key = mix(key, identity(*input) << 1 | input->requires_grad);
        else
            for (const float id : std::span(input->data, input->size)) key = mix(key, std::bit_cast<std::uint32_t>(id));
    }
    for (int i = 1; i <= program.variables; ++i) key = mix(key, std::uint64_t(integers[i]));
    return key;
}

Node* find_original(std::uint64_t key) {
    const auto found = originals.find(key);
    return found == originals.end() ? nullptr : found->second;
}

void remember_original(std::uint64_t key, Node& node) {
    node.repeat_key = key;
    originals.emplace(key, &node);
}

void forget_original(Node& node) { originals.erase(std::exchange(node.repeat_key, 0)); }

}  // namespace plait
