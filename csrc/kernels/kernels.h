// The arithmetic, as a table of functions that is compiled once for each instruction set.
//
// Every kernel gives an element the same bits wherever it lies in a call, which is why batching
// changes no value.
#pragma once

#include <cstdint>
#include <vector>

#include "space.h"

namespace plait {

constexpr int max_contrasted = 64;  // rows in one call of `contrast`
constexpr int widest_vector = 16;   // its widths are multiples of this

struct Matrix {
    const float* data;
    Index row_stride, column_stride;

    bool operator==(const Matrix&) const = default;
};

// What the operands of a product are rounded to. Its sums are always float32.
enum class Precision { float32, bfloat16 };

// c[m, n] = start + a[m, k] b[k, n]. Rows of `c` and `start` are contiguous; no `start` means zero.
struct Product {
    Index m, n, k;
    Matrix a, b;
    float* c;
    Index c_stride;
    const float* start;
    Index start_stride;
    Precision precision = Precision::float32;
};

// One optimiser step. The gradient g is first replaced by scale g + l2 w + l1 sign(w).
struct Update {
    enum Rule { sgd, momentum, nesterov, adagrad, adam } rule;
    float rate, scale, l1, l2;
    float shrink;  // multiplies the weights: decoupled weight decay
    float beta1, beta2, epsilon;
};

// Many optimiser steps with no gradient, as one. For a weight w with moments m and v,
//     w = weight . (w, m) - the sum over the terms of rate m / (sqrt(v) + epsilon);  m = first . (w, m);  v = second v.
struct Drift {
    struct Term {
        float rate, epsilon;
    };
    float weight[2], first[2], second;
    const Term* terms;
    Index term_count;
};

struct Kernels {
    const char* isa;
    Index lanes;  // floats in a vector
    Index panel;  // columns in a panel of a packed matrix

    // Null if there is no function of that name.
    MapKernel (*find_map)(const char* name);
    // Copies b[k, n] into panels of [k, panel]; the last is narrower, and padded to whole vectors.
    void (*pack)(Matrix b, Index k, Index n, float* packed);
    // Reads `packed` for `product.b`. If that is null it reads the rows of `b` where they lie, in whole
    // vectors: they must be contiguous, and it must be safe to read a cache line past their ends.
    void (*multiply)(const Product& product, const float* packed);
    // Passes over the zeros of `a`. The rows of `b` must be contiguous, and `k` at least one.
    void (*multiply_sparse)(const Product& product);
    // Also zeroes the gradient. `first` and `second` are the optimiser's moments.
    void (*update)(const Update&, float* weights, float* gradient, float* first, float* second, Index count);
    // A moment that is null is zero.
    void (*drift)(const Drift&, float* weights, float* first, float* second, Index count);
    // Zero with probability threshold / 2^24, and elsewhere the value that keeps the mean at one.
    void (*dropout_mask)(float* mask, Index count, std::uint64_t key, Index threshold);
    // Multiples of 2^-24, from zero up to but not including one.
    void (*uniform)(float* values, Index count, std::uint64_t key);
    // A step of logistic regression that tells the first of `rows` from the others by their products with `input`.
    // It moves the rows, adds the move for the input to `change`, which may be the input itself, and returns the loss.
    float (*contrast)(const float* input, float* const* rows, int count, Index width, float rate, float* change);
    // Does about `count` multiply-adds in registers, and nothing else: the peak that benchmarks compare with.
    float (*spin)(Index count, float seed);
};

// The table in use: the widest that this processor runs, or the one that PLAIT_ISA names.
extern const Kernels* kernels;
void choose_kernels();

// The tables that this processor runs, widest first.
std::vector<const Kernels*> supported_kernels();

}  // namespace plait
