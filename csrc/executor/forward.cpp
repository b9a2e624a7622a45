#include <algorithm>

#include "executor/buffer.h"
#include "executor/executor.h"
#include "executor/frame.h"
#include "graph/pending.h"
#include "system/threads.h"

namespace plait {
namespace {

std::atomic<std::uint64_t> nodes_run{0};

void run_joins(Members members) {
    for (Node* node : members) {
        float* next = node->outputs[0].data;
        for (const Value* part : node->inputs) catch_up(part->weights);
        for (const Value* part : node->inputs) next = std::copy_n(part->data, part->size, next);
    }
}

void run_calls(Members members) {
    const Pass& pass = members[0]->program->forward;
    const Needs needs = members[0]->training ? ~Needs(0) : for_outputs;
    Parts(pass, members, true).each([&](std::size_t, Members part, int lane) {
        Frame(pass, part, needs, lane, [&](const Register& reg, std::size_t i) {
            return reg.home == Register::input ? part[i]->inputs[reg.index]->data : part[i]->kept(reg.index);
        }).run();
    });
}

bool has_failed_input(const Node& node) {
    return std::any_of(node.inputs.begin(), node.inputs.end(), [](const Value* input) {
        return input->node->state.load(std::memory_order_acquire) == Node::failed;
    });
}

}  // namespace

StepTimer::StepTimer(StepLog* log, Members members, bool backward) : log_(log) {
    if (!log) return;
    const Node& first = *members[0];
    std::string label = "join(";
    const Type& type = first.outputs[0].type;
    for (int axis = 0; axis < type.rank; ++axis)
        label.append(axis ? ", " : "[").append(type.is_length(axis) ? "n" : std::to_string(type.shape[axis]));
    const Shared<Program>& program = first.program;
    std::size_t calls = 0;
    for (const Node* member : members) calls += 1 + member->twins;
    log->push_back({program ? program->label : label + "])", program ? program->serial : first.outputs[0].type_hash,
                    first.signature, calls, first.alone, backward, 0});
    start_ = std::chrono::steady_clock::now();
}

StepTimer::~StepTimer() {
    if (log_) log_->back().seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

Evaluation::~Evaluation() {
    for (Node* node : claimed_) {
        if (!node) continue;
        vacate(*node);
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
        retain(node)->state.store(Node::claimed, std::memory_order_relaxed);
        node->visit.store(visit_, std::memory_order_relaxed);
    }
    return true;
}

bool Evaluation::claim_pending(bool of_all_threads) {
    const std::span<Node* const> pending = pending_nodes();
    const std::thread::id self = std::this_thread::get_id();
    for (std::size_t i = 0; i < pending.size(); ++i) {
        look_ahead(pending, i);
        if (pending[i] && (of_all_threads || pending[i]->author == self) && !claim(pending[i])) return false;
    }
    return true;
}

void Evaluation::run(StepLog* log) {
    const Schedule plan = schedule(claimed_, visit_);
    for (std::size_t i = 0; i < plan.step_count(); ++i) {
        poll();
        const Members members = plan.step(i);
        if (i + 1 < plan.step_count()) plan.prefetch_step(i + 1);
        StepTimer timer(log, members, false);
        if (any_failed_ &&
            std::any_of(members.begin(), members.end(), [](Node* node) { return has_failed_input(*node); }))
            run_apart(members);
        else
            run_step(members);
    }
    if (error_) std::rethrow_exception(error_);
}

void Evaluation::run_step(Members members) {
    try {
        house(members);
        members[0]->kind == Node::join ? run_joins(members) : run_calls(members);
    } catch (const std::exception&) {
        for (Node* node : members) vacate(*node);
        if (members.size() > 1) return run_apart(members);  // to find which of them it was
        if (!error_) error_ = std::current_exception();
        return finish(members, Node::failed);
    }
    finish(members, Node::done);
}

void Evaluation::run_apart(Members members) {
    for (Node* const& node : members) has_failed_input(*node) ? finish({&node, 1}, Node::failed) : run_step({&node, 1});
}

void Evaluation::finish(Members members, Node::State state) {
    any_failed_ |= state == Node::failed;
    const std::uint64_t first = nodes_run.fetch_add(members.size(), std::memory_order_relaxed);
    for (std::int32_t turn = 0; Node* node : members) {
        node->evaluation = visit_;
        node->turn = turn;
        node->order = first + turn++;
        if (!node->training || state == Node::failed) release_inputs(*node);
        claimed_[node->position] = nullptr;
        node->state.store(state, std::memory_order_release);
        release(node);
    }
}

}  // namespace plait
