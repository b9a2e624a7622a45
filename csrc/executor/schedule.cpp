#include "executor/schedule.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "system/memory.h"

namespace plait {
namespace {

constexpr int none = -1;

struct Task {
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
        const auto [found, is_new] = numbers_.try_emplace(last_signature = signature, int(groups_.size()));
        if (is_new) groups_.emplace_back();
        return number = found->second;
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
    Task* tasks = scratch.array<Task>(count);
    Groups groups;
    std::vector<Edge> edges;
    edges.reserve(2 * nodes.size());
    for (int i = 0; i < count; ++i) {
        look_ahead(nodes, i);
        nodes[i]->position = i;
        tasks[i] = {groups.number_of(nodes[i]->signature), 0, 0, none, none, none};
        for (const Value* input : nodes[i]->inputs) {
            if (input->node->visit.load(std::memory_order_relaxed) != visit) continue;
            Task& source = tasks[input->node->position];
            edges.push_back({i, none});
            const int edge = int(edges.size()) - 1;
            (source.last_edge == none ? source.first_edge : edges[source.last_edge].next) = edge;
            source.last_edge = edge;
            ++tasks[i].waiting_for;
        }
    }
    for (int i = count - 1; i >= 0; --i)
        for (int edge = tasks[i].first_edge; edge != none; edge = edges[edge].next)
            tasks[i].path = std::max(tasks[i].path, tasks[edges[edge].reader].path + 1);

    std::priority_queue<std::pair<int, int>> queue;  // (path, -group); an outdated entry is passed over
    const auto make_ready = [&](int i) {
        Group& group = groups[tasks[i].group];
        (group.last == none ? group.first : tasks[group.last].next_ready) = i;
        group.last = i;
        if (tasks[i].path > group.path) queue.emplace(group.path = tasks[i].path, -tasks[i].group);
    };
    for (int i = 0; i < count; ++i)
        if (tasks[i].waiting_for == 0) make_ready(i);

    Schedule plan;
    plan.nodes.reserve(nodes.size());
    while (!queue.empty()) {
        const auto [path, negated_group] = queue.top();
        queue.pop();
        if (groups[-negated_group].path != path) continue;
        for (int i = std::exchange(groups[-negated_group], {}).first; i != none; i = tasks[i].next_ready) {
            plan.nodes.push_back(nodes[i]);
            for (int edge = tasks[i].first_edge; edge != none; edge = edges[edge].next)
                if (--tasks[edges[edge].reader].waiting_for == 0) make_ready(edges[edge].reader);
        }
        plan.end_step();
    }
    return plan;
}

}  // namespace plait
