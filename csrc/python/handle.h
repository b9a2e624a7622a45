// Handle: the type that Python adds methods to, and calls Tensor. It is written against Python's own
// API, because one is made for every op.
#pragma once

#include <nanobind/nanobind.h>

#include "executor/executor.h"

namespace nb = nanobind;

namespace plait::python {

struct Handle {
    PyObject_HEAD
    Value* value;        // null if there is a stand-in
    PyObject* stand_in;  // what a trace or the reference executor has in place of a value
    PyObject* weak_references;
};

// What the Python side tells the core about itself, once.
struct Configuration {
    PyObject* modes;   // a context variable
    PyObject* coerce;  // turns arrays and the like into tensors
};
extern Configuration configuration;
extern PyTypeObject* handle_class;

// The current value of that variable: a tuple with these fields.
class Modes {
  public:
    Modes();
    Recording recording() const { return {field(0) == Py_True, field(1) == Py_True}; }
    bool native() const { return field(2) == Py_None; }
    nb::handle interpreter() const { return field(2); }
    nb::handle stream() const { return field(3); }
    nb::handle profile() const { return field(4); }
    nb::handle precision() const { return field(5); }

  private:
    PyObject* field(int i) const { return PyTuple_GET_ITEM(tuple_.ptr(), i); }
    nb::object tuple_;
};

// A subclass has the layout of its chain of bases, which is quicker to follow than its order of methods.
inline bool is_handle(PyObject* object) {
    const PyTypeObject* cls = Py_TYPE(object);
    while (cls && cls != handle_class) cls = cls->tp_base;
    return cls;
}
Value& value_of(nb::handle tensor);
PyTypeObject* tensor_subclass(nb::handle cls);  // throws if it is none

nb::object wrap(Value& value, PyTypeObject* cls = handle_class);
nb::object wrap_stand_in(nb::handle stand_in);

// Computes the pending tensors that are still alive, this thread's or all, and `wanted` whoever wrote it.
void evaluate(Value* wanted = nullptr, bool of_all_threads = false);

// The value, computed.
Value& computed(nb::handle tensor);

// Runs `work`, and hands its groups to the profile if one is being taken.
void compute_logged(const std::function<void(GroupLog*)>& work);

void add_handle_class(nb::module_& module);

}  // namespace plait::python
