// Forward and backward evaluation. Nothing here needs the GIL, unless it says so.
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "executor/schedule.h"

namespace plait {

// What `poll` throws. It stops the work and blames no node.
struct Interrupted {
    std::exception_ptr cause;
};

struct GroupRecord {
    std::string label;
    std::uint64_t program, signature;
    std::size_t calls;
    bool unbatched, backward;
    double seconds;
};
using GroupLog = std::vector<GroupRecord>;

// Adds a group to a log, if there is one, with the time until the end of the scope.
class GroupTimer {
  public:
    GroupTimer(GroupLog* log, Members members, bool backward);
    GroupTimer(const GroupTimer&) = delete;
    ~GroupTimer();

  private:
    GroupLog* log_;
    std::chrono::steady_clock::time_point start_;
};

// One round of computing pending nodes. Those it does not get to are pending again when it ends.
class Evaluation {
  public:
    Evaluation() = default;
    Evaluation(const Evaluation&) = delete;
    ~Evaluation();

    // Claims a node and all that it waits for, with the GIL held. False if another evaluation has one of them.
    bool claim(Node* root);
    bool claim_pending(bool of_all_threads);
    bool empty() const { return claimed_.empty(); }

    // A node that raises an error fails, with all that depends on it; the rest are computed before the
    // first error is rethrown.
    void run(GroupLog* log);

  private:
    void run_group(Members members);
    void run_apart(Members members);
    void finish(Members members, Node::State state);

    const std::uint64_t visit_ = new_visit();
    std::vector<Node*> claimed_;  // each with a reference; null once it is finished
    std::exception_ptr error_;
    bool any_failed_ = false;
};

// Adds the gradient of `root`, which has been computed, to the leaves that it depends on. One thread at a time.
// If it is interrupted, those leaves are left with no gradient rather than part of one.
// If there is an `observer` it is shown each value on the way, once its gradient is whole, and the leaves keep what
// they had. An output that the gradient flows through only inside its node is shown with none.
using Observer = std::function<void(const Value&)>;
void backward(Value& root, const float* seed, GroupLog* log, const Observer& observer);

}  // namespace plait
