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

// What the operands of a product are rounded to. Its sums are float32. Only frozen weights are multiplied in int8.
enum class Precision { float32, bfloat16, int8 };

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

// The kernels of one kind of matrix product.
struct ProductKernels {
    const char* isa;
    Index panel;
    // A packed column is padded with zeros to a multiple of `depth_unit` values, which take `unit_floats` floats.
    // A product that is cut along k at `slice_depth`, rounded up to such a multiple, has the bits of the whole.
    Index depth_unit, unit_floats;
    // As in `Kernels`, but only float32 can read a `b` that is not packed.
    void (*pack)(Matrix b, Index k, Index n, float* packed);
    void (*multiply)(const Product& product, const float* packed);

    Index column_floats(Index k) const { return (k + depth_unit - 1) / depth_unit * unit_floats; }
};

// What frozen weights are kept in.
enum class Format { float32, bfloat16, float16, int8 };

// A matrix in any format has the panels of `Kernels::pack`, but a lane of 32 bits may hold several values of its
// column. So `product` has no `pack`: a panel of floats is encoded, a vector of columns at a time.
struct FormatKernels {
    ProductKernels product;
    void (*encode)(const float* from, Index k, Index panel_width, float* to);
    void (*decode)(const float* from, Index k, Index panel_width, float* to, Index to_stride);
    // From a plain array of such numbers, which need not be aligned. There are none in int8.
    void (*widen)(const char* from, Index count, float* to);
    // The product in int8 takes each row of its `a` as the groups that this writes. It may read `spare_rows` more.
    void (*quantise)(Matrix row, Index k, float* to);
};
constexpr Index group_size = 64, quantised_group_floats = group_size / 4 + 5, spare_rows = 16;

// The softmax of a row that comes a piece at a time.
struct RunningSoftmax {
    float largest, total;  // of the exponentials of the scores less the largest
};

// A matrix whose rows lie anywhere, and may overlap.
struct Rows {
    float* data;
    const Index* offsets;

    float* operator[](Index row) const { return data + offsets[row]; }
};

// c[m, n] = start + a[m, k] b[k, n], where column p of `a` is `a_columns[p]` on from the start of each row. The rows
// of `c` are written in turn, so if `start` is `c` they may overlap. A `start` with no data means zero.
struct IndexedProduct {
    Index m, n, k;
    Rows a;
    const Index* a_columns;
    Rows b, c, start;
};

using Mask = std::uint64_t;  // a bit for each of so many elements of a row
constexpr Index mask_bits = 64;

// Winograd's algorithm turns a tile of each of these into 6 x 6 points, at which they are simply multiplied.
enum class TileOf { results, windows, filters };
constexpr int tile_side = 4, filter_side = 3, point_side = tile_side + filter_side - 1;

struct Tile {
    float* data;
    int rows, columns;  // fewer at an edge: the rest is read as zero, and is not written
};

// Tiles of [rows, columns, channels], and their points as [point, tile, channels rounded up to whole vectors].
struct Tiles {
    const Tile* each;
    Index count, channels, row_stride, column_stride;
    float* points;
    Index point_stride, tile_stride;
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
    const FormatKernels* formats;  // but for int8, which has instruction sets of its own
    // Passes over the zeros of `a`. Its rows or columns must be contiguous, as must the rows of `b`; `k` is not zero.
    void (*multiply_sparse)(const Product& product);
    void (*multiply_indexed)(const IndexedProduct& product);
    // Says which elements of a[rows, columns] are not zero, row by row or column by column. Each starts a new mask.
    void (*mark_nonzeros)(Rows a, Index rows, Index columns, bool by_columns, Mask* masks);
    // With only the elements of `a` that are marked, row by row.
    void (*multiply_marked)(const IndexedProduct& product, const Mask* masks);
    void (*to_points)(TileOf, const Tiles&);
    // The transpose of that. Results start from `start`, or from zero if it is null; other tiles are added to.
    void (*from_points)(TileOf, const Tiles&, const float* start);
    // Replaces the next scores, a multiple of `widest_vector`, by their exponentials. Returns what the earlier ones
    // must be multiplied by, now that the largest may have grown.
    float (*exponentiate)(RunningSoftmax&, float* scores, Index count);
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
