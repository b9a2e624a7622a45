#include "python/handle.h"

#include <nanobind/stl/string.h>
#include <structmember.h>

#include <optional>

#include "executor/buffer.h"
#include "python/locking.h"
#include "python/watch.h"

namespace plait::python {

Configuration configuration;
PyTypeObject* handle_class;

namespace {

constexpr std::size_t tolerable_waste = 4 << 20, intolerable_waste = 32 << 20;

bool is_finished(const Value& value) { return value.node->state.load(std::memory_order_acquire) >= Node::done; }

void deallocate(PyObject* self) {
    Handle* handle = reinterpret_cast<Handle*>(self);
    PyTypeObject* cls = Py_TYPE(self);
    if (handle->weak_references) PyObject_ClearWeakRefs(self);
    if (handle->value) release(handle->value->node);
    Py_XDECREF(handle->stand_in);
    cls->tp_free(self);
    Py_DECREF(cls);
}

Handle* allocate(PyTypeObject* cls) {
    PyObject* object = cls->tp_alloc(cls, 0);
    if (!object) throw nb::python_error();
    return reinterpret_cast<Handle*>(object);
}

PyObject* refuse_new(PyTypeObject*, PyObject*, PyObject*) {
    PyErr_SetString(PyExc_TypeError, "make a tensor with plait.tensor(data)");
    return nullptr;
}

// A property of the value; a stand-in has an attribute that answers for it.
template <PyObject* (*of_value)(const Value&)>
PyObject* get(PyObject* self, void* name) {
    const Handle* handle = reinterpret_cast<Handle*>(self);
    return handle->value ? of_value(*handle->value)
                         : PyObject_GetAttrString(handle->stand_in, static_cast<char*>(name));
}

PyObject* shape(const Value& value) {
    PyObject* sizes = PyTuple_New(value.type.rank);
    for (int axis = 0; sizes && axis < value.type.rank; ++axis)
        PyTuple_SET_ITEM(sizes, axis, PyLong_FromLong(value.type.shape[axis]));
    return sizes;
}
PyObject* kind(const Value& value) { return PyLong_FromLong(long(value.type.dtype)); }
PyObject* role(const Value& value) { return PyLong_FromLong(long(value.type.role)); }
PyObject* lengths(const Value& value) { return PyLong_FromLong(value.type.lengths); }
PyObject* bounds(const Value& value) { return Py_BuildValue("ii", value.low, value.high); }
PyObject* requires_grad(const Value& value) { return PyBool_FromLong(value.requires_grad); }
PyObject* ready(const Value& value) { return PyBool_FromLong(is_finished(value)); }

// The lengths of a tensor that a trace captures are symbols, as those of its arguments are.
PyObject* get_shape(PyObject* self, void* name) {
    const Value* value = reinterpret_cast<Handle*>(self)->value;
    if (!value || !value->type.lengths || !is_watching()) return get<shape>(self, name);
    const Modes modes;
    return modes.native() ? shape(*value) : PyObject_CallMethod(modes.interpreter().ptr(), "shape_of", "O", self);
}

#define PLAIT_PROPERTY(name) {"_" #name, get<name>, nullptr, nullptr, const_cast<char*>(#name)}
PyGetSetDef properties[] = {{"_shape", get_shape, nullptr, nullptr, const_cast<char*>("shape")},
                            PLAIT_PROPERTY(kind),
                            PLAIT_PROPERTY(role),
                            PLAIT_PROPERTY(lengths),
                            PLAIT_PROPERTY(bounds),
                            PLAIT_PROPERTY(requires_grad),
                            PLAIT_PROPERTY(ready),
                            {}};
PyMemberDef members[] = {{"_stand_in", T_OBJECT, offsetof(Handle, stand_in), READONLY, nullptr},
                         {"__weaklistoffset__", T_PYSSIZET, offsetof(Handle, weak_references), READONLY, nullptr},
                         {}};

void reclaim_waste() {
    if (fragmented_bytes() < (no_thread_computes() ? tolerable_waste : intolerable_waste)) return;
    Exclusive exclusive;
    compact_buffers();
}

}  // namespace

Modes::Modes() {
    PyObject* value;
    if (PyContextVar_Get(configuration.modes, nullptr, &value) < 0) throw nb::python_error();
    tuple_ = nb::steal(value);
}

Value& value_of(nb::handle tensor) {
    if (!is_handle(tensor.ptr())) throw nb::type_error("expected a tensor");
    Value* value = reinterpret_cast<Handle*>(tensor.ptr())->value;
    if (!value) throw nb::type_error("expected a tensor from outside any block or reference()");
    return *value;
}

PyTypeObject* tensor_subclass(nb::handle cls) {
    auto* type = reinterpret_cast<PyTypeObject*>(cls.ptr());
    if (!PyType_Check(cls.ptr()) || !PyType_IsSubtype(type, handle_class))
        throw nb::type_error("expected a kind of tensor");
    return type;
}

nb::object wrap(Value& value, PyTypeObject* cls) {
    Handle* handle = allocate(cls);
    handle->value = &value;
    retain(value.node);
    return nb::steal(reinterpret_cast<PyObject*>(handle));
}

nb::object wrap_stand_in(nb::handle stand_in) {
    Handle* handle = allocate(handle_class);
    handle->stand_in = stand_in.inc_ref().ptr();
    return nb::steal(reinterpret_cast<PyObject*>(handle));
}

void compute_logged(const std::function<void(GroupLog*)>& work) {
    const Modes modes;
    if (modes.profile().is_none()) return compute([&] { work(nullptr); });
    GroupLog log;
    compute([&] { work(&log); });
    nb::list records;
    for (const GroupRecord& s : log)
        records.append(nb::make_tuple(s.label, s.program, s.signature, s.calls, s.unbatched, s.backward, s.seconds));
    modes.profile().attr("_add")(records);
}

void evaluate(Value* wanted, bool of_all_threads) {
    reclaim_waste();
    std::optional<Evaluation> evaluation;
    wait_until([&] {
        wait_for_writers();
        const bool claimed =
            evaluation.emplace().claim_pending(of_all_threads) && (!wanted || evaluation->claim(wanted->node));
        if (!claimed) evaluation.reset();
        return evaluation.has_value();
    });
    if (evaluation->empty()) return;
    compute_logged([&](GroupLog* log) { evaluation->run(log); });
    age_reusable_calls();
}

Value& computed(nb::handle tensor) {
    Value& value = value_of(tensor);
    if (!is_finished(value)) evaluate(&value);
    if (value.node->state == Node::failed)
        throw std::runtime_error(
            "this tensor has no value: computing it, or one of its inputs, raised an error earlier");
    return value;
}

void add_handle_class(nb::module_& module) {
    PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                           {Py_tp_new, reinterpret_cast<void*>(refuse_new)},
                           {Py_tp_getset, properties},
                           {Py_tp_members, members},
                           {}};
    PyType_Spec spec{"plait.Tensor", sizeof(Handle), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    handle_class = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
    if (!handle_class) throw nb::python_error();
    module.attr("Handle") = nb::handle(reinterpret_cast<PyObject*>(handle_class));
}

}  // namespace plait::python
