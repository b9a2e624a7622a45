#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels.h"
#include "kernels/features.h"

namespace plait {

namespace isa::avx512 {
extern const Kernels table;
}
namespace isa::avx2 {
extern const Kernels table;
}
namespace isa::baseline {
extern const Kernels table;
}

const Kernels* kernels = nullptr;

std::vector<const Kernels*> supported_kernels() {
    std::vector<const Kernels*> tables;
#if defined(__x86_64__)
    const Features has = processor_features();
    if (has.avx512) tables.push_back(&isa::avx512::table);
    if (has.avx2) tables.push_back(&isa::avx2::table);
#endif
    tables.push_back(&isa::baseline::table);
    return tables;
}

void choose_kernels() {
    const char* wanted = std::getenv("PLAIT_ISA");
    std::string names;
    for (const Kernels* table : supported_kernels()) {
        if (!wanted || !*wanted || std::string(wanted) == table->isa) {
            kernels = table;
            return;
        }
        names.append(names.empty() ? "" : ", ").append(table->isa);
    }
    throw std::runtime_error("PLAIT_ISA is '" + std::string(wanted) + "', but this processor runs only: " + names);
}

}  // namespace plait
