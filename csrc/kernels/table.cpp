// Compiled once for each instruction set, with PLAIT_ISA set to its name.
#include "contrast.h"
#include "formats.h"
#include "indexed.h"
#include "map.h"
#include "multiply.h"
#include "pool.h"
#include "random.h"
#include "softmax.h"
#include "sparse.h"
#include "update.h"
#include "winograd.h"

namespace plait::isa::PLAIT_ISA {

extern const Kernels table;
const Kernels table = {PLAIT_NAME(PLAIT_ISA),
                       lanes,
                       panel,
                       find_map_or_pool,
                       pack,
                       multiply<Float32>,
                       formats,
                       multiply_sparse,
                       multiply_indexed,
                       mark_nonzeros,
                       multiply_marked,
                       to_points,
                       from_points,
                       exponentiate,
                       update,
                       drift,
                       dropout_mask,
                       uniform,
                       contrast,
                       spin};

}  // namespace plait::isa::PLAIT_ISA
