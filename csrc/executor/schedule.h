// The scheduler: which nodes run together, and in what order.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace plait {

using Members = std::span<Node* const>;

struct Schedule {
    std::vector<Node*> nodes;
    std::vector<std::size_t> bounds{0};  // group i is nodes[bounds[i]] up to nodes[bounds[i + 1]]

    std::size_t group_count() const { return bounds.size() - 1; }
    Members group(std::size_t i) const { return Members(nodes).subspan(bounds[i], bounds[i + 1] - bounds[i]); }
    // The first few members of the groups that are to run next, if there are such.
    void prefetch_groups(std::size_t next, std::size_t after_that) const {
        const auto first_few = [&](std::size_t i) {
            return i < group_count() ? group(i).first(std::min<std::size_t>(group(i).size(), 24)) : Members();
        };
        for (const Node* node : first_few(next)) prefetch_rest(*node), prefetch_inputs(*node);
        for (const Node* node : first_few(after_that)) prefetch(node);
    }
    void end_group() { bounds.push_back(nodes.size()); }
};

// A number that no node's `visit` has yet.
std::uint64_t new_visit();

// Each group takes all the ready nodes of one signature: that of the ready node with the longest path
// still ahead of it. Nodes off that path (the losses along a sentence, say) wait, and make larger groups.
//
// The nodes come after their inputs, and they alone are marked with `visit`.
Schedule schedule(Members nodes, std::uint64_t visit);

}  // namespace plait
