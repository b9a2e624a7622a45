// The softmax in running form (Milakov and Gimelshein, 2018), for attention.
#pragma once

#include "functions.h"
#include "kernels.h"

namespace plait {
namespace {

// Scores of minus infinity at the end change no bits, so a row has the same softmax however long its text goes on.
float exponentiate(RunningSoftmax& softmax, float* scores, Index count) {
    Floats highest = splat(softmax.largest);
    for (Index i = 0; i < count; i += lanes) highest = load(scores + i) > highest ? load(scores + i) : highest;
    const float largest = fold(highest, [](Floats a, Floats b) { return a > b ? a : b; });
    const float shift = largest > -infinity ? largest : 0;
    Floats sum{};
    for (Index i = 0; i < count; i += lanes) {
        const Floats weights = decay(load(scores + i) - shift);
        store(scores + i, weights);
        sum += weights;
    }
    const float rescale = softmax.total == 0 ? 0 : decay(splat(softmax.largest - shift))[0];
    softmax = {largest, softmax.total * rescale + fold(sum, [](Floats a, Floats b) { return a + b; })};
    return rescale;
}

}  // namespace
}  // namespace plait
