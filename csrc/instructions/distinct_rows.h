// A few words make up much of any text, so the rows that are looked up for a batch are often equal. So are the rows of
// a causal network, as far as two texts start alike.
#pragma once

#include "weights/weights.h"

namespace plait {

// As `matrix.multiply_by(product)`, and with the same bits. If many rows of `a` are equal, each is multiplied once.
void multiply_distinct_rows(const Product& product, Weights& matrix);

}  // namespace plait
