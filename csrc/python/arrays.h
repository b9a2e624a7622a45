// The NumPy arrays that the bindings take, and checks on the tensors that come with them.
#pragma once

#include <nanobind/ndarray.h>

#include "python/handle.h"

namespace plait::python {

using Input = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using Output = nb::ndarray<float, nb::c_contig, nb::device::cpu>;

inline void check_size(std::size_t given, const Value& value) {
    if (Index(given) != value.size) throw nb::value_error("the array and the tensor differ in size");
}

inline Value& parameter_of(nb::handle tensor) {
    Value& value = value_of(tensor);
    if (value.node->kind != Node::leaf || !value.weights) throw nb::value_error("expected a parameter");
    return value;
}

}  // namespace plait::python
