// Tells Python which functions a call runs. It is a profile hook, and is here because one written in
// Python would be called for every function of the tracer, and could not put cProfile's back.
#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

bool is_watching();  // in this thread

void add_watch(nanobind::module_& module);

}  // namespace plait::python
