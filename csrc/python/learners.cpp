#include "python/learners.h"

#include <nanobind/ndarray.h>

#include "learners/coordinates.h"
#include "learners/word2vec.h"

namespace plait::python {
namespace {

namespace nb = nanobind;

template <typename T, std::size_t rank>
using Shaped = nb::ndarray<T, nb::ndim<rank>, nb::c_contig, nb::device::cpu>;

auto all(auto& array) { return std::span(array.data(), array.size()); }

void descend(Shaped<const std::int64_t, 1> starts, Shaped<const std::int32_t, 1> columns, Shaped<const float, 1> values,
             Shaped<const std::int64_t, 1> order, Shaped<const float, 2> signs, float softness, Shaped<float, 2> alphas,
             Shaped<float, 2> weights) {
    const std::size_t outputs = signs.shape(1);
    if (!outputs || starts.size() != signs.shape(0) + 1 || columns.size() != values.size() ||
        alphas.size() != signs.size() || weights.shape(1) != outputs)
        throw nb::value_error("the shapes do not agree");
    descend_coordinates({all(starts), all(columns), all(values)}, all(order), outputs, signs.data(), softness,
                        alphas.data(), all(weights));
}

double learn(Shaped<const std::int32_t, 1> text, Shaped<float, 3> weights, Shaped<const float, 1> keep,
             Shaped<const std::int32_t, 1> noise, int window, int negatives, bool cbow, float rate,
             std::uint64_t seed) {
    const Index width = weights.shape(2);
    if (weights.shape(0) != 2 || weights.shape(1) != keep.size() || width % widest_vector || !noise.size())
        throw nb::value_error("the shapes do not agree");
    if (window < 1 || negatives < 0 || negatives >= max_contrasted) throw nb::value_error("a setting is out of range");
    float* contexts = weights.data() + weights.size() / 2;
    nb::gil_scoped_release release;
    return learn_vectors({weights.data(), contexts, width, all(keep), all(noise), window, negatives, cbow, rate},
                         all(text), seed);
}

}  // namespace

void add_learners(nb::module_& module) {
    using namespace nb::literals;
    module.def("descend_coordinates", descend, "starts"_a, "columns"_a, "values"_a, "order"_a, "signs"_a, "softness"_a,
               "alphas"_a.noconvert(), "weights"_a.noconvert());
    module.def("learn_vectors", learn, "text"_a, "weights"_a.noconvert(), "keep"_a, "noise"_a, "window"_a,
               "negatives"_a, "cbow"_a, "rate"_a, "seed"_a);
}

}  // namespace plait::python
