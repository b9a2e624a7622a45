// What each kind of instruction does, once its operands have been found.
#pragma once

#include "weights/weights.h"

namespace plait {

struct Context {
    const Index* integers;
    Weights* target;  // if the instruction adds into the gradient of something shared
    Weights* matrix;  // if the right side of a product, or the table of a take, is shared
    int lane;
    bool idle;  // it is only to write zeros
};

void execute(const Instruction& instruction, const Space& space, const Context& context);

}  // namespace plait
