// The element-wise kernels. They take long to compile, so they are a unit of their own.
#pragma once

#include "space.h"

namespace plait::isa::PLAIT_ISA {

// Null if there is no function of that name.
MapKernel find_map(const char* name);

}  // namespace plait::isa::PLAIT_ISA
