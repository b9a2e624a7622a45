// The functions of plait._core. plait/_core.pyi says what each is for.
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <unordered_map>

#include "instructions/arithmetic.h"
#include "python/arguments.h"
#include "python/gate.h"
#include "python/guards.h"
#include "python/learners.h"
#include "python/programs.h"
#include "python/recorder.h"
#include "python/watch.h"
#include "system/memory.h"
#include "system/threads.h"
#include "weights/optimizer.h"
#include "weights/weights.h"

namespace plait::python {
namespace {

using Input = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using Output = nb::ndarray<float, nb::c_contig, nb::device::cpu>;

bool in_backward = false;

void wait_for_backward() {
    wait_until([] { return !in_backward; });
}

PyTypeObject* tensor_subclass(nb::handle cls) {
    auto* type = reinterpret_cast<PyTypeObject*>(cls.ptr());
    if (!PyType_Check(cls.ptr()) || !PyType_IsSubtype(type, handle_class))
        throw nb::type_error("expected a kind of tensor");
    return type;
}

void configure(nb::handle modes, nb::handle coerce) { configuration = {modes.inc_ref().ptr(), coerce.inc_ref().ptr()}; }

void check_size(std::size_t given, const Value& value) {
    if (Index(given) != value.size) throw nb::value_error("the array and the tensor differ in size");
}

Value& leaf_that_learns(nb::handle tensor) {
    Value& value = value_of(tensor);
    if (value.node->kind != Node::leaf || !value.weights) throw nb::value_error("expected a parameter");
    return value;
}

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

nb::object join(nb::tuple parts, bool new_axis) {
    const Modes modes;
    ShortVector<Value*> values;
    for (nb::handle part : parts) {
        Value* value = is_handle(part.ptr()) ? reinterpret_cast<Handle*>(part.ptr())->value : nullptr;
        if (!value) return nb::none();
        values.push_back(value);
    }
    const NodeRef node =
        values.size() && modes.native() ? record_join(values.span(), new_axis, modes.recording()) : nullptr;
    return node ? wrap(node->outputs[0]) : nb::none();
}

void read(nb::handle tensor, Output out) {
    const Value& value = computed(tensor);
    check_size(out.size(), value);
    catch_up(value.weights);
    std::copy_n(value.data, value.size, out.data());
}

float item(nb::handle tensor) {
    check_size(1, value_of(tensor));
    const Value& value = computed(tensor);
    catch_up(value.weights);
    return *value.data;
}

void run_backward(nb::handle tensor, Input seed, const Watch& watch) {
    Value& root = computed(tensor);
    check_size(seed.size(), root);
    if (!root.requires_grad) return;
    wait_until([] { return wait_for_writers(), !in_backward; });
    in_backward = true;
    const std::unique_ptr<bool, void (*)(bool*)> reset(&in_backward, [](bool* flag) { *flag = false; });
    compute_logged([&](StepLog* log) { backward(root, seed.data(), log, watch); });
}

auto watch_backward(nb::handle tensor, Input seed, Index shown) {
    std::vector<std::tuple<std::uint64_t, Index, double, std::vector<float>>> seen;
    run_backward(tensor, seed, [&](const Value& value) {
        if (!value.gradient) return;
        double squares = 0;
        for (const double x : std::span(value.gradient, value.size)) squares += x * x;
        seen.emplace_back(value.node->serial, &value - value.node->outputs.data(), std::sqrt(squares),
                          std::vector(value.gradient, value.gradient + std::min(shown, value.size)));
    });
    return seen;
}

// Why a value's gradient cannot be told from another's; null if it can.
const char* entanglement(const Value& value) {
    const Node& node = *value.node;
    if (node.twins)
        return "the same lookup was written more than once, and its results are one tensor: to tell their gradients "
               "apart, write the lookups under plait.unbatched(), or look up a list of ids at once";
    if (node.is_reused)
        return "the same work on weights alone was written more than once, and its results are one tensor: write it "
               "once and use that tensor throughout, or work under plait.reference()";
    const std::size_t output = std::size_t(&value - node.outputs.data());
    for (std::size_t k = 0; k < node.outputs.size(); ++k)
        if (k != output && node.outputs[k].reached && node.program->outputs[k].outputs & output_bit(output))
            return "the block that returned this tensor made another of its results from it, and keeps that share of "
                   "its gradient inside: compute that result outside the block, or work under plait.reference()";
    return nullptr;
}

// Writes the gradient of each of `tensors` to its array, and says which of them have one.
std::vector<bool> read_gradients(nb::handle root, Input seed, const std::vector<nb::handle>& tensors,
                                 const std::vector<Output>& arrays) {
    std::unordered_multimap<const Value*, std::size_t> places;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
        check_size(arrays.at(i).size(), value_of(tensors[i]));
        places.emplace(&value_of(tensors[i]), i);
    }
    std::vector<bool> found(tensors.size());
    run_backward(root, seed, [&](const Value& value) {
        for (auto [place, end] = places.equal_range(&value); place != end; ++place) {
            if (const char* reason = entanglement(value)) throw std::runtime_error(reason);
            if (value.gradient) std::copy_n(value.gradient, value.size, arrays[place->second].data());
            found[place->second] = value.gradient;
        }
    });
    return found;
}

nb::tuple origin(nb::handle tensor) {
    const Value& value = value_of(tensor);
    const Node& node = *value.node;
    Exclusive exclusive;  // a thread that computes a node may release its inputs
    nb::list inputs;
    for (Value* input : node.inputs) inputs.append(wrap(*input));
    const char* label = node.program ? node.program->label.c_str() : node.kind == Node::join ? "join" : "";
    return nb::make_tuple(node.serial, &value - node.outputs.data(), label, inputs);
}

// 0 if it has none, 1 if it is row-sparse, and 2 if it is whole.
int gradient_form(nb::handle tensor) {
    const Value& value = value_of(tensor);
    wait_for_backward();
    if (value.node->kind != Node::leaf || !value.weights || !value.weights->has_gradient()) return 0;
    return value.weights->is_row_sparse() ? 1 : 2;
}

bool read_gradient(nb::handle tensor, Output out) {
    if (!gradient_form(tensor)) return false;
    const Value& value = value_of(tensor);
    check_size(out.size(), value);
    std::copy_n(value.gradient, value.size, out.data());
    return true;
}

std::vector<std::int32_t> gradient_rows(nb::handle tensor) {
    const Value& value = leaf_that_learns(tensor);
    wait_for_backward();
    return value.weights->touched_rows();
}

nb::ndarray<nb::numpy, float> gradient_memory(nb::handle tensor, bool whole) {
    Value& value = leaf_that_learns(tensor);
    wait_for_backward();
    whole ? value.weights->touch_whole() : value.weights->touch_no_rows();
    return {value.gradient, {std::size_t(value.size)}, tensor};
}

void add_gradient_rows(nb::handle tensor, const std::vector<Index>& rows, Input values) {
    Value& value = leaf_that_learns(tensor);
    wait_for_backward();
    const Index width = value.weights->row_size();
    const auto outside = [&](Index row) { return row < 0 || row >= value.type.shape[0]; };
    if (values.size() != rows.size() * width || std::any_of(rows.begin(), rows.end(), outside))
        throw nb::value_error("the rows do not fit the parameter");
    value.weights->touch_no_rows();
    for (std::size_t i = 0; i < rows.size(); ++i) {
        value.weights->touch_row(rows[i]);
        add_into(value.gradient + rows[i] * width, values.data() + i * width, width);
    }
}

void clear_gradient(nb::handle tensor) {
    if (gradient_form(tensor)) value_of(tensor).weights->clear_gradient();
}

// Pending tensors were written before the change, so they are computed before it.
template <class Change>
void change_weights(Change change) {
    Exclusive exclusive;
    evaluate(nullptr, true);
    forget_reusable_calls();
    change();
}

nb::ndarray<nb::numpy, const float> weights_memory(nb::handle tensor) {
    const Value& value = leaf_that_learns(tensor);
    catch_up(value.weights);
    return {value.data, {std::size_t(value.size)}, tensor};
}

void assign(nb::handle tensor, Input array) {
    Value& value = leaf_that_learns(tensor);
    check_size(array.size(), value);
    change_weights([&] {
        settle(value);
        if (array.data() != value.data) std::copy_n(array.data(), value.size, value.data);
        value.weights->changed();
    });
}

void set_requires_grad(nb::handle tensor, bool learns) {
    Value& value = leaf_that_learns(tensor);
    Exclusive exclusive;
    value.requires_grad = learns;
}

// A parameter, its moments, the fields of an Update, and whether to skip the rows that have no gradient.
using Step = std::tuple<nb::handle, std::vector<Output>, int, std::array<double, 8>, bool>;

void update(const std::vector<Step>& steps) {
    change_weights([&] {
        FlushDenormals flush;
        for (const auto& [tensor, moments, rule, settings, sparse] : steps) {
            Value& value = leaf_that_learns(tensor);
            const std::size_t wanted = rule == Update::sgd ? 0 : rule == Update::adam ? 2 : 1;
            if (rule < 0 || rule > Update::adam || moments.size() != wanted)
                throw nb::value_error("wrong moments for this rule");
            for (const Output& moment : moments) check_size(moment.size(), value);
            if (!value.weights->has_gradient()) continue;
            const Update step =
                std::apply([kind = Update::Rule(rule)](auto... x) { return Update{kind, float(x)...}; }, settings);
            const Moments arrays{
                wanted > 0 ? moments[0].data() : nullptr, wanted > 1 ? moments[1].data() : nullptr,
                value.weights->is_row_sparse() ? std::make_shared<std::vector<Output>>(moments) : nullptr};
            apply_gradient(value, step, arrays, sparse);
        }
    });
}

}  // namespace
}  // namespace plait::python

NB_MODULE(_core, m) {
    using namespace plait;
    using namespace plait::python;
    using namespace nb::literals;
    choose_kernels();
    nb::set_leak_warnings(false);  // cached programs last as long as the process
    add_handle_class(m);
    add_recorder_class(m);
    add_guards_class(m);
    add_watch(m);
    add_program_class(m);
    add_learners(m);

    m.attr("ISA") = kernels->isa;
    m.attr("LARGEST_ID") = largest_id;
    m.attr("MAX_RANK") = max_rank;
    m.attr("MAX_NESTING") = max_nesting;
    m.attr("MAX_THREADS") = max_threads;
    m.def("supported_isas", [] {
        std::vector<std::string> names;
        for (const Kernels* table : supported_kernels()) names.push_back(table->isa);
        return names;
    });
    m.def("configure", configure);
    m.def("leaf", leaf, "cls"_a.none(), "array"_a, "kind"_a, "role"_a, "lengths"_a, "requires_grad"_a);
    m.def("wrap", wrap_stand_in);
    m.def("join", join);
    m.def("evaluate", [] { evaluate(); });
    m.def("read", python::read, "tensor"_a, "out"_a.noconvert());
    m.def("item", item);
    m.def("measure_bounds", [](nb::handle tensor) { measure_bounds(computed(tensor)); });
    m.def("backward", [](nb::handle tensor, Input seed) { run_backward(tensor, seed, nullptr); });
    m.def("watch_backward", watch_backward);
    m.def("read_gradients", read_gradients, "root"_a, "seed"_a, "tensors"_a, "arrays"_a.noconvert());
    m.def("origin", origin);
    m.def("step", [](nb::handle tensor) { return computed(tensor).node->step(); });
    m.def("gradient_form", gradient_form);
    m.def("read_gradient", read_gradient, "tensor"_a, "out"_a.noconvert());
    m.def("gradient_rows", gradient_rows);
    m.def("gradient_memory", gradient_memory);
    m.def("add_gradient_rows", add_gradient_rows);
    m.def("clear_gradient", clear_gradient);
    m.def("squared_gradient_norm",
          [](nb::handle tensor) { return gradient_form(tensor) ? squared_gradient_norm(value_of(tensor)) : 0; });
    m.def("weights_memory", weights_memory);
    m.def("settle", [](nb::handle tensor) { settle(leaf_that_learns(tensor)); });
    m.def("assign", assign);
    m.def("set_requires_grad", set_requires_grad);
    m.def("update", update, "steps"_a.noconvert());
    m.def("set_threads", set_threads);
    m.def("thread_count", thread_count);
    m.def("memory_use", [] { return std::pair(memory_use().in_use, memory_use().pooled); });
    m.def("spin", [](Index count) { return kernels->spin(count, 0.5f); });
    m.def("before_fork", [] { Exclusive exclusive; });
    m.def("after_fork_in_child", after_fork_in_child);
}
