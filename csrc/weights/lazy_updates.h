// Lazy updates: the optimiser's steps that the rows of a table have missed.
//
// A row with no gradient still moves, by its momentum and by weight decay. Passing over a large table at every step
// would cost more than the rest of training, so a row takes all the steps that it has missed when it is next read.
// It takes them from where its last gradient left it, so reading it between the two changes no bit of the result.
#pragma once

#include <atomic>
#include <memory>
#include <unordered_map>
#include <vector>

#include "kernels/kernels.h"
#include "system/threads.h"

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
class LazyUpdates {
  public:
    LazyUpdates(float* weights, Index rows, Index width, Moments moments, Update::Rule rule);

    // Whether a step can join those that wait.
    bool accepts(const Update& update, const Moments& moments) const;
    // The rows that are listed have been flushed, and then take this step. The others miss it.
    void add(const Update& update, const std::vector<std::int32_t>& rows);

    // Brings the rows in which these weights lie up to date, for a reader.
    void catch_up(const float* weights, Index count);
    void catch_up_all();
    // Brings the moments up to date too, and counts later steps from here.
    void flush(Index row);
    void flush_all();

  private:
    struct Row {
        std::uint16_t moment_steps = 0;              // how many of the steps its moments have taken
        std::atomic<std::uint16_t> weight_steps{0};  // and its weights
        std::unique_ptr<float[]> saved;              // its weights as they were last flushed, if they have moved since
    };
    struct Missed {
        Drift drift;
        std::vector<Drift::Term> terms;
    };

    const Drift& drift_since(std::size_t step);
    std::pair<float*, float*> moments_of(Index row, const Drift& drift) const;
    void catch_up_row(Index row);

    float* const weights_;
    const Index width_;
    const Moments moments_;
    const Update::Rule rule_;
    std::vector<Update> steps_;
    std::vector<Row> rows_;
    std::vector<float> spare_moments_;
    std::unordered_map<std::size_t, Missed> missed_;  // by the number of steps that were not missed
    std::atomic<bool> all_caught_up_{true};
    bool all_flushed_ = true;
    SpinLock lock_;
};

}  // namespace plait
