#include <algorithm>
#include <list>
#include <map>
#include <stdexcept>

#include "executor/executor.h"
#include "executor/frame.h"
#include "executor/gradients.h"
#include "system/threads.h"
#include "weights/weights.h"

namespace plait {
namespace {

// The nodes and leaves that a root's gradient reaches. No others are touched: a NaN in one of them
// would turn even a gradient of zero into NaN.
struct Reached {
    struct Entry {
        Node* node;
        std::uint64_t order, group;
    };

    const std::uint64_t visit = new_visit();
    std::vector<Entry> entries;
    std::vector<Value*> leaves;
    bool one_evaluation = true;

    explicit Reached(Value& root) {
        std::vector<Node*> waiting;
        // A node is looked at again if another of its outputs leads to more of its inputs.
        const auto reach = [&](Value& value) {
            Node& node = *value.node;
            if (node.visit.load(std::memory_order_relaxed) != visit) {
                node.visit.store(visit, std::memory_order_relaxed);
                for (Value& output : node.outputs) output.reached = &output == &value;
                waiting.push_back(&node);
            } else if (!value.reached) {
                const Needs before = live_inputs(node, live_outputs(node));
                value.reached = true;
                if (before != live_inputs(node, live_outputs(node))) waiting.push_back(&node);
            }
        };
        reach(root);
        std::vector<Node*> leaf_nodes;
        while (!waiting.empty()) {
            Node& node = *waiting.back();
            waiting.pop_back();
            look_behind(&node);
            if (node.kind == Node::leaf) {
                leaf_nodes.push_back(&node);
                continue;
            }
            entries.push_back({&node, node.order, node.group()});
            one_evaluation &= node.evaluation == root.node->evaluation;
            const Needs live = live_inputs(node, live_outputs(node));
            for (std::size_t i = 0; i < node.inputs.size(); ++i) {
                Value& input = *node.inputs[i];
                if (input.weights && input.weights->changed_since(node))
                    throw std::runtime_error(
                        "backward() goes through weights that have changed since this tensor was written: "
                        "write it again after optimizer.step(), or detach() the state that you carry over");
                const bool has_port = !node.program || node.program->inputs[i].gradient != InputPort::none;
                if (input.requires_grad && live & for_input(i) && has_port) reach(input);
            }
        }
        for (Node* leaf : leaf_nodes) {
            leaves.push_back(&leaf->outputs[0]);
            leaf->visit.store(0, std::memory_order_relaxed);  // it is not to be scheduled
        }
    }
};

// Each once, in the order in which they were computed. Their numbers are usually dense enough to need no sort.
std::vector<Reached::Entry> in_order(const std::vector<Reached::Entry>& entries) {
    if (entries.empty()) return entries;
    const auto [first, last] = std::ranges::minmax(entries, {}, &Reached::Entry::order);
    const std::uint64_t span = last.order - first.order + 1;
    if (span > 8 * entries.size()) {
        std::vector<Reached::Entry> sorted = entries;
        std::ranges::sort(sorted, {}, &Reached::Entry::order);
        const auto same = [](const auto& a, const auto& b) { return a.order == b.order; };
        sorted.erase(std::unique(sorted.begin(), sorted.end(), same), sorted.end());
        return sorted;
    }
    std::vector<Reached::Entry> places(span);
    for (const Reached::Entry& entry : entries) places[entry.order - first.order] = entry;
    std::erase_if(places, [](const Reached::Entry& entry) { return !entry.node; });
    return places;
}

// Nodes that were computed in one evaluation keep their groups, so that what they saved is still
// adjacent. Those of several evaluations are scheduled afresh.
Schedule forward_groups(const Reached& reached) {
    const std::vector<Reached::Entry> entries = in_order(reached.entries);
    Schedule plan;
    plan.nodes.reserve(entries.size());
    for (std::size_t i = 0; i < entries.size(); ++i) {
        plan.nodes.push_back(entries[i].node);
        if (i + 1 == entries.size() || entries[i + 1].group != entries[i].group) plan.end_group();
    }
    if (reached.one_evaluation) return plan;
    return schedule(plan.nodes, reached.visit);
}

void run_joins(Members members) {
    for (std::size_t i = 0; i < members.size(); ++i) {
        look_ahead(members, i);
        if (i + 1 < members.size() && members[i + 1]->inputs.size() <= 4)
            for (const Value* part : members[i + 1]->inputs) prefetch_gradient(*part);
        const Node* node = members[i];
        const Value& whole = node->outputs[0];
        float* next = whole.gradient;
        for (Value* part : node->inputs) {
            if (part->requires_grad) deliver(*part, next, whole.gradient_buffer);
            next += part->size;
        }
    }
}

void run_together(Members members, Outputs live, InputGradients& gradients) {
    const Pass& pass = members[0]->program->backward;
    gradients.allocate();
    const Parts parts(pass, members, gradients.independent());
    gradients.open_shards(parts.shards());
    parts.each([&](std::size_t first, Members part, int shard) {
        gradients.prepare(first, part.size());
        Frame(pass, part, gradients.needs(), shard, [&](const Register& reg, std::size_t i) {
            switch (reg.storage) {
                case Register::input: return part[i]->inputs[reg.index]->data;
                case Register::kept: return part[i]->kept(reg.index);
                case Register::output_gradient: return part[i]->outputs[reg.index].gradient;
                default: return gradients.locate(reg.index, first + i, shard);
            }
        }).run(live);
    });
    gradients.deliver_all();
}

void run_alike(Members members, Outputs live) {
    InputGradients gradients(members, live);
    const std::size_t count = gradients.members_at_once();
    if (count == members.size()) return run_together(members, live, gradients);
    for (std::size_t first = 0; first < members.size(); first += count) {
        const Members some = members.subspan(first, std::min(count, members.size() - first));
        InputGradients of_some(some, live);
        run_together(some, live, of_some);
        poll();
    }
}

// A group is split if the loss uses different outputs of its members.
void run_calls(Members members) {
    const auto live = [](const Node* node) { return live_outputs(*node); };
    const Outputs first = live(members[0]);
    if (members[0]->outputs.size() == 1 ||
        std::ranges::all_of(members, [&](const Node* node) { return live(node) == first; }))
        return run_alike(members, first);
    std::map<Outputs, std::vector<Node*>> by_outputs;
    for (Node* node : members) by_outputs[live(node)].push_back(node);
    for (const auto& [outputs, alike] : by_outputs) run_alike(alike, outputs);
}

void run_group(Members members, const Observer& observer) {
    for (std::size_t i = 0; i < members.size(); ++i) {
        look_ahead(members, i);
        for (Value& output : members[i]->outputs) {
            complete_gradient(output);
            const Outputs bit = output_bit(&output - members[i]->outputs.data());
            if (observer && (live_outputs(*members[i]) & bit)) observer(output);
        }
    }
    if (members[0]->kind == Node::join)
        run_joins(members);
    else
        run_calls(members);
    for (Node* node : members) drop_gradients(*node);
}

void abandon(const Reached& reached) {
    for (const Reached::Entry& entry : reached.entries) {
        for (Value& output : entry.node->outputs)
            if (output.weights) output.weights->abandon_shards();
        drop_gradients(*entry.node);
    }
    for (Value* leaf : reached.leaves) {
        leaf->weights->abandon_shards();
        leaf->weights->clear_gradient();
    }
    drop_subtotals();
}

// While it lasts a leaf starts from no gradient. Afterwards it has the one that it had.
class GradientSetAside {
  public:
    explicit GradientSetAside(Value& leaf) : leaf_(leaf) { leaf_.weights->swap_gradient(saved_); }
    ~GradientSetAside() { leaf_.weights->swap_gradient(saved_); }

  private:
    Value& leaf_;
    Value value_{};
    Weights saved_{value_};
};

}  // namespace

void backward(Value& root, const float* seed, GroupLog* log, const Observer& observer) {
    const Reached reached(root);
    const Schedule plan = forward_groups(reached);
    const BufferRef buffer(make_buffer(root.size));
    std::copy_n(seed, root.size, buffer->data);
    std::list<GradientSetAside> set_aside;
    if (observer)
        for (Value* leaf : reached.leaves) set_aside.emplace_back(*leaf);
    try {
        deliver(root, buffer->data, buffer.get());
        for (std::size_t i = plan.group_count(); i-- > 0;) {
            poll();
            plan.prefetch_groups(i - 1, i - 2);
            GroupTimer timer(log, plan.group(i), true);
            run_group(plan.group(i), observer);
        }
        for (Value* leaf : reached.leaves) {
            complete_gradient(*leaf);
            if (observer && leaf->gradient) observer(*leaf);
        }
    } catch (...) {
        abandon(reached);
        throw;
    }
}

}  // namespace plait
