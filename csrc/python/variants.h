// The traces of one function, and the choice among them for a call.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "python/guards.h"
#include "python/programs.h"

namespace plait::python {

// One trace, as plait/_engine/compiler.py describes it.
class Variant {
  public:
    explicit Variant(nb::handle compiled);

    // If it serves this call, it adds what it captured to the arguments, and works out their other integers.
    bool admits(Arguments& arguments) const { return guards_ ? admits_guarded(arguments) : program_admits(arguments); }
    bool is_dead() const { return guards_ && !guards_->can_hold_again(); }
    bool is_outdated(Arguments& arguments) const;  // it was traced for these very objects, which have changed since

    ProgramRef program;
    ProgramRef prelude;  // the work on weights alone, if any; its outputs come last
    std::vector<int> prelude_inputs;
    nb::object layout;  // of the result: an output's number, a tuple of layouts, or a function of all the outputs

  private:
    bool program_admits(Arguments& arguments) const;
    bool admits_guarded(Arguments& arguments) const;
    bool add_operands(Arguments& arguments, Objects& found) const;
    nb::object replayed(Arguments& arguments, Objects& found) const;

    nb::object guards_owner_;
    const Guards* guards_ = nullptr;
    std::vector<int> operands_;  // each is the number of a place, or the complement of that of a result of `replay_`
    nb::object replay_;
    std::vector<int> replay_inputs_;
    std::vector<std::pair<int, bool>> replay_numbers_;  // where among the call's integers, and whether a float

    // These are known from the first call on.
    mutable std::optional<std::uint64_t> operands_signature_;
    mutable bool operands_have_integers_ = true;
    mutable nb::object last_inputs_, last_results_;  // of `replay_`, if the inputs cannot change in place
    mutable std::vector<Index> last_numbers_;
};

class Cache {
  public:
    // The numbering of the static arguments. A full cache is emptied here, and starts another.
    nb::object statics();
    nb::handle current_statics() const { return statics_; }

    // Reading arguments may run Python code, so these two are told which numbering the signature is in.
    Shared<Variant> find(Arguments& arguments, nb::handle statics);
    void add(const Shared<Variant>& variant, Arguments& arguments, nb::handle statics);

    // A dict in which Python notes, from one trace of a signature to the next, what has been seen to change.
    nb::object history(std::uint64_t signature, PyObject* owner);

  private:
    using Variants = std::vector<Shared<Variant>>;
    struct Traces {
        Shared<Variants> variants{Variants()};  // newest first; never edited, for a search may run Python code
        nb::dict history;
        nb::object owner;  // a weak reference to the object of a method, if it can have one
    };

    struct Recent {
        std::uint64_t signature;
        Shared<Variant> variant;
    };

    void drop_dead();
    // The table holds them too, so none dies here.
    void forget_recent() { recent_ = {}; }

    std::unordered_map<std::uint64_t, Traces> traces_;
    std::array<Recent, 8> recent_{};  // the newest variant of a few signatures: the table costs several cache misses
    bool is_full_ = false;
    nb::dict statics_;
};

}  // namespace plait::python
