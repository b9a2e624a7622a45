#include "trees.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/complex.h>

#include <algorithm>
#include <vector>

#include "../laplacian.h"

namespace plait::python {
namespace {

namespace nb = nanobind;

template <typename T>
using Flat = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// Writes the marginals, and after them the log of the sum.
template <class Stored, class Number>
void sum(Flat<const Stored> scores, Index nodes, bool single_root, Flat<Stored> out) {
    if (nodes < 1 || Index(scores.size()) != nodes * (nodes + 1) || out.size() != scores.size() + 1)
        throw nb::value_error("the shapes do not agree");
    const std::vector<Number> widened(scores.data(), scores.data() + scores.size());
    std::vector<Number> results(out.size());
    results.back() = sum_over_trees<Number>(widened, nodes, single_root, {results.data(), scores.size()});
    std::copy(results.begin(), results.end(), out.data());
}

}  // namespace

void add_trees(nb::module_& module) {
    using namespace nb::literals;
    const auto define = [&](auto function) {
        module.def("sum_over_trees", function, "scores"_a.noconvert(), "nodes"_a, "single_root"_a, "out"_a.noconvert());
    };
    define(sum<float, double>);
    define(sum<double, double>);
    define(sum<std::complex<double>, std::complex<double>>);
}

}  // namespace plait::python
