// Recorder: the callable behind every op and block. It finds the program for a call's signature,
// asking Python to trace one if there is none, and records a node.
#pragma once

#include "python/handle.h"

namespace plait::python {

void add_recorder_class(nb::module_& module);

}  // namespace plait::python
