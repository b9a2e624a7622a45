// The kernels as the executor calls them: whole operations, shared among threads when they are large.
#pragma once

#include "kernels/kernels.h"

namespace plait {

// Whether `p.b` can be read where it lies, and whether that is as quick as reading a packed copy.
inline bool can_read_in_place(const Product& p) { return p.b.column_stride == 1 && p.precision == Precision::float32; }
bool is_as_good_as_packed(const Product& p);

// Packs `product.b` a piece at a time, if that is needed.
void multiply(const Product& product);
// `packed` is as Kernels::multiply takes it.
void multiply_packed(const Product& product, const float* packed);
void multiply_packed(const Product& product, const float* packed, const ProductKernels& kernel);
// The same two steps in int8. The product rounds the rows of its `a`.
void pack_in_int8(Matrix b, Index k, Index n, float* packed);
void multiply_in_int8(Product product, const float* packed);
// Whether `a` is so nearly all zeros that it pays to pass over them.
bool is_sparse(const Product& product);
// This does so. It is for gradients only: zero times an infinity in `b` is then zero, and not NaN.
void multiply_sparse(const Product& product);

void add_into(float* to, const float* from, Index count);
double sum_of_squares(const float* values, Index count);

}  // namespace plait
