// Common subexpression elimination, for lookups. All of this needs the GIL.
//
// A batch holds many words more than once. Until it is computed, a repeated lookup gives the same node as the first
// did, and so does a repeated call on looked-up rows alone: the leaf of a tree, say, or an LSTM over a word's letters.
#pragma once

#include "graph/graph.h"

namespace plait {

// What a call has in common with its repeats; zero for a call of any other kind.
std::uint64_t repeat_key(const Program& program, std::span<Value* const> inputs, const Index* integers,
                         Recording recording);

// The pending node that a call with this key would repeat; null if there is none.
Node* find_original(std::uint64_t key);
void remember_original(std::uint64_t key, Node& node);
// For a node that is pending no longer.
void forget_original(Node& node);

}  // namespace plait
