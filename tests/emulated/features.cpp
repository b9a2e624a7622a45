// In place of csrc/kernels/features.cpp: a processor that has all that intrinsics.h models.
#include "kernels/features.h"

plait::Features plait::processor_features() {
    return {.avx2 = true, .avx512 = true, .avx_vnni = true, .avx512_vnni = true, .avx512_bf16 = true, .amx = true};
}
