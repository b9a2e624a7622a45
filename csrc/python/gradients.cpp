#include "python/gradients.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <unordered_map>

#include "instructions/arithmetic.h"
#include "python/arrays.h"
#include "python/locking.h"
#include "weights/optimizer.h"
#include "weights/weights.h"

namespace plait::python {
namespace {

bool in_backward = false;

void wait_for_backward() {
    wait_until([] { return !in_backward; });
}

void run_backward(nb::handle tensor, Input seed, const Observer& observer) {
    Value& root = computed(tensor);
    check_size(seed.size(), root);
    if (!root.requires_grad) return;
    wait_until([] {
        wait_for_writers();
        return !in_backward;
    });
    in_backward = true;
    const std::unique_ptr<bool, void (*)(bool*)> reset(&in_backward, [](bool* flag) { *flag = false; });
    compute_logged([&](GroupLog* log) { backward(root, seed.data(), log, observer); });
}

auto observe_backward(nb::handle tensor, Input seed, Index shown) {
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
const char* why_inseparable(const Value& value) {
    const Node& node = *value.node;
    if (node.repeats)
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
            if (const char* reason = why_inseparable(value)) throw std::runtime_error(reason);
            if (value.gradient) std::copy_n(value.gradient, value.size, arrays[place->second].data());
            found[place->second] = value.gradient;
        }
    });
    return found;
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
    const Value& value = parameter_of(tensor);
    wait_for_backward();
    return value.weights->touched_rows();
}

nb::ndarray<nb::numpy, float> gradient_memory(nb::handle tensor, bool whole) {
    Value& value = parameter_of(tensor);
    wait_for_backward();
    if (whole)
        value.weights->touch_whole();
    else
        value.weights->touch_no_rows();
    return {value.gradient, {std::size_t(value.size)}, tensor};
}

void add_gradient_rows(nb::handle tensor, const std::vector<Index>& rows, Input values) {
    Value& value = parameter_of(tensor);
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

}  // namespace

void add_gradient_functions(nb::module_& module) {
    using namespace nb::literals;
    module.def("backward", [](nb::handle tensor, Input seed) { run_backward(tensor, seed, nullptr); });
    module.def("observe_backward", observe_backward);
    module.def("read_gradients", read_gradients, "root"_a, "seed"_a, "tensors"_a, "arrays"_a.noconvert());
    module.def("gradient_form", gradient_form);
    module.def("read_gradient", read_gradient, "tensor"_a, "out"_a.noconvert());
    module.def("gradient_rows", gradient_rows);
    module.def("gradient_memory", gradient_memory);
    module.def("add_gradient_rows", add_gradient_rows);
    module.def("clear_gradient", clear_gradient);
    module.def("squared_gradient_norm",
               [](nb::handle tensor) { return gradient_form(tensor) ? squared_gradient_norm(value_of(tensor)) : 0; });
}

}  // namespace plait::python
