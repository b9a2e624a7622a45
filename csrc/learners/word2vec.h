// Skip-gram and CBOW with negative sampling (Mikolov et al. 2013). Threads share the weights with no locks (Recht et
// al. 2011): now and then one overwrites another's update, which does no harm but makes runs differ.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/kernels.h"

namespace plait {

struct Word2Vec {
    float *vectors, *contexts;  // each [words, width]
    Index width;
    std::span<const float> keep;          // for each word, the chance that it survives subsampling
    std::span<const std::int32_t> noise;  // negative samples are drawn evenly from these words
    int window, negatives;
    bool cbow;
    float rate;
};

// `text` holds words, and a negative number at the end of each line. Returns the summed loss.
double learn_vectors(const Word2Vec& model, std::span<const std::int32_t> text, std::uint64_t seed);

}  // namespace plait
