#include "python/arguments.h"

#include <bit>

namespace plait::python {
namespace {

constexpr int deepest_nesting = 32;

bool is_numbers(PyObject* object, int depth) {
    if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object)) return PyNumber_Check(object) && !is_handle(object);
    const std::span items(PySequence_Fast_ITEMS(object), PySequence_Fast_GET_SIZE(object));
    return depth < max_rank && std::ranges::all_of(items, [&](PyObject* item) { return is_numbers(item, depth + 1); });
}

}  // namespace

bool is_list_of_numbers(PyObject* argument) {
    const bool is_list = PyList_CheckExact(argument) && PyList_GET_SIZE(argument) > 0;
    const bool is_long_tuple = PyTuple_CheckExact(argument) && PyTuple_GET_SIZE(argument) > max_rank;
    return (is_list || is_long_tuple) && is_numbers(argument, 0);
}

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

// Its guards tell one object from another, so the signature need only spread them out.
void Arguments::add_object(PyObject* argument) {
    objects.take(Py_NewRef(argument));
    PyObject* function = PyMethod_Check(argument) ? PyMethod_GET_FUNCTION(argument) : argument;
    const void* kind = Py_TYPE(function);
    if (PyFunction_Check(function)) kind = PyFunction_GET_CODE(function);
    mark(other, reinterpret_cast<std::uint64_t>(kind));
}

void Arguments::keep_first(std::size_t input_count, std::size_t integer_count) {
    for (Value* input : inputs.span().subspan(input_count)) release(input->node);
    inputs.resize(input_count);
    integers.resize(integer_count);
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
    if (keeps_lists && (PyRange_Check(argument) || is_list_of_numbers(argument))) {
        add_object(argument);
        return true;
    }
    if (PyLong_CheckExact(argument)) {
        int overflow;
        const long long number = PyLong_AsLongLongAndOverflow(argument, &overflow);
        if (!overflow) {
            mark(integer);
            integers.push_back(number);
            return true;
        }
    } else if (PyTuple_CheckExact(argument)) {
        if (keeps_lists || PyTuple_GET_SIZE(argument) <= max_rank || is_handle(PyTuple_GET_ITEM(argument, 0)))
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
        const nb::tuple parts =
            nb::make_tuple(nb::handle(range->start), nb::handle(range->stop), nb::handle(range->step));
        return add_items(slice, parts.ptr(), depth);
    } else if (PyList_CheckExact(argument)) {
        if (keeps_lists || PyList_GET_SIZE(argument) == 0 || is_handle(PyList_GET_ITEM(argument, 0)))
            return add_items(list, argument, depth);
        if (const NodeRef ids = ids_from_list(argument)) {
            add_tensor(ids->outputs[0]);
            return true;
        }
    } else if (PyFunction_Check(argument) || PyMethod_Check(argument)) {
        add_object(argument);
        return true;
    }
    if (!keeps_lists || !PyList_Check(argument)) {
        const nb::object plain = nb::handle(configuration.coerce)(nb::handle(argument));
        if (plain.ptr() != argument) return add(plain.ptr(), depth);
    }
    if (PyList_Check(argument)) {
        add_static(reinterpret_cast<PyObject*>(Py_TYPE(argument)));
        return add_items(list, argument, depth);
    }
    if (PyDict_Check(argument)) {
        const nb::handle items = argument;  // its own methods give its own order
        add_static(nb::make_tuple(items.type(), nb::tuple(items)).ptr());
        return add_items(list, nb::tuple(items.attr("values")()).ptr(), depth);
    }
    if (PyTuple_Check(argument)) {  // perhaps a named one
        add_static(reinterpret_cast<PyObject*>(Py_TYPE(argument)));
        return add_items(tuple, argument, depth);
    }
    // What plait's own blocks are given, but for functions, are settings that never change.
    const bool is_hashable = Py_TYPE(argument)->tp_hash != PyObject_HashNotImplemented;
    if (!keeps_lists && is_hashable && !PyCallable_Check(argument))
        add_static(argument);
    else
        add_object(argument);
    return true;
}

}  // namespace plait::python
