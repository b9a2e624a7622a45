// A batch holds many words more than once. Until it is computed, a repeated lookup gives the same node
// as the first did, and so does a repeated call on looked-up rows alone: the leaf of a tree, say, or an
// LSTM over a word's letters. All of this needs the GIL.
#pragma once

#include "graph/graph.h"

namespace plait {

// What a call has in common with its twins; zero for a call of any other kind.
std::uint64_t twin_key(const Program& program, std::span<Value* const> inputs, const Index* integers,
                       Recording recording);

// Null if there is none.
Node* pending_twin(std::uint64_t key);
void remember_twin(std::uint64_t key, Node& node);
// For a node that is pending no longer.
void forget_twin(Node& node);

}  // namespace plait
