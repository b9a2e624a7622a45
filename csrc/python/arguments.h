// Takes the arguments of a call apart into tensors, integers and a signature, as
// plait/_engine/tracing/arguments.py does when it traces.
#pragma once

#include "python/handle.h"
#include "system/short_vector.h"

namespace plait::python {

// Python objects, each with a reference, or null.
class Objects : public ShortVector<PyObject*, 128> {
  public:
    Objects() {}
    ~Objects() {
        for (PyObject* object : span()) Py_XDECREF(object);
    }
    void take(PyObject* object) { push_back(object); }
};

class Arguments {
  public:
    // `statics` numbers the Python values that are part of a signature. With `keeps_lists`, a list of
    // numbers is one of the objects; without, it is a tensor.
    Arguments(nb::handle statics, bool keeps_lists) : keeps_lists(keeps_lists), statics_(statics) {
        integers.push_back(1);
    }
    ~Arguments();

    // False if it finds a stand-in.
    bool add(PyObject* argument, int depth = 0) {
        if (!is_handle(argument)) return add_other(argument, depth);
        Value* value = reinterpret_cast<Handle*>(argument)->value;
        if (value) add_tensor(*value);
        return value;
    }
    void add_static(PyObject* argument);
    void add_input(Value& value);
    void add_object(PyObject* argument);
    void keep_first(std::size_t input_count, std::size_t integer_count);

    bool keeps_lists;
    std::uint64_t signature = 0;
    ShortVector<Value*> inputs;  // each with a reference
    ShortVector<Index> integers;
    Objects objects;  // the arguments that are left to a trace's guards

  private:
    enum Mark : std::uint64_t { integer = 1, real, tuple, list, slice, singleton, other };

    void mark(Mark kind, std::uint64_t detail = 0) { signature = mix(signature, kind | (detail << 3)); }
    void add_tensor(Value& value);
    bool add_other(PyObject* argument, int depth);
    void add_real(double number);
    bool add_items(Mark kind, PyObject* sequence, int depth);

    nb::handle statics_;
};

// Whether it is a list or a long tuple of numbers or arrays, perhaps in further lists and tuples.
bool is_list_of_numbers(PyObject* argument);

// A leaf from a list of small ints, or null if the list holds anything else.
NodeRef ids_from_list(PyObject* list);

}  // namespace plait::python
