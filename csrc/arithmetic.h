// The kernels as the executor calls them: whole operations, shared among threads when they are large.
#pragma once

#include "kernels/kernels.h"

namespace plait {

// Packs `product.b` a piece at a time.
void multiply(const Product& product);
// `packed` is as Kernels::multiply takes it.
void multiply_packed(const Product& product, const float* packed);

void add_into(float* to, const float* from, Index count);
double sum_of_squares(const float* values, Index count);

}  // namespace plait
