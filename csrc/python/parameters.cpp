#include "python/parameters.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/arrays.h"
#include "python/locking.h"
#include "system/threads.h"
#include "weights/optimizer.h"
#include "weights/weights.h"

namespace plait::python {
namespace {

// Pending tensors were written before the change, so they are computed before it.
template <class Change>
void change_weights(Change change) {
    Exclusive exclusive;
    evaluate(nullptr, true);
    forget_reusable_calls();
    change();
}

nb::ndarray<nb::numpy, const float> weights_memory(nb::handle tensor) {
    const Value& value = parameter_of(tensor);
    catch_up(value.weights);
    return {value.data, {std::size_t(value.size)}, tensor};
}

void assign(nb::handle tensor, Input array) {
    Value& value = parameter_of(tensor);
    check_size(array.size(), value);
    change_weights([&] {
        flush_updates(value);
        if (array.data() != value.data) std::copy_n(array.data(), value.size, value.data);
        value.weights->changed();
    });
}

void set_requires_grad(nb::handle tensor, bool requires_grad) {
    Value& value = parameter_of(tensor);
    Exclusive exclusive;
    value.requires_grad = requires_grad;
}

nb::object frozen(nb::handle cls, Index rows, Index columns, int format) {
    if (rows < 1 || columns < 1 || format < 0 || format > int(Format::int8)) throw nb::value_error("no such matrix");
    return wrap(make_frozen_leaf(rows, columns, Format(format))->outputs[0], tensor_subclass(cls));
}

void standardise_frozen(nb::handle tensor, Input centres, Input spreads) {
    const Value& value = parameter_of(tensor);
    if (!value.weights->frozen || Index(centres.size()) != value.type.shape[1] || spreads.size() != centres.size())
        throw nb::value_error("expected frozen weights, and two numbers for each of their columns");
    value.weights->frozen->standardise(centres.data(), spreads.data());
}

void fill_frozen(nb::handle tensor, nb::ndarray<const std::uint8_t, nb::c_contig> bytes, int format, bool transposed) {
    const Value& value = parameter_of(tensor);
    const Index row_bytes = value.type.shape[1] * (Format(format) == Format::float32 ? 4 : 2);
    if (!value.weights->frozen || format < 0 || format >= int(Format::int8) || bytes.size() % row_bytes)
        throw nb::value_error("these are no rows for frozen weights");
    const char* data = reinterpret_cast<const char*>(bytes.data());
    compute([&] { value.weights->frozen->fill({data, Format(format), Index(bytes.size()) / row_bytes, transposed}); });
}

std::size_t moment_count(int rule) {
    if (rule == Update::sgd) return 0;
    return rule == Update::adam ? 2 : 1;
}

// A parameter, its moments, the fields of an Update, and whether to skip the rows that have no gradient.
using ParameterUpdate = std::tuple<nb::handle, std::vector<Output>, int, std::array<double, 8>, bool>;

void update(const std::vector<ParameterUpdate>& updates) {
    change_weights([&] {
        FlushDenormals flush;
        for (const auto& [tensor, moments, rule, settings, sparse] : updates) {
            Value& value = parameter_of(tensor);
            const std::size_t wanted = moment_count(rule);
            if (rule < 0 || rule > Update::adam || moments.size() != wanted)
                throw nb::value_error("wrong moments for this rule");
            for (const Output& moment : moments) check_size(moment.size(), value);
            if (!value.weights->has_gradient()) continue;
            const Update step =
                std::apply([kind = Update::Rule(rule)](auto... x) { return Update{kind, float(x)...}; }, settings);
            Moments arrays{};
            if (wanted > 0) arrays.first = moments[0].data();
            if (wanted > 1) arrays.second = moments[1].data();
            if (value.weights->is_row_sparse()) arrays.owner = std::make_shared<std::vector<Output>>(moments);
            apply_gradient(value, step, arrays, sparse);
        }
    });
}

}  // namespace

void add_parameter_functions(nb::module_& module) {
    using namespace nb::literals;
    module.def("weights_memory", weights_memory);
    module.def("flush_updates", [](nb::handle tensor) { flush_updates(parameter_of(tensor)); });
    module.def("assign", assign);
    module.def("set_requires_grad", set_requires_grad);
    module.def("frozen", frozen);
    module.def("standardise_frozen", standardise_frozen);
    module.def("fill_frozen", fill_frozen);
    module.def("update", update, "updates"_a.noconvert());
}

}  // namespace plait::python
