// Reads the programs that plait/_engine/lowering/encoding.py writes.
#pragma once

#include "python/handle.h"

namespace plait::python {

struct ProgramRef {
    Shared<Program> program;
    std::size_t arguments;  // how many of its inputs the caller gives
};

void add_program_class(nb::module_& module);

}  // namespace plait::python
