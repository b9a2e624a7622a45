#include "executor/schedule.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "system/memory.h"

namespace plait {
namespace {

constexpr int none = -1;

struct Vertex {
    int group;                  // of nodes with the same signature
    int waiting_for;            // inputs that have not run
    int path;                   // the longest from here, in nodes
    int first_edge, last_edge;  // of the list that leads to its readers
    int next_ready;             // in its group
};

struct Edge {
    int reader, next;
};

struct Group {
    int first = none, last = none;  // its ready nodes, in the order in which their inputs lie in memory
    int path = none;                // the longest of theirs
};

class Groups {
  public:
    Group& operator[](int number) { return groups_[number]; }

    int number_of(std::uint64_t signature) {
        auto& [last_signature, number] = recent_[signature % std::size(recent_)];
        if (last_signature == signature && signature) return number;
        const auto [found, is_new] = numbers_.try_emplace(signature, int(groups_.size()));
        if (is_new) groups_.emplace_back();
        last_signature = signature;
        number = found->second;
        return number;
    }

  private:
    std::vector<Group> groups_;
    std::unordered_map<std::uint64_t, int> numbers_;
    std::pair<std::uint64_t, int> recent_[64] = {};  // a few signatures account for most nodes
};

}  // namespace

std::uint64_t new_visit() {
    static std::atomic<std::uint64_t> visits{0};
    return ++visits;
}

Schedule schedule(Members nodes, std::uint64_t visit) {
    const int count = int(nodes.size());
    Scratch scratch;
    Vertex* vertices = scratch.array<Vertex>(count);
    Groups groups;
    std::vector<Edge> edges;
    edges.reserve(2 * nodes.size());
    for (int i = 0; i < count; ++i) {
        look_ahead(nodes, i);
        nodes[i]->position = i;
        vertices[i] = {groups.number_of(nodes[i]->signature), 0, 0, none, none, none};
        for (const Value* input : nodes[i]->inputs) {
            if (input->node->visit.load(std::memory_order_relaxed) != visit) continue;
            Vertex& source = vertices[input->node->position];
            edges.push_back({i, none});
            const int edge = int(edges.size()) - 1;
            int& link = source.last_edge == none ? source.first_edge : edges[source.last_edge].next;
            link = edge;
            source.last_edge = edge;
            ++vertices[i].waiting_for;
        }
    }
    for (int i = count - 1; i >= 0; --i)
        for (int edge = vertices[i].first_edge; edge != none; edge = edges[edge].next)
            vertices[i].path = std::max(vertices[i].path, vertices[edges[edge].reader].path + 1);

    std::priority_queue<std::pair<int, int>> queue;  // (path, -group); an outdated entry is passed over
    const auto make_ready = [&](int i) {
        Group& group = groups[vertices[i].group];
        int& link = group.last == none ? group.first : vertices[group.last].next_ready;
        link = i;
        group.last = i;
        if (vertices[i].path <= group.path) return;
        group.path = vertices[i].path;
        queue.emplace(group.path, -vertices[i].group);
    };
    for (int i = 0; i < count; ++i)
        if (vertices[i].waiting_for == 0) make_ready(i);

    Schedule plan;
    plan.nodes.reserve(nodes.size());
    while (!queue.empty()) {
        const auto [path, negated_group] = queue.top();
        queue.pop();
        if (groups[-negated_group].path != path) continue;
        const Group ready = std::exchange(groups[-negated_group], {});
        for (int i = ready.first; i != none; i = vertices[i].next_ready) {
            plan.nodes.push_back(nodes[i]);
            for (int edge = vertices[i].first_edge; edge != none; edge = edges[edge].next)
                if (--vertices[edges[edge].reader].waiting_for == 0) make_ready(edges[edge].reader);
        }
        plan.end_group();
    }
    return plan;
}

}  // namespace plait
