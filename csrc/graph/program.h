// What Python compiles an op or a block into: lists of kernel calls over numbered registers.
// A program holds no pointer to any tensor, and no length: each node brings a table of integers.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/type.h"
#include "system/counting.h"

namespace plait {

constexpr int max_nesting = 4;  // of loops

// A multiple of one entry of a node's integers. Entry 0 is always 1, so that gives the constants.
struct Term {
    Index scale;
    int slot;

    Index operator()(const Index* integers) const { return scale * integers[slot]; }
};

// Derives one more of a node's integers from those before it.
struct Formula {
    // The real ones take integers as the bits of doubles.
    enum Operator {
        add,
        multiply,
        floor_divide,
        min,
        max,
        less,
        to_real,
        real_add,
        real_multiply,
        real_divide,
        real_less,
        real_equal
    } op;
    Term a, b;
};

// What tracing assumed. A call that breaks a guard needs another trace.
struct Guard {
    enum Relation { equal, unequal, at_most } relation;
    Term a, b;
};

// One bit for each input (the last bit is shared by any beyond it), and a top bit for the outputs.
// It says which results depend on a call, so that a call which none of them needs is skipped.
using Needs = std::uint64_t;
constexpr Needs for_outputs = Needs(1) << 63;
constexpr Needs for_input(std::size_t input) { return Needs(1) << (input < 62 ? input : 62); }

// One bit for each output; the last is shared by any beyond it.
using Outputs = std::uint64_t;
constexpr Outputs all_outputs = ~Outputs(0);
constexpr Outputs output_bit(std::size_t output) { return Outputs(1) << (output < 63 ? output : 63); }

// An array that each member of a group has, or that they all share.
struct Register {
    enum Storage {
        scratch,
        constant,         // constants[index] of the program
        input,            // the node's input `index`
        kept,             // the node's outputs, and after them what it saves for the backward pass
        output_gradient,  // of output `index`
        input_gradient,   // of input `index`
        outer,            // in a loop: register `index` of the pass around it
    } storage;
    int index;
    Term size;
    bool shared;
    bool gather;  // if the members' arrays do not lie end to end, work on a copy in which they do
    Needs needs;
};

struct Operand {
    int reg;
    Term offset;
    std::vector<Term> loop_strides;  // added to the offset at each iteration of the enclosing loops, outermost first
    std::vector<Term> strides;
};

struct Pass;

struct Instruction {
    // plait/_engine/ir/calls.py says what each does.
    enum Kind {
        map,
        product,
        window_product,
        attention,
        attention_slopes,
        take,
        put,
        top,
        running_sum,
        running_logsumexp,
        running_rescaled_sum,
        log_determinant,
        invert,
        sum_over_trees,
        check,
        number,
        count_up,
        dropout_mask,
        uniform,
        callback,
        loop
    } kind;
    Write write;
    MapKernel function;
    std::vector<Term> sizes;  // of the loops, innermost first; at least three
    std::vector<Operand> operands;
    std::vector<Term> arguments;
    int tall;   // the loop along which members that lie end to end are one matrix; -1 if there is none
    int split;  // a loop whose iterations write apart, which threads may share; -1 if there is none
    Needs needs;
    Outputs sources;    // whose gradients it passes on; if none of them has one, its result is zero
    bool same_for_all;  // no size or stride depends on the member
    bool stacks;        // nor does any offset, and it is a map that leaves its third loop free for the members
    std::shared_ptr<Pass> body;
    std::exception_ptr error;  // of a check
    std::function<void(std::span<float* const> operands, std::span<const Index> arguments)> call;
};

// The consecutive floats of an outer register that an iteration of a loop uses.
struct Row {
    int reg;
    Index offset, stride;  // at iteration 0, and from each to the next
};

struct Pass {
    std::vector<Register> registers;
    std::vector<Instruction> code;
    Term work;       // multiply-adds a member, roughly
    Term footprint;  // floats a member
    Index shared_floats;
    bool has_loop;
    std::vector<Row> rows;  // of a loop's body: what to prefetch
};

struct InputPort {
    bool shared;  // the same tensor for every member of a group
    enum Gradient {
        none,
        whole,     // written afresh, to be adopted by the input or added to it
        in_place,  // added straight into the input's own gradient
        rows,      // in place, and only into rows that were looked up
    } gradient;
};

struct OutputPort {
    Type type;  // with a one for each length
    std::uint64_t type_hash;
    Index size;               // if there are no lengths
    std::vector<Term> shape;  // a term that is not a constant is a length
    Term low, high;           // bounds on the values of an integer tensor
    Needs inputs;             // those that its gradient reaches
    Outputs outputs;          // likewise, itself among them
};

struct Program {
    std::string label;
    int variables;  // integers that a call supplies, after entry 0
    bool random;    // the last of them is a key from the random stream
    bool reusable;  // of weights alone: the same call gives the same node until they change
    bool pure;      // it is not random, and calls no Python
    bool looks_up;  // it reads rows of a shared table
    std::vector<Formula> formulas;
    std::vector<Guard> guards;
    std::vector<InputPort> inputs;
    std::vector<OutputPort> outputs;
    std::vector<Term> kept;  // sizes: the outputs, then what is saved
    std::vector<std::vector<float>> constants;
    Pass forward, backward;
    std::uint64_t serial;
    std::string function;  // if all that it does is to apply an element-wise function to its one input
    // The same program for an input that has yet to go through that function. It has the same integers and kept arrays.
    std::string absorbed_function;
    Shared<Program> absorbing;

    int integer_count() const { return 1 + variables + int(formulas.size()); }

    // Fills in the derived integers, and says whether the guards hold.
    bool admits(Index* integers) const;
};

}  // namespace plait
