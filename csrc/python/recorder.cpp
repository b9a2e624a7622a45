#include "python/recorder.h"

#include <structmember.h>

#include "python/variants.h"

namespace plait::python {
namespace {

struct Recorder {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject* definition;
    PyObject* attributes;  // the name and docstring of the function
    PyObject* weak_references;
    Cache* cache;
    bool is_method;    // each object has traces of its own
    bool keeps_lists;  // its body gets a list of numbers as a list
};

constexpr int most_attempts = 8;  // another thread may change what a trace has just read

nb::object lay_out(nb::handle layout, Node& node) {
    if (PyLong_CheckExact(layout.ptr())) return wrap(node.outputs[PyLong_AsSize_t(layout.ptr())]);
    if (!PyTuple_CheckExact(layout.ptr())) {
        nb::list outputs;
        for (Value& output : node.outputs) outputs.append(wrap(output));
        return layout(outputs);
    }
    const Py_ssize_t size = PyTuple_GET_SIZE(layout.ptr());
    nb::object result = nb::steal(PyTuple_New(size));
    if (!result.is_valid()) throw nb::python_error();
    for (Py_ssize_t i = 0; i < size; ++i)
        PyTuple_SET_ITEM(result.ptr(), i, lay_out(PyTuple_GET_ITEM(layout.ptr(), i), node).release().ptr());
    return result;
}

nb::object record(const Variant& variant, Arguments& arguments, const Modes& modes) {
    const auto& program = variant.program.program;
    if (program->random) arguments.integers[program->variables] = nb::cast<Index>(modes.stream().attr("draw")());
    if (variant.prelude.program) {
        ShortVector<Value*> weights;
        for (int input : variant.prelude_inputs) weights.push_back(arguments.inputs[input]);
        const Index one = 1;
        const NodeRef prelude = record_call(variant.prelude.program, weights.span(), &one, modes.recording());
        for (Value& output : prelude->outputs) arguments.add_input(output);
    }
    const NodeRef node = record_call(program, arguments.inputs.span(), arguments.integers.data(), modes.recording());
    return lay_out(variant.layout, *node);
}

struct Call {
    PyObject* const* values;
    Py_ssize_t positional;
    PyObject* names;

    Py_ssize_t count() const { return positional + (names ? PyTuple_GET_SIZE(names) : 0); }

    nb::object pass_to(nb::handle definition, const char* method, const auto&... more) const {
        nb::list args;
        nb::dict kwargs;
        for (Py_ssize_t i = 0; i < positional; ++i) args.append(nb::handle(values[i]));
        for (Py_ssize_t i = positional; i < count(); ++i)
            kwargs[nb::handle(PyTuple_GET_ITEM(names, i - positional))] = nb::handle(values[i]);
        return definition.attr(method)(nb::tuple(args), kwargs, more...);
    }
};

nb::object dispatch(Recorder& recorder, const Call& call) {
    const Modes modes;
    if (!modes.native()) return call.pass_to(recorder.definition, "interpret");
    Cache& cache = *recorder.cache;
    PyObject* owner = recorder.is_method && call.positional ? call.values[0] : nullptr;
    Shared<Variant> traced;
    for (int attempt = 0; attempt <= most_attempts; ++attempt) {
        const nb::object statics = cache.statics();
        Arguments arguments(statics, recorder.keeps_lists);
        arguments.signature = mix(0, reinterpret_cast<std::uint64_t>(modes.precision().ptr()));
        if (owner) {
            arguments.objects.take(Py_NewRef(owner));
            arguments.signature = mix(arguments.signature, reinterpret_cast<std::uint64_t>(owner));
        }
        for (Py_ssize_t i = owner != nullptr; i < call.count(); ++i)
            if (!arguments.add(call.values[i])) return call.pass_to(recorder.definition, "interpret");
        if (call.names) arguments.add_static(call.names);
        if (traced && traced->admits(arguments)) {
            cache.add(traced, arguments, statics);
            return record(*traced, arguments, modes);
        }
        if (const Shared<Variant> known = cache.find(arguments, statics)) return record(*known, arguments, modes);
        const nb::object history = cache.history(arguments.signature, owner);
        traced = Shared(Variant(call.pass_to(recorder.definition, "compile", history)));
    }
    throw nb::value_error("an integer in this call is too large, or what it reads kept changing while it was traced");
}

PyObject* vectorcall(PyObject* self, PyObject* const* values, std::size_t flags, PyObject* names) {
    try {
        return dispatch(*reinterpret_cast<Recorder*>(self), {values, PyVectorcall_NARGS(flags), names}).release().ptr();
    } catch (nb::python_error& error) {
        error.restore();
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_ValueError, error.what());
    }
    return nullptr;
}

PyObject* create(PyTypeObject* cls, PyObject* args, PyObject*) {
    PyObject* definition;
    int is_method, keeps_lists;
    if (!PyArg_ParseTuple(args, "Opp", &definition, &is_method, &keeps_lists)) return nullptr;
    auto cache = std::make_unique<Cache>();
    auto* recorder = reinterpret_cast<Recorder*>(cls->tp_alloc(cls, 0));
    if (!recorder) return nullptr;
    recorder->call = vectorcall;
    recorder->definition = Py_NewRef(definition);
    recorder->cache = cache.release();
    recorder->is_method = is_method;
    recorder->keeps_lists = keeps_lists;
    return reinterpret_cast<PyObject*>(recorder);
}

int traverse(PyObject* self, visitproc visit, void* arg) {
    const auto* recorder = reinterpret_cast<Recorder*>(self);
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(recorder->definition);
    Py_VISIT(recorder->attributes);
    Py_VISIT(recorder->cache->current_statics().ptr());
    return 0;
}

void deallocate(PyObject* self) {
    auto* recorder = reinterpret_cast<Recorder*>(self);
    PyTypeObject* cls = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    if (recorder->weak_references) PyObject_ClearWeakRefs(self);
    Py_DECREF(recorder->definition);
    Py_XDECREF(recorder->attributes);
    delete recorder->cache;
    cls->tp_free(self);
    Py_DECREF(cls);
}

// Like a function, it becomes a method in a class, and is pickled by name.
PyObject* bind(PyObject* self, PyObject* instance, PyObject*) {
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}
PyObject* reduce(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); }

PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};
PyGetSetDef properties[] = {{"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, {}};
PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Recorder, call), READONLY, nullptr},
                         {"__dictoffset__", T_PYSSIZET, offsetof(Recorder, attributes), READONLY, nullptr},
                         {"__weaklistoffset__", T_PYSSIZET, offsetof(Recorder, weak_references), READONLY, nullptr},
                         {}};

}  // namespace

void add_recorder_class(nb::module_& module) {
    PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                           {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                           {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                           {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                           {Py_tp_descr_get, reinterpret_cast<void*>(bind)},
                           {Py_tp_methods, methods},
                           {Py_tp_getset, properties},
                           {Py_tp_members, members},
                           {}};
    const unsigned flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                           Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_METHOD_DESCRIPTOR;
    PyType_Spec spec{"plait._core.Recorder", sizeof(Recorder), 0, flags, slots};
    PyObject* cls = PyType_FromSpec(&spec);
    if (!cls) throw nb::python_error();
    module.attr("Recorder") = nb::steal(cls);
    module.def(
        "is_list_of_numbers", [](nb::handle argument) { return is_list_of_numbers(argument.ptr()); }, nb::arg().none());
}

}  // namespace plait::python
