// The kernels of the matrix product, for each precision.
#pragma once

#include "kernels.h"

namespace plait {

struct ProductKernels {
    const char* isa;
    Index panel;
    // A packed column is padded with zeros to a multiple of `depth_unit` values, which take `unit_floats` floats.
    // A product that is cut along k at such multiples has the bits of the whole.
    Index depth_unit, unit_floats;
    // As in `Kernels`, but only float32 can read a `b` that is not packed.
    void (*pack)(Matrix b, Index k, Index n, float* packed);
    void (*multiply)(const Product& product, const float* packed);

    Index column_floats(Index k) const { return (k + depth_unit - 1) / depth_unit * unit_floats; }
};

// Where the processor has no bfloat16, both precisions have the kernels of float32.
const ProductKernels& product_kernels(Precision precision);

// Call after `choose_kernels`. It takes the fastest for bfloat16, or those that PLAIT_BFLOAT16 names.
void choose_product_kernels();

// Those for bfloat16 that go with the chosen `kernels` on this processor, fastest first.
std::vector<const ProductKernels*> supported_bfloat16_kernels();

}  // namespace plait
