#include "kernels/precision.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "kernels/features.h"

// The build defines PLAIT_HAS_... for each table that the compiler could make.
#define PLAIT_TABLES(name)                \
    namespace plait::isa::name {          \
    extern const ProductKernels bfloat16; \
    extern const FormatKernels int8;      \
    }
PLAIT_TABLES(amx)
PLAIT_TABLES(avx512_bf16)
PLAIT_TABLES(avx512_vnni)
PLAIT_TABLES(avx512)
PLAIT_TABLES(avx_vnni)
PLAIT_TABLES(avx2)
PLAIT_TABLES(arm_bf16)
PLAIT_TABLES(arm_dot)
PLAIT_TABLES(baseline)

namespace plait {
namespace {

ProductKernels float32_kernels, bfloat16_kernels;
FormatKernels int8_kernels;

[[maybe_unused]] bool goes_with(const char* isa) { return std::string(kernels->isa) == isa; }

std::string name_of(const ProductKernels* table) { return table->isa; }
std::string name_of(const FormatKernels* table) { return table->product.isa; }

// The first, or the one that the variable names.
template <class Table>
const Table& chosen(const char* variable, const std::vector<const Table*>& tables) {
    const char* wanted = std::getenv(variable);
    std::string names;
    for (const Table* table : tables) {
        if (!wanted || !*wanted || wanted == name_of(table)) return *table;
        names.append(names.empty() ? "" : ", ").append(name_of(table));
    }
    throw std::runtime_error(std::string(variable) + " is '" + wanted + "', but the choices here are: " + names);
}

}  // namespace

const ProductKernels& product_kernels(Precision precision) {
    return precision == Precision::bfloat16 ? bfloat16_kernels : float32_kernels;
}

const FormatKernels& format_kernels(Format format) {
    return format == Format::int8 ? int8_kernels : kernels->formats[int(format)];
}

std::vector<const ProductKernels*> supported_bfloat16_kernels() {
    [[maybe_unused]] const Features has = processor_features();
    std::vector<const ProductKernels*> tables;
#if defined(PLAIT_HAS_BFLOAT16_AMX)
    if (goes_with("avx512") && has.amx) tables.push_back(&isa::amx::bfloat16);
#endif
#if defined(PLAIT_HAS_BFLOAT16_AVX512_BF16)
    if (goes_with("avx512") && has.avx512_bf16) tables.push_back(&isa::avx512_bf16::bfloat16);
#endif
#if defined(PLAIT_HAS_BFLOAT16_ARM_BF16)
    if (has.arm_bf16) tables.push_back(&isa::arm_bf16::bfloat16);
#endif
    return tables;
}

std::vector<const FormatKernels*> supported_int8_kernels() {
    [[maybe_unused]] const Features has = processor_features();
    std::vector<const FormatKernels*> tables;
#if defined(PLAIT_HAS_INT8_AMX)
    if (goes_with("avx512") && has.amx) tables.push_back(&isa::amx::int8);
#endif
#if defined(PLAIT_HAS_INT8_AVX512_VNNI)
    if (goes_with("avx512") && has.avx512_vnni) tables.push_back(&isa::avx512_vnni::int8);
#endif
#if defined(PLAIT_HAS_INT8_AVX_VNNI)
    if (goes_with("avx2") && has.avx_vnni) tables.push_back(&isa::avx_vnni::int8);
#endif
#if defined(PLAIT_HAS_INT8_ARM_DOT)
    if (has.arm_dot) tables.push_back(&isa::arm_dot::int8);
#endif
#if defined(__x86_64__)
    if (goes_with("avx512")) tables.push_back(&isa::avx512::int8);
    if (goes_with("avx2")) tables.push_back(&isa::avx2::int8);
#endif
    if (goes_with("baseline")) tables.push_back(&isa::baseline::int8);
    return tables;
}

void choose_product_kernels() {
    float32_kernels = {"none", kernels->panel, 1, 1, kernels->pack, kernels->multiply};
    std::vector<const ProductKernels*> for_bfloat16 = supported_bfloat16_kernels();
    for_bfloat16.push_back(&float32_kernels);
    bfloat16_kernels = chosen("PLAIT_BFLOAT16", for_bfloat16);
    int8_kernels = chosen("PLAIT_INT8", supported_int8_kernels());
}

}  // namespace plait
