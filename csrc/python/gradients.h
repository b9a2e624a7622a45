// The bindings that run a backward pass, and that read and write the gradients of leaves.
#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

void add_gradient_functions(nanobind::module_& module);

}  // namespace plait::python
