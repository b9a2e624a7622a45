#include "python/programs.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <stdexcept>

#include "system/threads.h"

namespace plait::python {
namespace {

using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;

template <class T>
T field(nb::handle record, const char* name) {
    return nb::cast<T>(record.attr(name));
}

// Enumerations travel as their names.
template <class Enum>
Enum named(nb::handle name, std::initializer_list<std::string_view> names) {
    const auto found = std::find(names.begin(), names.end(), nb::cast<std::string>(name));
    if (found == names.end()) throw nb::value_error("unknown name in a program");
    return Enum(found - names.begin());
}

template <class Read>
auto each(nb::handle items, Read read) {
    std::vector<decltype(read(items))> result;
    for (nb::handle item : items) result.push_back(read(item));
    return result;
}

Term term(nb::handle pair) { return {nb::cast<Index>(pair[0]), nb::cast<int>(pair[1])}; }

Formula formula(nb::handle f) {
    return {named<Formula::Operator>(f[0], {"add", "multiply", "floor_divide", "min", "max", "less", "to_real",
                                            "real_add", "real_multiply", "real_divide", "real_less", "real_equal"}),
            term(f[1]), term(f[2])};
}

Guard guard(nb::handle g) {
    return {named<Guard::Relation>(g[0], {"equal", "unequal", "at_most"}), term(g[1]), term(g[2])};
}

Register reg(nb::handle r) {
    return {named<Register::Storage>(r.attr("storage"), {"scratch", "constant", "input", "kept", "output_gradient",
                                                         "input_gradient", "outer"}),
            field<int>(r, "index"),
            term(r.attr("size")),
            field<bool>(r, "shared"),
            field<bool>(r, "gather"),
            field<Needs>(r, "needs")};
}

Operand operand(nb::handle o) {
    return {field<int>(o, "register"), term(o.attr("offset")), each(o.attr("loop_strides"), term),
            each(o.attr("strides"), term)};
}

// The first arguments are the operands' sizes. The function gets copies of its inputs and the other arguments,
// and returns its output.
decltype(Instruction::call) callback(nb::handle function) {
    const std::shared_ptr<PyObject> held(function.inc_ref().ptr(), [](PyObject* object) {
        nb::gil_scoped_acquire gil;
        Py_DECREF(object);
    });
    return [held](std::span<float* const> operands, std::span<const Index> arguments) {
        FlushDenormals as_python_expects(false);
        nb::gil_scoped_acquire gil;
        nb::list inputs;
        for (std::size_t j = 1; j < operands.size(); ++j)
            inputs.append(
                nb::ndarray<nb::numpy, float>(operands[j], {std::size_t(arguments[j])}).cast(nb::rv_policy::copy));
        const std::vector<Index> others(arguments.begin() + Index(operands.size()), arguments.end());
        try {
            const auto output = nb::cast<Floats>(nb::handle(held.get())(inputs, others));
            std::copy_n(output.data(), std::min(Index(output.size()), arguments[0]), operands[0]);
        } catch (const nb::python_error& error) {
            if (error.matches(PyExc_Exception)) throw;
            throw Interrupted{std::current_exception()};
        }
    };
}

// The exception that becomes this one again on its way back to Python.
std::exception_ptr error(nb::handle exception) {
    const std::string message = nb::str(exception).c_str();
    if (nb::isinstance(exception, PyExc_OverflowError)) return std::make_exception_ptr(std::overflow_error(message));
    if (nb::isinstance(exception, PyExc_IndexError)) return std::make_exception_ptr(std::out_of_range(message));
    return std::make_exception_ptr(std::invalid_argument(message));
}

Row row(nb::handle r) { return {nb::cast<int>(r[0]), nb::cast<Index>(r[1]), nb::cast<Index>(r[2])}; }

Pass pass(nb::handle p);

Instruction instruction(nb::handle i) {
    Instruction result{};
    result.kind = named<Instruction::Kind>(i.attr("kind"), {"map",
                                                            "product",
                                                            "window_product",
                                                            "attention",
                                                            "attention_slopes",
                                                            "take",
                                                            "put",
                                                            "top",
                                                            "running_sum",
                                                            "running_logsumexp",
                                                            "running_rescaled_sum",
                                                            "log_determinant",
                                                            "invert",
                                                            "sum_over_trees",
                                                            "check",
                                                            "number",
                                                            "count_up",
                                                            "dropout_mask",
                                                            "uniform",
                                                            "callback",
                                                            "loop"});
    result.write = named<Write>(i.attr("write"), {"assign", "add", "max"});
    result.sizes = each(i.attr("sizes"), term);
    result.operands = each(i.attr("operands"), operand);
    result.arguments = each(i.attr("arguments"), term);
    result.tall = field<int>(i, "tall");
    result.split = field<int>(i, "split");
    result.needs = field<Needs>(i, "needs");
    result.sources = field<Outputs>(i, "sources");
    result.same_for_all = field<bool>(i, "same_for_all");
    result.stacks = field<bool>(i, "stacks");
    if (result.sizes.size() > max_loops) throw nb::value_error("this op needs more than 16 nested loops");
    const nb::object detail = i.attr("detail");
    if (result.kind == Instruction::loop) result.body = std::make_shared<Pass>(pass(detail));
    if (result.kind == Instruction::check) result.error = error(detail);
    if (result.kind == Instruction::callback) result.call = callback(detail);
    if (result.kind == Instruction::map) result.function = kernels->find_map(nb::cast<const char*>(detail));
    if (result.kind == Instruction::map && !result.function) throw nb::value_error("unknown function in a program");
    return result;
}

Pass pass(nb::handle p) {
    return {each(p.attr("registers"), reg), each(p.attr("code"), instruction), term(p.attr("work")),
            term(p.attr("footprint")),      field<Index>(p, "shared_floats"),  field<bool>(p, "has_loop"),
            each(p.attr("rows"), row)};
}

InputPort input_port(nb::handle p) {
    return {field<bool>(p, "shared"),
            named<InputPort::Gradient>(p.attr("gradient"), {"none", "whole", "in_place", "rows"})};
}

OutputPort output_port(nb::handle p) {
    const std::vector<Term> shape = each(p.attr("shape"), term);
    Type type{DType(field<int>(p, "kind")), Role(field<int>(p, "role")), std::uint8_t(shape.size()), 0, {}};
    for (int axis = 0; axis < type.rank; ++axis) {
        type.shape[axis] = shape[axis].slot ? 1 : axis_size(shape[axis].scale);
        type.lengths |= (shape[axis].slot != 0) << axis;
    }
    return {type,
            type.hash(),
            type.size(),
            shape,
            term(p.attr("low")),
            term(p.attr("high")),
            field<Needs>(p, "inputs"),
            field<Outputs>(p, "outputs")};
}

std::vector<float> constant(nb::handle array) {
    const auto values = nb::cast<Floats>(array);
    return {values.data(), values.data() + values.size()};
}

Shared<Program> program(nb::handle p) {
    const nb::object absorbing = p.attr("absorbing");
    return Shared(Program{
        field<std::string>(p, "label"), field<int>(p, "variables"), field<bool>(p, "random"),
        field<bool>(p, "reusable"), field<bool>(p, "pure"), field<bool>(p, "looks_up"),
        each(p.attr("formulas"), formula), each(p.attr("guards"), guard), each(p.attr("inputs"), input_port),
        each(p.attr("outputs"), output_port), each(p.attr("kept"), term), each(p.attr("constants"), constant),
        pass(p.attr("forward")), pass(p.attr("backward")), next_serial(), field<std::string>(p, "function"),
        field<std::string>(p, "absorbed_function"), absorbing.is_none() ? Shared<Program>() : program(absorbing)});
}

void read_program(ProgramRef* self, nb::handle p) {
    new (self) ProgramRef{program(p), field<std::size_t>(p, "arguments")};
}

}  // namespace

void add_program_class(nb::module_& module) { nb::class_<ProgramRef>(module, "Program").def("__init__", read_program); }

}  // namespace plait::python
