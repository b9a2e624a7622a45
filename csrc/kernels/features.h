// The processor's instruction sets. `__builtin_cpu_supports` knows only some, and needs a library that Windows lacks.
#pragma once

namespace plait {

struct Features {
    bool avx2, avx512, avx_vnni, avx512_vnni, avx512_bf16, amx, arm_dot, arm_bf16;
};
Features processor_features();

}  // namespace plait
