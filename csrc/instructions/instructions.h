// What each kind of instruction does, once its operands have been found.
#pragma once

#include "weights/weights.h"

namespace plait {

struct Context {
    const Index* integers;
    Weights* target;  // if the instruction adds into the gradient of something shared
    Weights* matrix;  // if the right side of a product, or the table of a take, is shared
    int shard;
    bool only_zeros;  // no gradient flows through it
};

void execute(const Instruction& instruction, const Space& space, const Context& context);

}  // namespace plait
