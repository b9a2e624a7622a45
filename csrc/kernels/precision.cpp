#include "precision.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

#if defined(PLAIT_HAS_AVX512_BF16)
#include <cpuid.h>
#endif
#if defined(PLAIT_HAS_AMX)
#include <sys/syscall.h>
#include <unistd.h>
#endif
#if defined(PLAIT_HAS_ARM_BF16)
#include <sys/auxv.h>
#endif

namespace plait {

namespace isa {
extern const ProductKernels amx, avx512_bf16, arm_bf16;
}

namespace {

ProductKernels float32_kernels, bfloat16_kernels;

#if defined(PLAIT_HAS_AVX512_BF16)
// Older compilers' `__builtin_cpu_supports` does not know these features.
bool runs_avx512_bf16() {
    constexpr unsigned avx512_bf16 = 1 << 5;
    unsigned a, b, c, d;
    return std::string(kernels->isa) == "avx512" && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & avx512_bf16);
}
#endif

#if defined(PLAIT_HAS_AMX)
// Linux kills a process that uses the tile registers without asking for them.
bool runs_amx() {
    constexpr unsigned tiles_and_bf16 = 1 << 24 | 1 << 22;
    constexpr long request_permission = 0x1023, tile_data = 18;  // ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA
    unsigned a, b, c, d;
    if (!runs_avx512_bf16() || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return false;
    return (d & tiles_and_bf16) == tiles_and_bf16 && syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}
#endif

#if defined(PLAIT_HAS_ARM_BF16)
bool runs_arm_bf16() {
    constexpr unsigned long bf16 = 1 << 14;  // HWCAP2_BF16, which older headers lack
    return getauxval(AT_HWCAP2) & bf16;
}
#endif

}  // namespace

const ProductKernels& product_kernels(Precision precision) {
    return precision == Precision::bfloat16 ? bfloat16_kernels : float32_kernels;
}

std::vector<const ProductKernels*> supported_bfloat16_kernels() {
    std::vector<const ProductKernels*> tables;
#if defined(PLAIT_HAS_AMX)
    if (runs_amx()) tables.push_back(&isa::amx);
#endif
#if defined(PLAIT_HAS_AVX512_BF16)
    if (runs_avx512_bf16()) tables.push_back(&isa::avx512_bf16);
#endif
#if defined(PLAIT_HAS_ARM_BF16)
    if (runs_arm_bf16()) tables.push_back(&isa::arm_bf16);
#endif
    return tables;
}

void choose_product_kernels() {
    float32_kernels = bfloat16_kernels = {"none", kernels->panel, 1, 1, kernels->pack, kernels->multiply};
    const char* variable = std::getenv("PLAIT_BFLOAT16");
    const std::string wanted = variable ? variable : "";
    if (wanted == "none") return;
    std::string names;
    for (const ProductKernels* table : supported_bfloat16_kernels()) {
        if (wanted.empty() || wanted == table->isa) {
            bfloat16_kernels = *table;
            return;
        }
        names.append(table->isa).append(", ");
    }
    if (!wanted.empty())
        throw std::runtime_error("PLAIT_BFLOAT16 is '" + wanted + "', but the choices here are: " + names + "none");
}

}  // namespace plait
