// What the processor can multiply, beside float32. Older compilers' `__builtin_cpu_supports` does not know these.
#pragma once

namespace plait {

struct Features {
    bool avx_vnni, avx512_vnni, avx512_bf16, amx, arm_dot, arm_bf16;
};
Features processor_features();

}  // namespace plait
