#include "learners/word2vec.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "system/threads.h"

namespace plait {
namespace {

// One thread's pass over its share of the text.
class Pass {
  public:
    Pass(const Word2Vec& model, std::uint64_t seed)
        : model_(model), state_(seed), mean_(model.width), change_(model.width), upcoming_(model.negatives) {
        for (float*& negative : upcoming_) negative = draw_negative();
    }

    double run(std::span<const std::int32_t> text) {
        for (const std::int32_t word : text) {
            if (word < 0)
                learn_line();
            else if (random_below(1 << 24) < model_.keep[checked(word)] * (1 << 24))
                line_.push_back(word);
        }
        learn_line();
        return loss_;
    }

  private:
    void learn_line() {
        const Index length = line_.size();
        for (Index centre = 0; centre < length; ++centre) {
            const Index reach = 1 + random_below(model_.window);  // so nearer words count more often
            neighbours_.clear();
            for (Index i = std::max<Index>(0, centre - reach); i < std::min(length, centre + reach + 1); ++i)
                if (i != centre) neighbours_.push_back(model_.vectors + line_[i] * model_.width);
            if (!neighbours_.empty()) model_.cbow ? predict_from_mean(line_[centre]) : predict_from_each(line_[centre]);
        }
        line_.clear();
    }

    void predict_from_each(Index word) {
        for (float* neighbour : neighbours_) {
            choose_rows(word);
            contrast(neighbour, neighbour);
        }
    }

    void predict_from_mean(Index word) {
        choose_rows(word);
        std::ranges::fill(mean_, 0);
        std::ranges::fill(change_, 0);
        const float share = 1.f / neighbours_.size();
        for (const float* neighbour : neighbours_)
            for (Index i = 0; i < model_.width; ++i) mean_[i] += share * neighbour[i];
        contrast(mean_.data(), change_.data());
        for (float* neighbour : neighbours_)
            for (Index i = 0; i < model_.width; ++i) neighbour[i] += change_[i];
    }

    // Negative samples are drawn an update ahead, so that their rows have time to reach the cache.
    void choose_rows(Index word) {
        rows_[0] = model_.contexts + word * model_.width;
        row_count_ = 1;
        for (float*& negative : upcoming_) {
            if (negative != rows_[0]) rows_[row_count_++] = negative;
            negative = draw_negative();
            for (Index i = 0; i < model_.width; i += widest_vector) __builtin_prefetch(negative + i, 1);
        }
    }

    float* draw_negative() {
        return model_.contexts + checked(model_.noise[random_below(model_.noise.size())]) * model_.width;
    }

    void contrast(const float* input, float* change) {
        loss_ += kernels->contrast(input, rows_, row_count_, model_.width, model_.rate, change);
    }

    Index checked(std::size_t word) const {
        if (word >= model_.keep.size()) throw std::out_of_range("there is no such word");
        return word;
    }

    // The high half of Knuth's linear congruential generator, scaled.
    Index random_below(std::uint32_t bound) {
        state_ = state_ * 6364136223846793005u + 1442695040888963407u;
        return (state_ >> 32) * bound >> 32;
    }

    const Word2Vec model_;
    std::uint64_t state_;
    std::vector<std::int32_t> line_;
    std::vector<float*> neighbours_;
    std::vector<float> mean_, change_;
    std::vector<float*> upcoming_;
    float* rows_[max_contrasted];
    int row_count_ = 0;
    double loss_ = 0;
};

constexpr Index fewest_words_a_task = 2000;

}  // namespace

double learn_vectors(const Word2Vec& model, std::span<const std::int32_t> text, std::uint64_t seed) {
    std::vector<double> losses(std::clamp<Index>(text.size() / fewest_words_a_task, 1, thread_count()));
    in_parallel(losses.size(), [&](int task) {
        const FlushDenormals flush;
        const auto [begin, end] = share_of(text.size(), 1, task, losses.size());
        losses[task] = Pass(model, seed + task * 0x9e3779b97f4a7c15u).run(text.subspan(begin, end - begin));
    });
    return std::accumulate(losses.begin(), losses.end(), 0.0);
}

}  // namespace plait
