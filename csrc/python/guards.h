// Guards: checks that the Python objects which a trace read are as they were. plait/_engine/guards/places.py
// lists the places to look in, and says what each kind of read and check is for.
#pragma once

#include "python/arguments.h"

namespace plait::python {

// What a weak reference refers to, or None.
inline PyObject* referent(nb::handle weak) { return reinterpret_cast<PyWeakReference*>(weak.ptr())->wr_object; }

// Whether two values are equal and of one type, through lists, tuples, dicts and arrays. A NaN equals itself.
bool same(PyObject* a, PyObject* b);

class Guards {
  public:
    explicit Guards(nb::list places);

    // The first place that fails its check, or -1. `found` gets what each place holds, or null if it is empty.
    int first_failure(std::span<PyObject*> roots, Objects& found) const;
    bool checks_identity(int place) const;
    bool can_hold_again() const;  // false once an object that it knows by identity has died

    enum class Read { root, constant, item, index, attribute, member, type, dict, globals, cell, contents, call };
    enum class Check { absent, identical, alive, same, type, size, keys, tensor, code, alias, distinct };

    struct Place {
        Read read;
        Check check;
        int parent;
        mutable Py_ssize_t index;  // the key, if that is a number; for an item, where its dict last had it
        nb::object key;
        nb::object expected;
        std::uint64_t detail;  // a size, a hash, or the number of another place
    };

  private:
    std::vector<Place> places_;
};

void add_guards_class(nb::module_& module);

}  // namespace plait::python
