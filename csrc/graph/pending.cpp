#include "graph/pending.h"

#include <vector>

#include "graph/absorbing.h"
#include "graph/repeats.h"

namespace plait {
namespace {

auto& nodes = *new std::vector<Node*>;
std::size_t gaps = 0;

void close_gaps() {
    if (gaps == nodes.size()) nodes.clear();
    std::erase(nodes, nullptr);
    for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i]->position = std::int32_t(i);
    gaps = 0;
}

}  // namespace

void add_pending(Node& node) {
    if (2 * gaps > nodes.size()) close_gaps();
    nodes.push_back(&node);
    any_may_absorb |= node.program && node.program->absorbing;
    node.position = std::int32_t(nodes.size() - 1);
    node.state.store(Node::pending, std::memory_order_relaxed);
}

void remove_pending(Node& node) {
    if (node.repeat_key) forget_original(node);
    nodes[node.position] = nullptr;
    ++gaps;
}

std::span<Node* const> pending_nodes() { return gaps == nodes.size() ? std::span<Node*>() : nodes; }

}  // namespace plait
