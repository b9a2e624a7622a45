// A matrix that never changes. It is kept only packed, in float32 or a narrower format, with its rows as the columns of
// a product's right side.
//
// Its value has addresses like any other, so programs need not know of this. But no memory stands behind them until
// something other than a product or a lookup reads the matrix, and so thaws it.
#pragma once

#include <mutex>
#include <vector>

#include "graph/graph.h"

namespace plait {

// Whole rows of a matrix as a file holds them: one after another, or `transposed`.
struct StoredRows {
    const char* bytes;
    Format format;
    Index count;
    bool transposed;
};

class Frozen {
  public:
    // Gives the value its addresses.
    Frozen(Value& value, Format format);
    Frozen(const Frozen&) = delete;
    ~Frozen();

    // Call first, if at all. Each column is then kept less its centre and divided by its spread, which a product makes
    // up for. Less is then lost to rounding, where the rows have much in common.
    void standardise(const float* centres, const float* spreads);
    // Takes the next rows. All but the last come in whole panels.
    void fill(const StoredRows& rows);

    // A product whose `b` lies inside the value.
    void multiply_by(const Product& product);
    // Copies floats from the value's address `from`.
    void read(const float* from, Index count, float* to) const;
    void thaw();

  private:
    Index width_of_panel(Index first_row) const;
    float* packed(Index row) const;
    void decode(Index first_row, float* to, Index stride) const;
    void fill_panel(const StoredRows& rows, Index first);
    bool has_kernel(const Product& product) const;
    void multiply_panels(Product product, const float* panels) const;
    void multiply_standardised(const Product& product, const float* panels) const;
    void multiply_decoded(Product product, Index first_row, Index first_column) const;

    const Format format_;
    const FormatKernels& kernels_;
    const Index rows_, columns_, column_floats_;
    const std::size_t packed_bytes_;
    float *floats_, *panels_;
    std::vector<float> centres_, spreads_;
    Index rows_filled_ = 0;
    std::once_flag thawed_;
};

}  // namespace plait
