// The optimiser's steps that the rows of a table have missed.
//
// A row with no gradient still moves, by its momentum and by weight decay. Passing over a large table at every step
// would cost more than the rest of training, so a row takes all the steps that it has missed when it is next read.
#pragma once

#include <atomic>
#include <memory>
#include <unordered_map>
#include <vector>

#include "kernels/kernels.h"
#include "threads.h"

namespace plait {

// An optimiser's arrays for one parameter. They are as large as it is, or null if the rule has none.
struct Moments {
    float *first, *second;
    std::shared_ptr<void> owner;
};

// By momentum, or by a penalty on the weights.
bool moves_without_gradient(const Update& update);

// Whether many steps with no gradient can be taken as one.
bool can_wait(const Update& update);

// Any number of threads may catch up at once, but none may while a step is added.
class Backlog {
  public:
    Backlog(float* weights, Index rows, Index width, Moments moments, Update::Rule rule);

    // Whether a step can join those that wait.
    bool accepts(const Update& update, const Moments& moments) const;
    // The rows that are listed have caught up and then taken this step. The others miss it.
    void add(const Update& update, const std::vector<std::int32_t>& rows);

    void catch_up_row(Index row);
    // The rows in which these weights lie.
    void catch_up(const float* weights, Index count);
    void catch_up_all();

  private:
    struct Missed {
        Drift drift;
        std::vector<Drift::Term> terms;
    };

    bool is_empty() const { return is_empty_.load(std::memory_order_acquire); }
    const Drift& drift_since(std::size_t step);
    void move(Index row);

    float* const weights_;
    const Index width_;
    const Moments moments_;
    const Update::Rule rule_;
    std::vector<Update> steps_;
    std::vector<std::atomic<std::uint16_t>> taken_;   // how many of the steps each row has taken
    std::unordered_map<std::size_t, Missed> missed_;  // by that number
    std::atomic<bool> is_empty_{true};
    SpinLock lock_;
};

}  // namespace plait
