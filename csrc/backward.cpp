#include <algorithm>
#include <stdexcept>

#include "executor.h"
#include "frame.h"
#include "gradients.h"
#include "threads.h"
#include "weights.h"

namespace plait {
namespace {

// The nodes and leaves that a root's gradient reaches. No others are touched: a NaN in one of them
// would turn even a gradient of zero into NaN.
struct Reached {
    const std::uint64_t visit = new_visit();
    std::vector<Node*> nodes;
    std::vector<Weights*> leaves;
    bool one_evaluation = true;

    explicit Reached(Value& root) {
        std::vector<Node*> all;
        const auto reach = [&](Node* node) {
            if (node->visit.load(std::memory_order_relaxed) == visit) return;
            node->visit.store(visit, std::memory_order_relaxed);
            all.push_back(node);
        };
        reach(root.node);
        for (std::size_t next = 0; next < all.size(); ++next) {
            Node& node = *all[next];
            for (std::size_t i = 0; i < node.inputs.size(); ++i) {
                const Value& input = *node.inputs[i];
                if (input.weights && input.weights->changed_since(node))
                    throw std::runtime_error(
                        "backward() goes through weights that have changed since this tensor was written: "
                        "write it again after optimizer.step(), or detach() the state that you carry over");
                if (passes_gradient(node, i)) reach(input.node);
            }
        }
        for (Node* node : all) {
            if (node->kind == Node::leaf) {
                leaves.push_back(node->outputs[0].weights);
                node->visit.store(0, std::memory_order_relaxed);  // it is not to be scheduled
            } else {
                nodes.push_back(node);
                one_evaluation &= node->evaluation == nodes[0]->evaluation;
            }
        }
    }
};

// In the order in which they were computed. Their numbers are usually dense enough to need no sort.
std::vector<Node*> in_order(std::vector<Node*> nodes) {
    const auto earlier = [](const Node* a, const Node* b) { return a->order < b->order; };
    if (nodes.empty()) return nodes;
    const auto [first, last] = std::minmax_element(nodes.begin(), nodes.end(), earlier);
    const std::uint64_t start = (*first)->order, span = (*last)->order - start + 1;
    if (span > 8 * nodes.size()) {
        std::sort(nodes.begin(), nodes.end(), earlier);
        return nodes;
    }
    std::vector<Node*> places(span);
    for (Node* node : nodes) places[node->order - start] = node;
    std::erase(places, nullptr);
    return places;
}

// Nodes that were computed in one evaluation keep their steps, so that what they saved is still
// adjacent. Those of several evaluations are woven afresh.
Schedule forward_steps(const Reached& reached) {
    Schedule plan{in_order(reached.nodes)};
    if (!reached.one_evaluation) return schedule(plan.nodes, reached.visit);
    for (std::size_t i = 1; i <= plan.nodes.size(); ++i)
        if (i == plan.nodes.size() || plan.nodes[i]->step != plan.nodes[i - 1]->step) plan.bounds.push_back(i);
    return plan;
}

void run_joins(Members members) {
    for (Node* node : members) {
        const Value& whole = node->outputs[0];
        float* next = whole.gradient;
        for (Value* part : node->inputs) {
            if (part->requires_grad) deliver(*part, next, whole.gradient_buffer);
            next += part->size;
        }
    }
}

void run_calls(Members members) {
    const Pass& pass = members[0]->program->backward;
    const InputGradients gradients(members);
    const Parts parts(pass, members, gradients.independent());
    gradients.open_lanes(parts.lanes());
    parts.each([&](std::size_t first, Members part, int lane) {
        gradients.prepare(first, part.size());
        Frame(pass, part, gradients.needs(), lane, [&](const Register& reg, std::size_t i) {
            switch (reg.home) {
                case Register::input: return part[i]->inputs[reg.index]->data;
                case Register::kept: return part[i]->kept(reg.index);
                case Register::output_gradient: return part[i]->outputs[reg.index].gradient;
                default: return gradients.locate(reg.index, first + i, lane);
            }
        }).run();
    });
    gradients.deliver_all();
}

void run_step(Members members) {
    for (Node* node : members)
        for (Value& output : node->outputs)
            if (output.weights) output.weights->close_lanes();
    members[0]->kind == Node::join ? run_joins(members) : run_calls(members);
    for (Node* node : members) drop_gradients(*node);
}

void abandon(const Reached& reached) {
    for (Node* node : reached.nodes) {
        for (Value& output : node->outputs)
            if (output.weights) output.weights->abandon_lanes();
        drop_gradients(*node);
    }
    for (Weights* leaf : reached.leaves) {
        leaf->abandon_lanes();
        leaf->clear_gradient();
    }
}

}  // namespace

void backward(Value& root, const float* seed, StepLog* log) {
    const Reached reached(root);
    const Schedule plan = forward_steps(reached);
    const BufferRef buffer(make_buffer(root.size));
    std::copy_n(seed, root.size, buffer->data);
    try {
        deliver(root, buffer->data, buffer.get());
        for (std::size_t i = plan.step_count(); i-- > 0;) {
            poll();
            StepTimer timer(log, plan.step(i), true);
            run_step(plan.step(i));
        }
        for (Weights* leaf : reached.leaves) leaf->close_lanes();
    } catch (...) {
        abandon(reached);
        throw;
    }
}

}  // namespace plait
