// Runs one instruction set's bfloat16 product for check_kernels.py. Each request on standard input is a header and an
// array that holds all the operands, and the reply is that array afterwards.
#include <cstdio>
#include <vector>

#include "kernels/precision.h"

namespace plait::isa::PLAIT_ISA {
extern const ProductKernels bfloat16;
}

using plait::Index;

struct Operand {
    Index offset, row_stride, column_stride;
};

struct Header {
    Index floats, m, n, k;
    Operand a, b, c, start;  // a start at a negative offset stands for none
};

int main() {
    const plait::ProductKernels& kernels = plait::isa::PLAIT_ISA::bfloat16;
    for (Header header; std::fread(&header, sizeof header, 1, stdin) == 1;) {
        const auto [floats, m, n, k, a, b, c, start] = header;
        std::vector<float> memory(floats);
        float* const at = memory.data();
        if (std::fread(at, sizeof(float), floats, stdin) != memory.size()) return 1;
        const plait::Product product{.m = m,
                                     .n = n,
                                     .k = k,
                                     .a = {at + a.offset, a.row_stride, a.column_stride},
                                     .b = {at + b.offset, b.row_stride, b.column_stride},
                                     .c = at + c.offset,
                                     .c_stride = c.row_stride,
                                     .start = start.offset < 0 ? nullptr : at + start.offset,
                                     .start_stride = start.row_stride};
        std::vector<float> packed(kernels.column_floats(k) * (n + kernels.panel), __builtin_nanf(""));
        kernels.pack(product.b, k, n, packed.data());
        kernels.multiply(product, packed.data());
        std::fwrite(at, sizeof(float), floats, stdout);
        std::fflush(stdout);
    }
}
