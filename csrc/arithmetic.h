// The kernels as the executor calls them: whole operations, shared among threads when they are large.
#pragma once

#include "kernels/kernels.h"

namespace plait {

// Floats that a packed [k, n] matrix takes.
Index packed_size(Index k, Index n);
void pack(Matrix b, Index k, Index n, float* packed);

// With no `packed`, `product.b` is packed a piece at a time.
void multiply(const Product& product, const float* packed = nullptr);

void add_into(float* to, const float* from, Index count);
double sum_of_squares(const float* values, Index count);

}  // namespace plait
