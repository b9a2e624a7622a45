#include "weights/lazy_updates.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <span>

#include "system/memory.h"

namespace plait {
namespace {

constexpr std::size_t most_steps = 1024;
constexpr double negligible = 1e-12;  // what is left of a moment
constexpr double tolerance = 1e-5;    // keeps the error of merging Adam's steps below that of rounding them

// Descent, with or without momentum, is linear in the weight and its velocity. So follow one unit of each.
Drift drift_of_descent(std::span<const Update> steps) {
    double weight[] = {1, 0}, velocity[] = {0, 1};
    for (const Update& u : steps) {
        for (int unit = 0; unit < 2; ++unit) {
            const double gradient = u.l2 * weight[unit];
            velocity[unit] = u.beta1 * velocity[unit] + gradient;
            const double step = u.rule == Update::nesterov ? gradient + u.beta1 * velocity[unit] : velocity[unit];
            weight[unit] = u.shrink * weight[unit] - u.rate * step;
        }
    }
    return {{float(weight[0]), float(weight[1])}, {float(velocity[0]), float(velocity[1])}, 0, nullptr, 0};
}

// Adam's moments m and v only decay, so each step is rate m / (sqrt(v) + epsilon) for some rate and epsilon.
// Neighbouring steps have nearly the same epsilon, and make one term with the mean of theirs.
Drift drift_of_adam(std::span<const Update> steps, std::vector<Drift::Term>& terms) {
    struct Run {
        double rate, weighted_epsilon, first_epsilon;
    };
    std::vector<Run> runs;
    double shrink = 1, first = 1, second = 1, total_rate = 0;
    for (bool moving = true; const Update& u : steps) {
        shrink *= u.shrink;
        first *= u.beta1;
        second *= u.beta2;
        total_rate *= u.shrink;
        if (u.shrink != 1)
            for (Run& run : runs) {
                run.rate *= u.shrink;
                run.weighted_epsilon *= u.shrink;
            }
        moving = moving && first * first > negligible * negligible * second;
        if (!moving || u.rate == 0) continue;
        const double scale = 1 / std::sqrt(second);
        const double rate = u.rate * first * scale;
        const double epsilon = u.epsilon * scale;
        total_rate += rate;
        const double gap = runs.empty() ? 0 : epsilon - runs.back().first_epsilon;
        if (runs.empty() || rate * gap * gap > tolerance * total_rate * epsilon * epsilon)
            runs.push_back({0, 0, epsilon});
        runs.back().rate += rate;
        runs.back().weighted_epsilon += rate * epsilon;
    }
    for (const Run& run : runs)
        if (run.rate > 0) terms.push_back({float(run.rate), float(run.weighted_epsilon / run.rate)});
    return {{float(shrink), 0}, {0, float(first)}, float(second), terms.data(), Index(terms.size())};
}

bool is_zero(const float* values, Index count) {
    return !values || std::all_of(values, values + count, [](float x) { return x == 0; });
}

}  // namespace

bool moves_without_gradient(const Update& u) {
    return (u.rule != Update::sgd && u.rule != Update::adagrad) || u.l1 != 0 || u.l2 != 0 || u.shrink != 1;
}

bool can_wait(const Update& u) {
    if (u.l1 != 0 || u.rule == Update::adagrad) return false;
    return u.rule != Update::adam || (u.l2 == 0 && u.shrink > 0 && u.beta1 * u.beta1 < u.beta2);
}

LazyUpdates::LazyUpdates(float* weights, Index rows, Index width, Moments moments, Update::Rule rule)
    : weights_(weights),
      width_(width),
      moments_(std::move(moments)),
      rule_(rule),
      rows_(std::size_t(rows)),
      spare_moments_(std::size_t(2 * width)) {}

bool LazyUpdates::accepts(const Update& update, const Moments& moments) const {
    return !all_flushed_ && steps_.size() < most_steps && update.rule == rule_ && moments.first == moments_.first;
}

void LazyUpdates::add(const Update& update, const std::vector<std::int32_t>& rows) {
    steps_.push_back(update);
    for (Index row : rows) {
        rows_[row].moment_steps = std::uint16_t(steps_.size());
        rows_[row].weight_steps.store(rows_[row].moment_steps, std::memory_order_relaxed);
    }
    missed_.clear();
    all_caught_up_ = false;
    all_flushed_ = false;
}

const Drift& LazyUpdates::drift_since(std::size_t step) {
    if (const auto known = missed_.find(step); known != missed_.end()) return known->second.drift;
    const auto steps = std::span(steps_).subspan(step);
    Missed missed;
    missed.drift = rule_ == Update::adam ? drift_of_adam(steps, missed.terms) : drift_of_descent(steps);
    const auto entry = missed_.emplace(step, std::move(missed)).first;
    return entry->second.drift;
}

// Null if they stay zero. Those of a row that has never had a gradient take no memory until they are written.
std::pair<float*, float*> LazyUpdates::moments_of(Index row, const Drift& drift) const {
    float* first = moments_.first ? moments_.first + row * width_ : nullptr;
    float* second = moments_.second ? moments_.second + row * width_ : nullptr;
    for (const float* moment : {first, second})
        if (moment) prefetch(moment, width_);
    if (drift.first[0] == 0 && is_zero(first, width_) && is_zero(second, width_)) return {};
    return {first, second};
}

void LazyUpdates::catch_up_row(Index index) {
    Row& row = rows_[index];
    if (row.weight_steps.load(std::memory_order_acquire) == steps_.size()) return;
    FlushDenormals no_denormals;
    std::lock_guard hold(lock_);
    if (row.weight_steps.load(std::memory_order_relaxed) == steps_.size()) return;
    const Drift& drift = drift_since(row.moment_steps);
    const auto [first, second] = moments_of(index, drift);
    float* weights = weights_ + index * width_;
    if (row.saved || first || drift.weight[0] != 1) {
        if (row.saved) {
            std::copy_n(row.saved.get(), width_, weights);
        } else {
            row.saved.reset(new float[width_]);
            std::copy_n(weights, width_, row.saved.get());
        }
        const auto copy_of = [&](const float* moment, float* spare) -> float* {
            if (!moment) return nullptr;
            std::copy_n(moment, width_, spare);
            return spare;
        };
        kernels->drift(drift, weights, copy_of(first, &spare_moments_[0]), copy_of(second, &spare_moments_[width_]),
                       width_);
    }
    row.weight_steps.store(std::uint16_t(steps_.size()), std::memory_order_release);
}

void LazyUpdates::catch_up(const float* weights, Index count) {
    const Index start = weights - weights_;
    for (Index row = start / width_; row * width_ < start + count; ++row) catch_up_row(row);
}

void LazyUpdates::catch_up_all() {
    if (all_caught_up_) return;
    catch_up(weights_, Index(rows_.size()) * width_);
    all_caught_up_ = true;
}

void LazyUpdates::flush(Index index) {
    catch_up_row(index);
    FlushDenormals no_denormals;
    std::lock_guard hold(lock_);
    Row& row = rows_[index];
    if (const std::unique_ptr<float[]> saved = std::move(row.saved)) {
        Drift drift = drift_since(row.moment_steps);
        drift.term_count = 0;  // the weights have moved already
        const auto [first, second] = moments_of(index, drift);
        if (first) kernels->drift(drift, saved.get(), first, second, width_);
    }
    row.moment_steps = std::uint16_t(steps_.size());
}

void LazyUpdates::flush_all() {
    if (all_flushed_) return;
    for (Index row = 0; row < Index(rows_.size()); ++row) flush(row);
    all_caught_up_ = true;
    all_flushed_ = true;
}

}  // namespace plait
