#include "recorder.h"

#include <nanobind/stl/vector.h>
#include <structmember.h>

#include <unordered_map>

#include "arguments.h"
#include "programs.h"

namespace plait::python {
namespace {

constexpr std::size_t most_variants = 1024;

// Whether the items of a list, or the values of a dict, are these very objects.
bool still_holds(PyObject* container, PyObject* held) {
    const std::span<PyObject*> items(PySequence_Fast_ITEMS(held), PyTuple_GET_SIZE(held));
    if (PyList_Check(container))
        return std::ranges::equal(items, std::span(PySequence_Fast_ITEMS(container), PyList_GET_SIZE(container)));
    Py_ssize_t position = 0;
    PyObject* value;
    for (PyObject* item : items)
        if (!PyDict_Next(container, &position, nullptr, &value) || value != item) return false;
    return !PyDict_Next(container, &position, nullptr, &value);
}

// One trace of a function.
struct Variant {
    ProgramRef program;
    nb::tuple captured;  // parameters, which follow the arguments among the inputs
    ProgramRef prelude;  // the work on weights alone, if any; its outputs come last
    std::vector<int> prelude_inputs;
    nb::object layout;  // of the result: an output's number, a tuple of layouts, or a function of all the outputs
    std::vector<std::pair<nb::object, nb::tuple>> switches;  // lists and dicts, and what they held

    bool switches_hold() const {
        return std::all_of(switches.begin(), switches.end(),
                           [](const auto& s) { return still_holds(s.first.ptr(), s.second.ptr()); });
    }
};

struct Cache {
    std::unordered_map<std::uint64_t, std::vector<Shared<Variant>>> variants;
    std::size_t count = 0;
    nb::dict statics;
};

struct Recorder {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject* definition;
    PyObject* attributes;  // the name and docstring of the function
    Cache* cache;
    bool is_method;  // the first argument is always the same object, and is no part of a signature
};

Shared<Variant> read_variant(nb::handle compiled) {
    Variant variant;
    variant.program = nb::cast<ProgramRef>(compiled.attr("program"));
    variant.captured = nb::cast<nb::tuple>(compiled.attr("captured"));
    if (!compiled.attr("prelude").is_none()) variant.prelude = nb::cast<ProgramRef>(compiled.attr("prelude"));
    variant.prelude_inputs = nb::cast<std::vector<int>>(compiled.attr("prelude_inputs"));
    variant.layout = compiled.attr("layout");
    for (nb::handle pair : compiled.attr("switches"))
        variant.switches.emplace_back(pair[0], nb::cast<nb::tuple>(pair[1]));
    return Shared(std::move(variant));
}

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

bool admits(const Variant& variant, Arguments& arguments, std::size_t given) {
    const Program& program = *variant.program.program;
    if (given + program.random != std::size_t(1 + program.variables) || !variant.switches_hold()) return false;
    arguments.integers.resize(program.integer_count());
    if (program.random) arguments.integers[given] = 0;
    return program.admits(arguments.integers.data());
}

nb::object record(const Variant& variant, Arguments& arguments, const Modes& modes) {
    const auto& program = variant.program.program;
    if (program->random) arguments.integers[program->variables] = nb::cast<Index>(modes.stream().attr("draw")());
    for (nb::handle parameter : variant.captured)
        arguments.add_input(*reinterpret_cast<Handle*>(parameter.ptr())->value);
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

    nb::object pass_to(nb::handle definition, const char* method) const {
        nb::list args;
        nb::dict kwargs;
        for (Py_ssize_t i = 0; i < positional; ++i) args.append(nb::handle(values[i]));
        for (Py_ssize_t i = positional; i < count(); ++i)
            kwargs[nb::handle(PyTuple_GET_ITEM(names, i - positional))] = nb::handle(values[i]);
        return definition.attr(method)(nb::tuple(args), kwargs);
    }
};

nb::object dispatch(Recorder& recorder, const Call& call) {
    const Modes modes;
    if (!modes.native()) return call.pass_to(recorder.definition, "interpret");
    Cache& cache = *recorder.cache;
    Shared<Variant> traced;
    for (;;) {
        if (cache.count >= most_variants || cache.statics.size() > most_variants) std::exchange(cache, {});
        const nb::object statics = cache.statics;
        Arguments arguments(statics);
        for (Py_ssize_t i = recorder.is_method; i < call.count(); ++i)
            if (!arguments.add(call.values[i])) return call.pass_to(recorder.definition, "interpret");
        if (call.names) arguments.add_static(call.names);
        const std::size_t given = arguments.integers.size();
        const bool cache_is_current = statics.is(cache.statics);  // reading the arguments may have run Python code
        if (traced) {
            if (!admits(*traced, arguments, given) || traced->program.arguments != arguments.inputs.size())
                throw nb::value_error(
                    "an integer in this call is too large, or its arguments changed while it was traced");
            if (cache_is_current) cache.variants[arguments.signature].push_back(traced), ++cache.count;
            return record(*traced, arguments, modes);
        }
        if (const auto known = cache.variants.find(arguments.signature);
            known != cache.variants.end() && cache_is_current)
            for (const auto& variant : known->second)
                if (admits(*variant, arguments, given)) return record(*Shared(variant), arguments, modes);
        traced = read_variant(call.pass_to(recorder.definition, "compile"));
    }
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
    int is_method = 0;
    if (!PyArg_ParseTuple(args, "O|p", &definition, &is_method)) return nullptr;
    auto cache = std::make_unique<Cache>();
    auto* recorder = reinterpret_cast<Recorder*>(cls->tp_alloc(cls, 0));
    if (!recorder) return nullptr;
    recorder->call = vectorcall;
    recorder->definition = Py_NewRef(definition);
    recorder->cache = cache.release();
    recorder->is_method = is_method;
    return reinterpret_cast<PyObject*>(recorder);
}

int traverse(PyObject* self, visitproc visit, void* arg) {
    const auto* recorder = reinterpret_cast<Recorder*>(self);
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(recorder->definition);
    Py_VISIT(recorder->attributes);
    Py_VISIT(recorder->cache->statics.ptr());
    return 0;
}

void deallocate(PyObject* self) {
    auto* recorder = reinterpret_cast<Recorder*>(self);
    PyTypeObject* cls = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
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
}

}  // namespace plait::python
