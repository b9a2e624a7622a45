#include "python/guards.h"

#include <bit>
#include <cstring>

namespace plait::python {
namespace {

using Read = Guards::Read;
using Check = Guards::Check;
using Place = Guards::Place;

class Buffer {
  public:
    explicit Buffer(PyObject* object) {
        if (PyObject_GetBuffer(object, &view_, PyBUF_RECORDS_RO) < 0) throw nb::python_error();
    }
    ~Buffer() { PyBuffer_Release(&view_); }

    bool operator==(Buffer& other) {
        return std::strcmp(view_.format, other.view_.format) == 0 && std::ranges::equal(shape(), other.shape()) &&
               (view_.len == 0 || std::memcmp(bytes(), other.bytes(), view_.len) == 0);
    }

  private:
    std::span<Py_ssize_t> shape() const { return {view_.shape, std::size_t(view_.ndim)}; }
    const void* bytes() {
        if (PyBuffer_IsContiguous(&view_, 'C')) return view_.buf;
        copy_.resize(view_.len);
        if (PyBuffer_ToContiguous(copy_.data(), &view_, view_.len, 'C') < 0) throw nb::python_error();
        return copy_.data();
    }

    Py_buffer view_;
    std::vector<char> copy_;
};

// These hold on to what they compare, for an `__eq__` may run any code.
bool same_held(PyObject* a, PyObject* b) { return a == b || same(nb::borrow(a).ptr(), nb::borrow(b).ptr()); }

bool same_items(PyObject* a, PyObject* b) {
    for (Py_ssize_t i = 0; PySequence_Fast_GET_SIZE(a) == PySequence_Fast_GET_SIZE(b); ++i) {
        if (i >= PySequence_Fast_GET_SIZE(a)) return true;
        if (!same_held(PySequence_Fast_GET_ITEM(a, i), PySequence_Fast_GET_ITEM(b, i))) break;
    }
    return false;
}

bool same_entries(PyObject* a, PyObject* b) {
    if (PyDict_GET_SIZE(a) != PyDict_GET_SIZE(b)) return false;
    Py_ssize_t i = 0, j = 0;
    PyObject *key_a, *key_b, *value_a, *value_b;
    while (PyDict_Next(a, &i, &key_a, &value_a) && PyDict_Next(b, &j, &key_b, &value_b)) {
        const nb::object held_a = nb::borrow(value_a), held_b = nb::borrow(value_b);
        if (!same_held(key_a, key_b) || !same(value_a, value_b)) return false;
    }
    return true;
}

bool has_keys(PyObject* dict, PyObject* keys) {
    if (!PyDict_Check(dict) || PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(keys)) return false;
    Py_ssize_t position = 0;
    PyObject* key;
    for (PyObject* expected : std::span(PySequence_Fast_ITEMS(keys), PyTuple_GET_SIZE(keys)))
        if (!PyDict_Next(dict, &position, &key, nullptr) || !same_held(key, expected)) return false;
    return true;
}

bool is_sequence(PyObject* object) { return PyList_Check(object) || PyTuple_Check(object); }

// What Python's API gave, or null in place of its error: a place that cannot be read is empty.
PyObject* or_empty(PyObject* result) {
    if (result || !PyErr_Occurred()) return result;
    if (!PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
    PyErr_Clear();
    return nullptr;
}

constexpr Py_ssize_t unknown_position = -1, no_position = -2;

[[gnu::cold]] Py_ssize_t position_of(PyObject* dict, PyObject* key) {
    PyObject* found;
    for (Py_ssize_t next = 0; PyDict_Next(dict, &next, &found, nullptr);)
        if (found == key) return next - 1;
    return no_position;
}

// An entry seldom moves, and to read it by its position takes a third of the time of a look-up.
[[gnu::always_inline]] inline PyObject* item_of(PyObject* dict, PyObject* key, Py_ssize_t& position) {
    if (position == unknown_position) position = position_of(dict, key);
    Py_ssize_t next = position;
    PyObject *found, *value;
    if (position >= 0 && PyDict_Next(dict, &next, &found, &value) && found == key) return value;
    return or_empty(PyDict_GetItemWithError(dict, key));
}

// A new reference, or null. Only `call` runs Python code.
[[gnu::always_inline]] inline PyObject* read(Read how, PyObject* parent, PyObject* key, Py_ssize_t& index) {
    switch (how) {
        case Read::root: return Py_XNewRef(parent);
        case Read::constant: return Py_NewRef(PyWeakref_CheckRefExact(key) ? referent(key) : key);
        case Read::item: return PyDict_Check(parent) ? Py_XNewRef(item_of(parent, key, index)) : nullptr;
        case Read::index:
            if (!is_sequence(parent) || index >= PySequence_Fast_GET_SIZE(parent)) return nullptr;
            return Py_NewRef(PySequence_Fast_GET_ITEM(parent, index));
        case Read::attribute: return or_empty(PyObject_GenericGetAttr(parent, key));
        case Read::member:
            if (!PyType_Check(parent)) return nullptr;
            return Py_XNewRef(_PyType_Lookup(reinterpret_cast<PyTypeObject*>(parent), key));
        case Read::type: return Py_NewRef(Py_TYPE(parent));
        case Read::dict: return or_empty(PyObject_GenericGetDict(parent, nullptr));
        case Read::globals: return PyFunction_Check(parent) ? Py_NewRef(PyFunction_GET_GLOBALS(parent)) : nullptr;
        case Read::cell: {
            PyObject* cells = PyFunction_Check(parent) ? PyFunction_GET_CLOSURE(parent) : nullptr;
            return cells && index < PyTuple_GET_SIZE(cells) ? Py_NewRef(PyTuple_GET_ITEM(cells, index)) : nullptr;
        }
        case Read::contents: return PyCell_Check(parent) ? Py_XNewRef(PyCell_GET(parent)) : nullptr;
        case Read::call: return or_empty(PyObject_CallOneArg(key, parent));
    }
    return nullptr;
}

[[gnu::always_inline]] inline bool passes(const Place& place, PyObject* value, PyObject* const* found) {
    if (!value) return place.check == Check::absent;
    PyObject* expected = place.expected.ptr();
    const auto is_of_its_type = [&] { return reinterpret_cast<PyObject*>(Py_TYPE(value)) == referent(expected); };
    switch (place.check) {
        case Check::absent: return false;
        case Check::identical: return value == expected;
        case Check::alive: return value == referent(expected) && value != Py_None;
        case Check::same: return value == expected || same(value, expected);
        case Check::type: return is_of_its_type();
        case Check::size: return is_of_its_type() && std::uint64_t(PyObject_Size(value)) == place.detail;
        case Check::keys: return has_keys(value, expected);
        case Check::tensor: {
            const Value* tensor = is_of_its_type() ? reinterpret_cast<Handle*>(value)->value : nullptr;
            return tensor && tensor->type_hash == place.detail;
        }
        case Check::code: return PyFunction_Check(value) && PyFunction_GET_CODE(value) == referent(expected);
        case Check::alias: return value == found[place.detail];
        case Check::distinct: return value != found[place.detail];
    }
    return false;
}

bool is_weak(Check check) {
    return check == Check::alive || check == Check::type || check == Check::size || check == Check::tensor ||
           check == Check::code;
}

Py_ssize_t as_index(nb::handle key) { return PyLong_CheckExact(key.ptr()) ? PyLong_AsSsize_t(key.ptr()) : 0; }

Place read_record(nb::handle record) {
    Place place{Read(nb::cast<int>(record[0])), Check(nb::cast<int>(record[3])), nb::cast<int>(record[1])};
    place.key = record[2];
    if (place.read == Read::root || place.read == Read::index || place.read == Read::cell)
        place.index = as_index(place.key);
    if (place.read == Read::item) place.index = unknown_position;
    nb::object expected = record[4];
    if (place.check == Check::alias || place.check == Check::distinct) place.detail = nb::cast<std::size_t>(expected);
    if (place.check == Check::size) place.detail = nb::len(expected);
    if (place.check == Check::tensor) place.detail = value_of(expected).type_hash;
    if (place.check == Check::size || place.check == Check::tensor) expected = nb::borrow(expected.type());
    place.expected = is_weak(place.check) ? nb::weakref(expected) : expected;
    return place;
}

}  // namespace

bool same(PyObject* a, PyObject* b) {
    if (a == b) return true;
    if (Py_TYPE(a) != Py_TYPE(b)) return false;
    if (PyFloat_Check(a))
        return std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(a)) == std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(b));
    if (is_sequence(a)) return same_items(a, b);
    if (PyDict_CheckExact(a)) return same_entries(a, b);
    if (PyObject_CheckBuffer(a)) {
        Buffer first(a), second(b);
        return first == second;
    }
    const int equal = PyObject_RichCompareBool(a, b, Py_EQ);
    if (equal < 0) throw nb::python_error();
    return equal;
}

Guards::Guards(nb::list places) {
    for (nb::handle record : places) places_.push_back(read_record(record));
}

int Guards::first_failure(std::span<PyObject*> roots, Objects& found) const {
    found.resize(places_.size());
    std::ranges::fill(found.span(), nullptr);
    PyObject** const values = found.data();
    PyObject** value = values;
    for (const Place& place : places_) {
        PyObject* parent = nullptr;
        if (place.parent >= 0)
            parent = values[place.parent];
        else if (place.read == Read::root && std::size_t(place.index) < roots.size())
            parent = roots[place.index];
        *value = read(place.read, parent, place.key.ptr(), place.index);
        if (!passes(place, *value, values)) return int(value - values);
        ++value;
    }
    return -1;
}

bool Guards::checks_identity(int place) const {
    return places_[place].check == Check::alive || places_[place].check == Check::code;
}

bool Guards::can_hold_again() const {
    return std::ranges::none_of(
        places_, [](const Place& place) { return is_weak(place.check) && referent(place.expected) == Py_None; });
}

void add_guards_class(nb::module_& module) {
    using namespace nb::literals;
    nb::class_<Guards>(module, "Guards")
        .def(nb::init<nb::list>())
        .def("first_failure", [](const Guards& guards, nb::tuple roots) -> nb::object {
            Objects found;
            const int failure = guards.first_failure({PySequence_Fast_ITEMS(roots.ptr()), roots.size()}, found);
            return failure < 0 ? nb::none() : nb::object(nb::int_(failure));
        });
    module.def(
        "read_place",
        [](int how, nb::handle parent, nb::handle key, nb::handle empty) {
            Py_ssize_t index = Read(how) == Read::item ? no_position : as_index(key);
            PyObject* value = read(Read(how), parent.ptr(), key.ptr(), index);
            return value ? nb::steal(value) : nb::borrow(empty);
        },
        "how"_a, "parent"_a.none(), "key"_a.none(), "empty"_a);
    module.def("same", [](nb::handle a, nb::handle b) { return same(a.ptr(), b.ptr()); }, "a"_a.none(), "b"_a.none());
}

}  // namespace plait::python
