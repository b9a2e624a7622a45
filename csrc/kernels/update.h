// The optimisers' rules, each one pass over weights, gradient and moments.
#pragma once

#include "kernels.h"
#include "rows.h"

namespace plait {
namespace {

// Good to the last two bits. In AVX-512 an exact root would take longer than all the rest of a step.
PLAIT_INLINE Floats quick_root(Floats x) {
#if defined(__AVX512F__)
    const Floats inverse = _mm512_maskz_rsqrt14_ps(0xffff, x), root = x * inverse;
    const Floats better = fused(fused(-root, root, x), 0.5f * inverse, root);  // a step of Newton's method
    return better == better ? better : x;                                      // zero and infinity are their own roots
#else
    return square_root(x);
#endif
}

template <Update::Rule rule>
void update_by(const Update u, float* weights, float* gradient, float* first, float* second, Index size) {
    each_vector(size, [&](Index i, int count) PLAIT_LAMBDA {
        const Floats w = load(weights + i, count);
        Floats g = load(gradient + i, count) * u.scale;
        if (u.l2 != 0) g += u.l2 * w;
        if (u.l1 != 0) g += u.l1 * sign(w);
        Floats step = g;
        if constexpr (rule == Update::momentum || rule == Update::nesterov) {
            const Floats velocity = u.beta1 * load(first + i, count) + g;
            store(first + i, velocity, count);
            step = rule == Update::nesterov ? g + u.beta1 * velocity : velocity;
        } else if constexpr (rule == Update::adagrad) {
            const Floats squares = fused(g, g, load(first + i, count));
            store(first + i, squares, count);
            step = g / (quick_root(squares) + u.epsilon);
        } else if constexpr (rule == Update::adam) {
            const Floats mean = fused(splat(u.beta1), load(first + i, count), (1 - u.beta1) * g);
            const Floats square = fused(splat(u.beta2), load(second + i, count), (1 - u.beta2) * g * g);
            store(first + i, mean, count);
            store(second + i, square, count);
            step = mean / (quick_root(square) + u.epsilon);
        }
        store(weights + i, fused(splat(-u.rate), step, w * u.shrink), count);
        store(gradient + i, Floats{}, count);
    });
}

void update(const Update& u, float* weights, float* gradient, float* first, float* second, Index size) {
    static constexpr decltype(&update_by<Update::sgd>) rules[] = {update_by<Update::sgd>, update_by<Update::momentum>,
                                                                  update_by<Update::nesterov>,
                                                                  update_by<Update::adagrad>, update_by<Update::adam>};
    rules[u.rule](u, weights, gradient, first, second, size);
}

void drift(const Drift& given, float* weights, float* first, float* second, Index size) {
    const Drift d = given;
    each_vector(size, [&](Index i, int count) PLAIT_LAMBDA {
        const Floats w = load(weights + i, count), m = first ? load(first + i, count) : Floats{};
        Floats move = d.weight[1] * m;
        if (second) {
            const Floats v = load(second + i, count), root = square_root(v);
            for (Index k = 0; k < d.term_count; ++k) move -= d.terms[k].rate * m / (root + d.terms[k].epsilon);
            store(second + i, d.second * v, count);
        }
        if (first) store(first + i, fused(splat(d.first[0]), w, d.first[1] * m), count);
        store(weights + i, fused(splat(d.weight[0]), w, move), count);
    });
}

}  // namespace
}  // namespace plait
