// The bindings that change weights.
#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

void add_parameter_functions(nanobind::module_& module);

}  // namespace plait::python
