#include <algorithm>

#include "executor/buffer.h"
#include "executor/executor.h"
#include "executor/frame.h"
#include "graph/absorbing.h"
#include "graph/pending.h"
#include "system/threads.h"

namespace plait {
namespace {

std::atomic<std::uint64_t> nodes_run{0};

void run_joins(Members members) {
    for (std::size_t i = 0; i < members.size(); ++i) {
        look_ahead(members, i);
        if (i + 1 < members.size() && members[i + 1]->inputs.size() <= 4)
            for (const Value* part : members[i + 1]->inputs) prefetch(part->data, part->size, 256);
        Node& node = *members[i];
        const bool has_first = node.appends && allocate_growing(node);
        float* next = node.outputs[0].data + (has_first ? node.inputs[0]->size : 0);
        for (const Value* part : node.inputs) catch_up(part->weights);
        for (const Value* part : node.inputs.subspan(has_first)) next = std::copy_n(part->data, part->size, next);
    }
}

void run_calls(Members members) {
    const Pass& pass = members[0]->program->forward;
    const Needs needs = members[0]->training ? ~Needs(0) : for_outputs;
    Parts(pass, members, true).each([&](std::size_t, Members part, int shard) {
        Frame(pass, part, needs, shard, [&](const Register& reg, std::size_t i) {
            return reg.storage == Register::input ? part[i]->inputs[reg.index]->data : part[i]->kept(reg.index);
        }).run();
    });
}

bool has_failed_input(const Node& node) {
    return std::any_of(node.inputs.begin(), node.inputs.end(), [](const Value* input) {
        return input->node->state.load(std::memory_order_acquire) == Node::failed;
    });
}

std::string label_of_join(const Node& node) {
    const Type& type = node.outputs[0].type;
    std::string label = node.appends ? "append(" : "join(";
    for (int axis = 0; axis < type.rank; ++axis) {
        label += axis ? ", " : "[";
        label += type.is_length(axis) ? "n" : std::to_string(type.shape[axis]);
    }
    return label + "])";
}

}  // namespace

GroupTimer::GroupTimer(GroupLog* log, Members members, bool backward) : log_(log) {
    if (!log) return;
    const Node& first = *members[0];
    const Shared<Program>& program = first.program;
    std::size_t calls = 0;
    for (const Node* member : members) calls += 1 + member->repeats;
    const std::string label = program ? program->label : label_of_join(first);
    const std::uint64_t serial = program ? program->serial : first.outputs[0].type_hash + first.appends;
    log->push_back({label, serial, first.signature, calls, first.unbatched, backward, 0});
    start_ = std::chrono::steady_clock::now();
}

GroupTimer::~GroupTimer() {
    if (log_) log_->back().seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

Evaluation::~Evaluation() {
    for (Node* node : claimed_) {
        if (!node) continue;
        release_arrays(*node);
        add_pending(*node);
        release(node);
    }
}

bool Evaluation::claim(Node* root) {
    struct Visit {
        Node* node;
        std::size_t next_input;
    };
    static std::vector<Visit> path;
    path.clear();
    const auto enter = [&](Node* node) {
        const Node::State state = node->state.load(std::memory_order_acquire);
        any_failed_ |= state == Node::failed;
        if (state == Node::pending) path.push_back({node, 0});
        return state != Node::claimed || node->visit.load(std::memory_order_relaxed) == visit_;
    };
    if (!enter(root)) return false;
    while (!path.empty()) {
        Node* node = path.back().node;
        if (path.back().next_input < node->inputs.size()) {
            if (!enter(node->inputs[path.back().next_input++]->node)) return false;
            continue;
        }
        path.pop_back();
        claimed_.push_back(node);
        remove_pending(*node);
        retain(node);
        node->state.store(Node::claimed, std::memory_order_relaxed);
        node->visit.store(visit_, std::memory_order_relaxed);
    }
    return true;
}

bool Evaluation::claim_pending(bool of_all_threads) {
    absorb_functions();
    const std::span<Node* const> pending = pending_nodes();
    const std::thread::id self = std::this_thread::get_id();
    for (std::size_t i = 0; i < pending.size(); ++i) {
        look_ahead(pending, i);
        if (pending[i] && (of_all_threads || pending[i]->thread == self) && !claim(pending[i])) return false;
    }
    return true;
}

void Evaluation::run(GroupLog* log) {
    const Schedule plan = schedule(claimed_, visit_);
    for (std::size_t i = 0; i < plan.group_count(); ++i) {
        poll();
        const Members members = plan.group(i);
        plan.prefetch_groups(i + 1, i + 2);
        GroupTimer timer(log, members, false);
        if (any_failed_ &&
            std::any_of(members.begin(), members.end(), [](Node* node) { return has_failed_input(*node); }))
            run_apart(members);
        else
            run_group(members);
    }
    if (error_) std::rethrow_exception(error_);
}

void Evaluation::run_group(Members members) {
    try {
        if (!members[0]->appends) allocate_arrays(members);
        if (members[0]->kind == Node::join)
            run_joins(members);
        else
            run_calls(members);
    } catch (const std::exception&) {
        for (Node* node : members) release_arrays(*node);
        if (members.size() > 1) return run_apart(members);  // to find which of them it was
        if (!error_) error_ = std::current_exception();
        return finish(members, Node::failed);
    }
    finish(members, Node::done);
}

void Evaluation::run_apart(Members members) {
    for (Node* const& node : members) {
        const Members only(&node, 1);
        if (has_failed_input(*node))
            finish(only, Node::failed);
        else
            run_group(only);
    }
}

void Evaluation::finish(Members members, Node::State state) {
    any_failed_ |= state == Node::failed;
    const std::uint64_t first = nodes_run.fetch_add(members.size(), std::memory_order_relaxed);
    for (std::int32_t index = 0; Node* node : members) {
        node->evaluation = visit_;
        node->member_index = index;
        node->order = first + index++;
        if (!node->training || state == Node::failed) release_inputs(*node);
        claimed_[node->position] = nullptr;
        node->state.store(state, std::memory_order_release);
        release(node);
    }
}

}  // namespace plait
