// Binds the sum over spanning trees.
#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

void add_trees(nanobind::module_& module);

}  // namespace plait::python
