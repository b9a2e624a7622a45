// What each kind of instruction does, once its operands have been found.
#pragma once

#include "weights.h"

namespace plait {

struct Context {
    const Index* integers;
    Weights* target;  // if the instruction adds into the gradient of something shared
    Weights* matrix;  // if the right side of a product is shared
    int lane;
};

void execute(const Instruction& instruction, const Space& space, const Context& context);

}  // namespace plait
