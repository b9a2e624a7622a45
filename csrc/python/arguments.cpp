#include "arguments.h"

#include <bit>

namespace plait::python {
namespace {

constexpr int deepest_nesting = 32;

}  // namespace

NodeRef ids_from_list(PyObject* list) {
    const Py_ssize_t count = PyList_GET_SIZE(list);
    if (count == 0 || count > largest_id || !PyLong_CheckExact(PyList_GET_ITEM(list, 0))) return nullptr;
    NodeRef leaf = make_leaf({DType::integer, Role::ordinary, 1, 1, {std::int32_t(count)}}, false);
    Value& ids = leaf->outputs[0];
    for (Py_ssize_t i = 0; i < count; ++i) {
        PyObject* item = PyList_GET_ITEM(list, i);
        int overflow = 1;
        const long id = PyLong_CheckExact(item) ? PyLong_AsLongAndOverflow(item, &overflow) : 0;
        if (overflow || id > largest_id || id < -largest_id) return nullptr;
        ids.data[i] = float(id);
    }
    measure_bounds(ids);
    return leaf;
}

Arguments::~Arguments() {
    for (Value* input : inputs.span()) release(input->node);
}

void Arguments::add_input(Value& value) {
    inputs.push_back(&value);
    retain(value.node);
}

void Arguments::add_tensor(Value& value) {
    add_input(value);
    signature = mix(signature, value.type_hash);
    for (int axis = 0; value.type.lengths >> axis; ++axis)
        if (value.type.is_length(axis)) integers.push_back(value.type.shape[axis]);
    if (value.type.dtype != DType::integer) return;
    integers.push_back(value.low);
    integers.push_back(value.high);
}

void Arguments::add_real(double number) {
    mark(real);
    integers.push_back(std::bit_cast<Index>(number));
}

void Arguments::add_static(PyObject* argument) {
    const nb::object fresh = nb::int_(PyDict_GET_SIZE(statics_.ptr()));
    const nb::tuple key = nb::make_tuple(nb::handle(argument).type(), nb::handle(argument));
    PyObject* number = PyDict_SetDefault(statics_.ptr(), key.ptr(), fresh.ptr());
    if (!number) throw nb::python_error();
    mark(other, PyLong_AsUnsignedLongLong(number));
}

bool Arguments::add_items(Mark kind, PyObject* sequence, int depth) {
    if (depth == deepest_nesting) throw nb::value_error("the arguments are nested more than 32 deep");
    mark(kind, std::uint64_t(PySequence_Fast_GET_SIZE(sequence)));
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(sequence); ++i)
        if (!add(nb::borrow(PySequence_Fast_GET_ITEM(sequence, i)).ptr(), depth + 1)) return false;
    return true;
}

bool Arguments::add_other(PyObject* argument, int depth) {
    if (PyLong_CheckExact(argument)) {
        int overflow;
        const long long number = PyLong_AsLongLongAndOverflow(argument, &overflow);
        if (!overflow) {
            mark(integer);
            integers.push_back(number);
            return true;
        }
    } else if (PyTuple_CheckExact(argument)) {
        if (PyTuple_GET_SIZE(argument) <= max_rank || is_handle(PyTuple_GET_ITEM(argument, 0)))
            return add_items(tuple, argument, depth);
    } else if (PyFloat_CheckExact(argument)) {
        add_real(PyFloat_AS_DOUBLE(argument));
        return true;
    } else if (argument == Py_None || argument == Py_Ellipsis || PyBool_Check(argument)) {
        mark(singleton, reinterpret_cast<std::uint64_t>(argument));
        return true;
    } else if (PyUnicode_CheckExact(argument)) {
        add_static(argument);
        return true;
    } else if (PySlice_Check(argument)) {
        const auto* range = reinterpret_cast<PySliceObject*>(argument);
        return add_items(
            slice, nb::make_tuple(nb::handle(range->start), nb::handle(range->stop), nb::handle(range->step)).ptr(),
            depth);
    } else if (PyList_CheckExact(argument)) {
        if (PyList_GET_SIZE(argument) == 0 || is_handle(PyList_GET_ITEM(argument, 0)))
            return add_items(list, argument, depth);
        if (const NodeRef ids = ids_from_list(argument)) {
            add_tensor(ids->outputs[0]);
            return true;
        }
    }
    const nb::object plain = nb::handle(configuration.coerce)(nb::handle(argument));
    if (plain.ptr() != argument) return add(plain.ptr(), depth);
    if (PyList_Check(argument)) return add_items(list, argument, depth);
    if (PyDict_Check(argument)) {
        const nb::dict items = nb::borrow<nb::dict>(argument);
        add_static(nb::make_tuple(nb::handle(argument).type(), nb::tuple(items.keys())).ptr());
        return add_items(list, items.values().ptr(), depth);
    }
    if (PyTuple_Check(argument)) {  // perhaps a named one
        add_static(reinterpret_cast<PyObject*>(Py_TYPE(argument)));
        return add_items(tuple, argument, depth);
    }
    add_static(argument);
    return true;
}

}  // namespace plait::python
