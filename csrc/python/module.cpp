// The module plait._core, and its functions that make and read tensors. plait/_core.pyi says what each is for.
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "kernels/precision.h"
#include "python/arguments.h"
#include "python/arrays.h"
#include "python/gradients.h"
#include "python/guards.h"
#include "python/learners.h"
#include "python/locking.h"
#include "python/parameters.h"
#include "python/programs.h"
#include "python/recorder.h"
#include "python/watch.h"
#include "system/memory.h"
#include "system/threads.h"
#include "weights/weights.h"

namespace plait::python {
namespace {

void configure(nb::handle modes, nb::handle coerce) { configuration = {modes.inc_ref().ptr(), coerce.inc_ref().ptr()}; }

nb::object leaf(nb::handle cls, Input array, int kind, int role, int lengths, bool requires_grad) {
    if (array.ndim() > max_rank) throw nb::value_error("a tensor cannot have more than 8 axes");
    Type type{DType(kind), Role(role), std::uint8_t(array.ndim()), std::uint8_t(lengths), {}};
    for (int axis = 0; axis < type.rank; ++axis) type.shape[axis] = axis_size(Index(array.shape(axis)));
    const NodeRef node = make_leaf(type, requires_grad);
    Value& value = node->outputs[0];
    std::copy_n(array.data(), value.size, value.data);
    if (type.dtype != DType::real) measure_bounds(value);
    return wrap(value, cls.is_none() ? handle_class : tensor_subclass(cls));
}

nb::object join(nb::tuple parts, Joining joining) {
    const Modes modes;
    ShortVector<Value*> values;
    for (nb::handle part : parts) {
        Value* value = is_handle(part.ptr()) ? reinterpret_cast<Handle*>(part.ptr())->value : nullptr;
        if (!value) return nb::none();
        values.push_back(value);
    }
    const NodeRef node =
        values.size() && modes.native() ? record_join(values.span(), joining, modes.recording()) : nullptr;
    return node ? wrap(node->outputs[0]) : nb::none();
}

void read(nb::handle tensor, Output out) {
    const Value& value = computed(tensor);
    check_size(out.size(), value);
    if (value.weights && value.weights->frozen) return value.weights->frozen->read(value.data, value.size, out.data());
    catch_up(value.weights);
    std::copy_n(value.data, value.size, out.data());
}

float item(nb::handle tensor) {
    check_size(1, value_of(tensor));
    const Value& value = computed(tensor);
    catch_up(value.weights);
    return *value.data;
}

nb::tuple origin(nb::handle tensor) {
    const Value& value = value_of(tensor);
    const Node& node = *value.node;
    Exclusive exclusive;  // a thread that computes a node may release its inputs
    nb::list inputs;
    for (Value* input : node.inputs) inputs.append(wrap(*input));
    const char* label = node.kind == Node::join ? "join" : "";
    if (node.program) label = node.program->label.c_str();
    return nb::make_tuple(node.serial, &value - node.outputs.data(), label, inputs);
}

}  // namespace
}  // namespace plait::python

NB_MODULE(_core, m) {
    using namespace plait;
    using namespace plait::python;
    using namespace nb::literals;
    choose_kernels();
    choose_product_kernels();
    nb::set_leak_warnings(false);  // cached programs last as long as the process
    add_handle_class(m);
    add_recorder_class(m);
    add_guards_class(m);
    add_watch(m);
    add_program_class(m);
    add_gradient_functions(m);
    add_parameter_functions(m);
    add_learners(m);

    m.attr("ISA") = kernels->isa;
    m.attr("BFLOAT16_ISA") = product_kernels(Precision::bfloat16).isa;
    m.attr("INT8_ISA") = format_kernels(Format::int8).product.isa;
    m.attr("LARGEST_ID") = largest_id;
    m.attr("MAX_RANK") = max_rank;
    m.attr("MAX_NESTING") = max_nesting;
    m.attr("MAX_THREADS") = max_threads;
    m.def("supported_isas", [] {
        std::vector<std::string> names;
        for (const Kernels* table : supported_kernels()) names.push_back(table->isa);
        return names;
    });
    m.def("supported_bfloat16_isas", [] {
        std::vector<std::string> names;
        for (const ProductKernels* table : supported_bfloat16_kernels()) names.push_back(table->isa);
        return names;
    });
    m.def("supported_int8_isas", [] {
        std::vector<std::string> names;
        for (const FormatKernels* table : supported_int8_kernels()) names.push_back(table->product.isa);
        return names;
    });
    m.def("configure", configure);
    m.def("leaf", leaf, "cls"_a.none(), "array"_a, "kind"_a, "role"_a, "lengths"_a, "requires_grad"_a);
    m.def("wrap", wrap_stand_in);
    m.def("join",
          [](nb::tuple parts, bool new_axis) { return join(parts, new_axis ? Joining::stack : Joining::concatenate); });
    m.def("append", [](nb::tuple parts) { return join(parts, Joining::append); });
    m.def("evaluate", [] { evaluate(); });
    m.def("read", python::read, "tensor"_a, "out"_a.noconvert());
    m.def("item", item);
    m.def("measure_bounds", [](nb::handle tensor) { measure_bounds(computed(tensor)); });
    m.def("origin", origin);
    m.def("group", [](nb::handle tensor) { return computed(tensor).node->group(); });
    m.def("set_threads", set_threads);
    m.def("thread_count", thread_count);
    m.def("memory_use", [] { return std::pair(memory_use().in_use, memory_use().pooled); });
    m.def("floats_recorded", floats_recorded);
    m.def("spin", [](Index count) { return kernels->spin(count, 0.5f); });
    m.def("before_fork", [] { Exclusive exclusive; });
    m.def("after_fork_in_child", after_fork_in_child);
}
