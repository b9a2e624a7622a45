#include "kernels/features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace plait {

Features processor_features() {
    Features has{};
#if defined(__x86_64__)
    unsigned a, b, c, d, saved;
    const auto all = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
    if (!__get_cpuid(1, &a, &b, &c, &d) || !all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return has;
    asm("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));  // the registers that the system keeps for each thread
    if (__get_cpuid_count(7, 1, &a, &b, &c, &d)) {
        has.avx_vnni = a >> 4 & 1;
        has.avx512_bf16 = a >> 5 & 1;
    }
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return has;
    has.avx2 = all(saved, 0x06) && all(b, bit_AVX2);
    has.avx512 = has.avx2 && all(saved, 0xe0) && all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW);
    has.avx512_vnni = c >> 11 & 1;
#if defined(__linux__)  // It kills a process that uses the tile registers without asking for them.
    constexpr unsigned amx = 1 << 22 | 1 << 24 | 1 << 25;        // bfloat16, tiles and int8
    constexpr long request_permission = 0x1023, tile_data = 18;  // ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA
    has.amx = all(d, amx) && has.avx512_bf16 && has.avx512_vnni &&
              syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#endif
#elif defined(__aarch64__) && defined(__linux__)
    has.arm_dot = getauxval(AT_HWCAP) >> 20 & 1;    // HWCAP_ASIMDDP
    has.arm_bf16 = getauxval(AT_HWCAP2) >> 14 & 1;  // HWCAP2_BF16
#elif defined(__aarch64__) && defined(__APPLE__)
    has.arm_dot = true;
#endif
    return has;
}

}  // namespace plait
