// softmax(Q K' + bias) V for each head, a block of queries and a block of keys at a time, so that the scores of all the
// pairs never exist together. plait/_ops/attention.py says what it computes.
#pragma once

#include <functional>
#include <span>

#include "graph/program.h"

namespace plait {

// Of one member. The last axis of each array is contiguous.
struct Attention {
    struct Heads {
        const float* data;
        Index row_stride, head_stride;

        const float* at(Index row, Index head) const { return data + row * row_stride + head * head_stride; }
    };

    Index query_count, key_count, heads, key_heads, size, value_size;
    bool causal;
    Index window;    // zero for none
    bool may_round;  // to int8, if it is long and sees every key
    Heads queries, keys, values;
    Heads bias;      // perhaps with no data
    Heads gradient;  // of the result, for the derivative
    bool bias_learns;
    // The result, [queries, heads, value size]. Or, end to end and as dense arrays, the gradients of the queries, keys
    // and values, and of a bias that learns as [heads, queries, keys].
    float* out;
};

Attention attention_of(const Instruction& instruction, const Index* integers,
                       const std::function<float*(std::size_t)>& operand);

void attend(std::span<const Attention> all);
void differentiate(std::span<const Attention> all);

}  // namespace plait
