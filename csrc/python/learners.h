// The learners that work on NumPy arrays, one example after another, and not through the graph.
#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

void add_learners(nanobind::module_& module);

}  // namespace plait::python
