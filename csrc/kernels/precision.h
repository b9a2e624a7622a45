// The kernels of the matrix product, for each precision and for each format of frozen weights.
#pragma once

#include "kernels.h"

namespace plait {

// Those of float32, unless the precision is bfloat16 and the processor has that.
const ProductKernels& product_kernels(Precision precision);
const FormatKernels& format_kernels(Format format);

// Call after `choose_kernels`. It takes the fastest, or those that PLAIT_BFLOAT16 and PLAIT_INT8 name.
void choose_product_kernels();

// Those that go with the chosen `kernels` on this processor, fastest first.
std::vector<const ProductKernels*> supported_bfloat16_kernels();
std::vector<const FormatKernels*> supported_int8_kernels();

}  // namespace plait
