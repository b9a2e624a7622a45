// Compiled once for each instruction set, with PLAIT_ISA set to its name.
#include "contrast.h"
#include "map.h"
#include "multiply.h"
#include "pool.h"
#include "random.h"
#include "sparse.h"
#include "update.h"

#define PLAIT_TEXT(name) #name
#define PLAIT_NAME(name) PLAIT_TEXT(name)

namespace plait::isa::PLAIT_ISA {

extern const Kernels table;
const Kernels table = {PLAIT_NAME(PLAIT_ISA),
                       lanes,
                       panel,
                       find_map_or_pool,
                       pack,
                       multiply,
                       multiply_sparse,
                       update,
                       drift,
                       dropout_mask,
                       uniform,
                       contrast,
                       spin};

}  // namespace plait::isa::PLAIT_ISA
