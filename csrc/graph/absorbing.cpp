#include "graph/absorbing.h"

#include "graph/pending.h"

namespace plait {
namespace {

bool can_absorb(const Node& node) {
    const Program& program = *node.program;
    const Node& before = *node.inputs[0]->node;
    const bool is_hidden = before.references.get() == 1 && before.state == Node::pending;
    return is_hidden && before.program && before.program->function == program.absorbed_function &&
           before.inputs[0]->type_hash == node.inputs[0]->type_hash;
}

void absorb(Node& node) {
    Node* before = node.inputs[0]->node;
    node.inputs[0] = before->inputs[0];
    retain(node.inputs[0]->node);
    release(before);
    node.program = node.program->absorbing;
    node.signature = mix(node.signature, node.program->serial);
}

}  // namespace

void absorb_functions() {
    if (!std::exchange(any_may_absorb, false)) return;
    for (Node* node : pending_nodes())
        if (node && node->program && node->program->absorbing && can_absorb(*node)) absorb(*node);
}

}  // namespace plait
