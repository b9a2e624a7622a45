// Runs one pass of a program for many nodes at once.
#pragma once

#include <functional>

#include "executor/schedule.h"
#include "instructions/instructions.h"
#include "system/memory.h"

namespace plait {

// The registers of a pass, placed in memory for some members of a group.
class Frame {
  public:
    // `locate(register, i)` says where member i has an array that is not scratch or constant.
    // Null stands for zeros.
    template <class Locate>
    Frame(const Pass& pass, Members members, Needs needs, int shard, Locate locate)
        : Frame(pass, members, needs, shard) {
        for (std::size_t r = 0; r < pass.registers.size(); ++r) {
            const Register& reg = pass.registers[r];
            if (!(reg.needs & needs) || place_own(reg, places_[r])) continue;
            const std::size_t count = reg.shared ? 1 : members.size();
            float** arrays = scratch_.array<float*>(Index(count));
            for (std::size_t i = 0; i < count; ++i) arrays[i] = locate(reg, i);
            place_given(reg, arrays, places_[r]);
        }
    }

    // In a backward pass, `live` are the outputs that have a gradient.
    void run(Outputs live = all_outputs);

    // Where a register is.
    struct Place {
        float* first;    // the first member's array
        float** arrays;  // every member's; null if they are `spacing` apart
        Index spacing;
        Weights* weights;  // of a shared input, or of its gradient
        bool scattered;    // the members' arrays do not lie end to end

        float* of(std::size_t member) const { return arrays ? arrays[member] : first + Index(member) * spacing; }
    };

  private:
    Frame(const Pass& pass, Members members, Needs needs, int shard);

    bool place_own(const Register& reg, Place& place);
    void place_given(const Register& reg, float** arrays, Place& place);
    void place_end_to_end(const Register& reg, Place& place);
    void add_to_totals(const Node& member, Index sign);
    float* address(const Operand& operand, std::size_t member) const;
    void run(const Instruction& instruction);
    void run_stacked(const Instruction& instruction, const Context& context);
    void run_window_product(const Instruction& instruction, Context context);
    void run_attention(const Instruction& instruction);
    void run_loop(const Instruction& loop);
    void queue_rows(Index iteration, Term length) const;
    void run_callback(const Instruction& instruction);

    const Pass& pass_;
    Members members_;  // in a loop, those that have not run out
    const Needs needs_;
    const int shard_;
    Outputs live_ = all_outputs;
    int depth_ = 0;  // of the loops around this frame
    Index iterations_[max_nesting] = {};
    Scratch scratch_;
    Place* places_;
    Index* totals_;  // of each integer, over the members
};

// How a group is cut up: into a shard for each thread, and then into parts that fit in a core's cache.
class Parts {
  public:
    Parts(const Pass& pass, Members members, bool may_share);

    int shards() const { return shards_; }

    // Calls `run(first, members, shard)` for each part; `first` is its place in the group.
    void each(const std::function<void(std::size_t, Members, int)>& run) const;

  private:
    const Pass& pass_;
    Members members_;
    double work_ = 0, footprint_ = 0, footprint_of_a_part_;
    int shards_ = 1;
};

}  // namespace plait
