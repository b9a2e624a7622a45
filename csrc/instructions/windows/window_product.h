// The product of filters with the windows of an array, and its two derivatives.
#pragma once

#include <span>

#include "instructions/instructions.h"

namespace plait {

// There is a space for each member. The instruction's argument says which of the results, the windows and the filters
// it writes; plait/_engine/ir/calls.py gives the order of the operands and of the loops.
void multiply_windows(const Instruction& instruction, std::span<const Space> spaces, const Context& context);

}  // namespace plait
