#include "python/variants.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <bit>

namespace plait::python {
namespace {

constexpr std::size_t most_variants = 1024;  // for a function, or for one object's method
constexpr std::size_t most_outdated = 32;    // of a signature; they serve again if a mode is switched back

bool is_immutable(PyObject* object) { return PyFloat_CheckExact(object) || PyLong_CheckExact(object); }

}  // namespace

Variant::Variant(nb::handle compiled)
    : program(nb::cast<ProgramRef>(compiled.attr("program"))),
      prelude_inputs(nb::cast<std::vector<int>>(compiled.attr("prelude_inputs"))),
      layout(compiled.attr("layout")) {
    if (!compiled.attr("prelude").is_none()) prelude = nb::cast<ProgramRef>(compiled.attr("prelude"));
    const nb::object captures = compiled.attr("captures");
    if (captures.is_none()) return;
    guards_owner_ = captures.attr("guards");
    guards_ = nb::cast<const Guards*>(guards_owner_);
    operands_ = nb::cast<std::vector<int>>(captures.attr("operands"));
    replay_ = captures.attr("replay");
    replay_inputs_ = nb::cast<std::vector<int>>(captures.attr("replay_inputs"));
    replay_numbers_ = nb::cast<std::vector<std::pair<int, bool>>>(captures.attr("replay_numbers"));
}

bool Variant::program_admits(Arguments& arguments) const {
    const Program& code = *program.program;
    const std::size_t given = arguments.integers.size();
    if (given + code.random != std::size_t(1 + code.variables)) return false;
    arguments.integers.resize(code.integer_count());
    if (code.random) arguments.integers[given] = 0;
    if (code.admits(arguments.integers.data())) return true;
    arguments.integers.resize(given);
    return false;
}

bool Variant::admits_guarded(Arguments& arguments) const {
    const std::size_t inputs = arguments.inputs.size(), integers = arguments.integers.size();
    const bool program_first = !operands_have_integers_;  // it is the cheaper check, and rejects most variants
    if (inputs != program.arguments || (program_first && !program_admits(arguments))) return false;
    Objects found;
    if (guards_->first_failure(arguments.objects.span(), found) < 0 && add_operands(arguments, found)) {
        if (program_first) return true;
        operands_have_integers_ = arguments.integers.size() > integers;
        if (program_admits(arguments)) return true;
    }
    arguments.keep_first(inputs, integers);
    return false;
}

bool Variant::add_operands(Arguments& arguments, Objects& found) const {
    const nb::object results = replay_.is_none() ? nb::object() : replayed(arguments, found);
    if (results.is_none()) return false;
    const std::uint64_t signature = std::exchange(arguments.signature, 0);
    const bool keeps_lists = std::exchange(arguments.keeps_lists, false);
    const bool added = std::ranges::all_of(operands_, [&](int source) {
        return arguments.add(source >= 0 ? found[source] : PyTuple_GET_ITEM(results.ptr(), ~source));
    });
    arguments.keeps_lists = keeps_lists;
    const std::uint64_t of_operands = std::exchange(arguments.signature, signature);
    if (!operands_signature_) operands_signature_ = of_operands;
    return added && operands_signature_ == of_operands;
}

// A tuple, or None if Python would now take another way through the body.
nb::object Variant::replayed(Arguments& arguments, Objects& found) const {
    const std::size_t count = replay_inputs_.size();
    bool is_known = last_inputs_.is_valid();
    for (std::size_t i = 0; is_known && i < count; ++i)
        is_known = found[replay_inputs_[i]] == PyList_GET_ITEM(last_inputs_.ptr(), i);
    for (std::size_t i = 0; is_known && i < replay_numbers_.size(); ++i)
        is_known = arguments.integers[replay_numbers_[i].first] == last_numbers_[i];
    if (is_known) return last_results_;
    nb::list inputs;
    for (int place : replay_inputs_) inputs.append(nb::handle(found[place]));
    std::vector<Index> numbers;
    for (const auto& [position, is_float] : replay_numbers_) {
        const Index bits = numbers.emplace_back(arguments.integers[position]);
        inputs.append(is_float ? nb::cast(std::bit_cast<double>(bits)) : nb::cast(bits));
    }
    nb::object results = replay_(inputs);
    if (std::ranges::all_of(replay_inputs_, [&](int place) { return is_immutable(found[place]); })) {
        last_results_ = results;
        last_inputs_ = inputs;
        last_numbers_ = std::move(numbers);
    }
    return results;
}

bool Variant::is_outdated(Arguments& arguments) const {
    if (!guards_) return false;
    Objects found;
    const int failure = guards_->first_failure(arguments.objects.span(), found);
    return failure >= 0 && !guards_->checks_identity(failure);
}

nb::object Cache::statics() {
    if (is_full_ || std::size_t(PyDict_GET_SIZE(statics_.ptr())) > most_variants) {
        is_full_ = false;
        forget_recent();
        const auto dropped = std::pair(std::exchange(traces_, {}), std::exchange(statics_, {}));
    }
    return statics_;
}

Shared<Variant> Cache::find(Arguments& arguments, nb::handle statics) {
    if (!statics.is(statics_)) return {};
    Recent& recent = recent_[arguments.signature % recent_.size()];
    if (!recent.variant || recent.signature != arguments.signature) {
        const auto known = traces_.find(arguments.signature);
        if (known == traces_.end() || known->second.variants->empty()) return {};
        recent = {arguments.signature, known->second.variants->front()};
    }
    Shared<Variant> newest = recent.variant;
    if (newest->admits(arguments)) return newest;
    const auto known = traces_.find(arguments.signature);
    if (known == traces_.end() || !statics.is(statics_)) return {};
    const Shared<Variants> variants = known->second.variants;
    for (const Shared<Variant>& variant : *variants)
        if (&*variant != &*newest && variant->admits(arguments)) return variant;
    return {};
}

void Cache::add(const Shared<Variant>& variant, Arguments& arguments, nb::handle statics) {
    if (!statics.is(statics_)) return;
    const Shared<Variants> earlier = traces_[arguments.signature].variants;
    Variants kept{variant};
    std::size_t outdated = 0;
    for (const Shared<Variant>& other : *earlier)
        if (!other->is_outdated(arguments) || ++outdated <= most_outdated) kept.push_back(other);
    if (!statics.is(statics_)) return;
    forget_recent();
    Traces& traces = traces_[arguments.signature];
    const Shared<Variants> replaced = std::exchange(traces.variants, Shared(std::move(kept)));
    std::size_t count = 0;
    for (const auto& [signature, other] : traces_)
        if (other.owner.is(traces.owner)) count += std::max<std::size_t>(1, other.variants->size());
    is_full_ = count >= most_variants;
}

nb::object Cache::history(std::uint64_t signature, PyObject* owner) {
    drop_dead();
    const bool has_owner = owner && PyType_SUPPORTS_WEAKREFS(Py_TYPE(owner));
    const nb::object weak = has_owner ? nb::weakref(nb::handle(owner)) : nb::object();
    Traces& traces = traces_[signature];
    traces.owner = weak;
    return traces.history;
}

// What dies may run Python code as it goes, so nothing does until the table is in order.
void Cache::drop_dead() {
    forget_recent();
    std::vector<Traces> dropped;
    const auto is_dead = [](const Shared<Variant>& variant) { return variant->is_dead(); };
    for (auto entry = traces_.begin(); entry != traces_.end();) {
        Traces& traces = entry->second;
        if (traces.owner.is_valid() && referent(traces.owner) == Py_None) {
            dropped.push_back(std::move(traces));
            entry = traces_.erase(entry);
            continue;
        }
        if (std::ranges::any_of(*traces.variants, is_dead)) {
            dropped.push_back(traces);
            Variants alive = *traces.variants;
            std::erase_if(alive, is_dead);
            traces.variants = Shared(std::move(alive));
        }
        ++entry;
    }
}

}  // namespace plait::python
