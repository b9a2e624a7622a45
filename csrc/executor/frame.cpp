#include "executor/frame.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "instructions/attention.h"
#include "instructions/windows/window_product.h"
#include "kernels/cache.h"
#include "system/threads.h"

namespace plait {
namespace {

constexpr double cache_floats = 64 * 1024;
constexpr Index cached_weights = 128 * 1024;
constexpr double most_floats = 6 * 1024 * 1024;  // with no gradients, memory counts for more than large weights do
constexpr double loop_members = 64, loop_floats = 2 * 1024 * 1024;  // a loop wants members more than the cache
constexpr std::size_t most_members = longest_product_chain;         // of a part: they may all add into one gradient
constexpr double more_for_words = 5;  // the more rows a product has, the more of them are repeats

bool multiplies_words(const Pass& pass, const Node& node) {
    const auto is_words = [](const Value* input) {
        return input->type.rank > 1 && input->node->program && input->node->program->looks_up;
    };
    const bool is_forward = &pass == &node.program->forward;
    return is_forward && pass.shared_floats && !pass.has_loop && std::ranges::any_of(node.inputs, is_words);
}

void measure(const Instruction& instruction, const Index* integers, Space& space) {
    if (instruction.kind == Instruction::map)
        for (std::size_t i = 0; i < instruction.arguments.size(); ++i)
            space.window[i] = instruction.arguments[i](integers);
    space.rank = int(instruction.sizes.size());
    for (int loop = 0; loop < space.rank; ++loop) space.size[loop] = instruction.sizes[loop](integers);
    for (std::size_t j = 0; j < instruction.operands.size(); ++j)
        for (int loop = 0; loop < space.rank; ++loop)
            space.stride[loop][j] = instruction.operands[j].strides[loop](integers);
}

}  // namespace

Frame::Frame(const Pass& pass, Members members, Needs needs, int shard)
    : pass_(pass), members_(members), needs_(needs), shard_(shard) {
    const int integers = members[0]->program->integer_count();
    places_ = scratch_.array<Place>(Index(pass.registers.size()));
    totals_ = scratch_.array<Index>(integers);
    std::fill_n(totals_, integers, 0);
    totals_[0] = Index(members.size());
    if (integers > 1)
        for (const Node* member : members) add_to_totals(*member, 1);
}

// Unsigned, because random keys and the bits of floats are among the integers, and may wrap.
void Frame::add_to_totals(const Node& member, Index sign) {
    for (int slot = 1; slot < member.program->integer_count(); ++slot)
        totals_[slot] =
            Index(std::uint64_t(totals_[slot]) + std::uint64_t(sign) * std::uint64_t(member.integers[slot]));
}

bool Frame::place_own(const Register& reg, Place& place) {
    const Node& first = *members_[0];
    if (reg.storage == Register::constant) {
        place = {const_cast<float*>(first.program->constants[reg.index].data()), nullptr, 0, nullptr};
        return true;
    }
    const bool unsaved = reg.storage == Register::kept && reg.index >= first.kept_count();
    if (reg.storage != Register::scratch && !unsaved) return false;
    place_end_to_end(reg, place);
    return true;
}

void Frame::place_end_to_end(const Register& reg, Place& place) {
    place = {scratch_.array<float>(reg.size(totals_)), nullptr, reg.size.scale, nullptr};
    if (reg.size.slot == 0) return;
    place.arrays = scratch_.array<float*>(Index(members_.size()));
    float* next = place.first;
    for (std::size_t i = 0; i < members_.size(); ++i) {
        place.arrays[i] = next;
        next += reg.size(members_[i]->integers);
    }
}

void Frame::place_given(const Register& reg, float** arrays, Place& place) {
    place = {arrays[0], reg.shared ? nullptr : arrays, 0, nullptr};
    if (reg.shared) {
        if (reg.storage == Register::outer) return;
        const Value& input = *members_[0]->inputs[reg.index];
        if (reg.storage == Register::input || input.requires_grad) place.weights = input.weights;
        return;
    }
    const auto size = [&](std::size_t i) { return reg.size.slot ? reg.size(members_[i]->integers) : reg.size.scale; };
    bool missing = !arrays[0];
    for (std::size_t i = 1; i < members_.size(); ++i) {
        missing |= !arrays[i];
        place.scattered |= missing || arrays[i] != arrays[i - 1] + size(i - 1);
    }
    if (!place.scattered && !missing) return prefetch(arrays[0], reg.size(totals_));
    for (std::size_t i = 0; i < std::min<std::size_t>(members_.size(), 64); ++i)
        if (arrays[i]) prefetch(arrays[i], size(i), 160);
    if (!missing && !reg.gather) return;
    place_end_to_end(reg, place);
    for (std::size_t i = 0; i < members_.size(); ++i) {
        if (arrays[i])
            std::copy_n(arrays[i], size(i), place.of(i));
        else
            std::fill_n(place.of(i), size(i), 0.f);
    }
}

void Frame::run(Outputs live) {
    live_ = live;
    for (const Instruction& instruction : pass_.code)
        if (instruction.needs & needs_) run(instruction);
}

inline float* Frame::address(const Operand& operand, std::size_t member) const {
    const Index* integers = members_[member]->integers;
    Index offset = operand.offset(integers);
    for (int loop = 0; loop < depth_; ++loop) offset += iterations_[loop] * operand.loop_strides[loop](integers);
    return places_[operand.reg].of(member) + offset;
}

void Frame::run(const Instruction& instruction) {
    // Running it on zeros would not do: zero times an infinite slope is NaN.
    const bool only_zeros = instruction.sources && !(instruction.sources & live_);
    const bool is_arithmetic = instruction.kind == Instruction::map || instruction.kind == Instruction::product;
    if (only_zeros && !(is_arithmetic && instruction.write == Write::assign)) return;
    if (instruction.kind == Instruction::loop) return run_loop(instruction);
    const auto& operands = instruction.operands;
    // These two catch up their matrix themselves, as far as they need to.
    const std::size_t matrix = instruction.kind == Instruction::take      ? 1
                               : instruction.kind == Instruction::product ? 2
                                                                          : 0;
    for (std::size_t j = 1; j < operands.size(); ++j)
        if (j != matrix) catch_up(places_[operands[j].reg].weights);
    if (instruction.kind == Instruction::callback) return run_callback(instruction);
    if (instruction.kind == Instruction::attention || instruction.kind == Instruction::attention_slopes)
        return run_attention(instruction);
    Context context{nullptr, places_[operands[0].reg].weights, nullptr, shard_, only_zeros};
    if (instruction.kind == Instruction::window_product) return run_window_product(instruction, context);
    if (matrix) context.matrix = places_[operands[matrix].reg].weights;
    const auto scattered = [&](const Operand& operand) { return places_[operand.reg].scattered; };
    // Where a `put` sets its sums aside depends on all that it has put, and a value must not depend on other members.
    const bool puts_values = instruction.kind == Instruction::put && !instruction.sources;
    const bool as_one =
        instruction.tall >= 0 && !puts_values && std::none_of(operands.begin(), operands.end(), scattered);
    if (!as_one && instruction.stacks && members_.size() > 1) return run_stacked(instruction, context);
    Space space;
    std::fill_n(space.planes, max_operands, nullptr);
    for (std::size_t i = 0; i < (as_one ? 1 : members_.size()); ++i) {
        context.integers = members_[i]->integers;
        if (i == 0 || !instruction.same_for_all) measure(instruction, context.integers, space);
        if (as_one) space.size[instruction.tall] = instruction.sizes[instruction.tall](totals_);
        for (std::size_t j = 0; j < operands.size(); ++j) space.data[j] = address(operands[j], i);
        execute(instruction, space, context);
    }
}

// The kernel's third loop goes from member to member, wherever they lie.
void Frame::run_stacked(const Instruction& instruction, const Context& context) {
    Space space;
    measure(instruction, members_[0]->integers, space);
    space.size[2] = Index(members_.size());
    for (std::size_t j = 0; j < instruction.operands.size(); ++j) {
        const Place& place = places_[instruction.operands[j].reg];
        space.data[j] = address(instruction.operands[j], 0);
        space.planes[j] = place.arrays;
        space.stride[2][j] = place.spacing;
    }
    execute(instruction, space, context);
}

// It takes all the members at once, whatever their lengths and wherever they lie.
void Frame::run_window_product(const Instruction& instruction, Context context) {
    context.matrix = places_[instruction.operands[2].reg].weights;
    std::vector<Space> spaces(members_.size());
    for (std::size_t i = 0; i < members_.size(); ++i) {
        measure(instruction, members_[i]->integers, spaces[i]);
        for (std::size_t j = 0; j < instruction.operands.size(); ++j)
            spaces[i].data[j] = address(instruction.operands[j], i);
    }
    multiply_windows(instruction, spaces, context);
}

// It too takes all the members at once. It has loops only where it has been moved out of a scan.
void Frame::run_attention(const Instruction& instruction) {
    std::vector<Attention> all;
    for (std::size_t i = 0; i < members_.size(); ++i) {
        const Index* integers = members_[i]->integers;
        Index iterations = 1;
        for (const Term& size : instruction.sizes) iterations *= size(integers);
        for (Index iteration = 0; iteration < iterations; ++iteration) {
            const auto operand = [&](std::size_t j) {
                float* start = address(instruction.operands[j], i);
                for (Index loop = 0, rest = iteration; rest; rest /= instruction.sizes[loop++](integers))
                    start += rest % instruction.sizes[loop](integers) * instruction.operands[j].strides[loop](integers);
                return start;
            };
            all.push_back(attention_of(instruction, integers, operand));
        }
    }
    instruction.kind == Instruction::attention ? attend(all) : differentiate(all);
}

// The members are taken longest first, so those still running at any iteration are the first few, and the
// body's registers are matrices of that many rows.
void Frame::run_loop(const Instruction& loop) {
    const auto length = [&](const Node* member) { return loop.arguments[0](member->integers); };
    const bool backwards = loop.arguments[1].scale;
    const std::size_t count = members_.size();
    Scratch scratch;
    std::size_t* order = scratch.array<std::size_t>(Index(count));
    Node** sorted = scratch.array<Node*>(Index(count));
    std::iota(order, order + count, 0);
    std::stable_sort(order, order + count, [&](auto i, auto j) { return length(members_[i]) > length(members_[j]); });
    for (std::size_t i = 0; i < count; ++i) sorted[i] = members_[order[i]];

    Frame body(*loop.body, {sorted, count}, needs_, shard_,
               [&](const Register& reg, std::size_t i) { return places_[reg.index].of(order[i]); });
    for (std::size_t r = 0; r < loop.body->registers.size(); ++r) {
        const Register& reg = loop.body->registers[r];
        if (reg.storage == Register::outer && reg.needs & needs_) body.places_[r].weights = places_[reg.index].weights;
    }
    std::copy_n(iterations_, depth_, body.iterations_);
    body.depth_ = depth_ + 1;
    std::size_t running = count;
    const Index longest = length(sorted[0]);
    for (Index i = 0; i < longest; ++i) {
        const Index iteration = backwards ? longest - 1 - i : i;
        body.iterations_[depth_] = iteration;
        while (length(sorted[running - 1]) <= iteration) body.add_to_totals(*sorted[--running], -1);
        while (running < count && length(sorted[running]) > iteration) body.add_to_totals(*sorted[running++], 1);
        body.totals_[0] = Index(running);
        body.members_ = {sorted, running};
        if (i + 1 < longest) body.queue_rows(backwards ? iteration - 1 : iteration + 1, loop.arguments[0]);
        body.run(live_);
        poll();
    }
}

// Each member of a loop reads and writes rows of its own arrays, which lie too far apart for the processor to foresee.
void Frame::queue_rows(Index iteration, Term length) const {
    clear_prefetches();
    if (depth_ > 1) return;
    for (const Row& row : pass_.rows) {
        if (!(pass_.registers[row.reg].needs & needs_)) continue;
        for (std::size_t i = 0; i < members_.size() && iteration < length(members_[i]->integers); ++i)
            queue_prefetch(places_[row.reg].of(i) + row.offset + iteration * row.stride, row.stride);
    }
}

void Frame::run_callback(const Instruction& instruction) {
    for (std::size_t i = 0; i < members_.size(); ++i) {
        std::vector<float*> operands;
        std::vector<Index> arguments;
        for (const Operand& operand : instruction.operands) operands.push_back(address(operand, i));
        for (const Term& argument : instruction.arguments) arguments.push_back(argument(members_[i]->integers));
        instruction.call(operands, arguments);
    }
}

// Every part reads all the shared weights, so parts must be large beside them. If the group is not,
// it stays whole, and its matrix products are shared among the threads one by one.
Parts::Parts(const Pass& pass, Members members, bool may_share) : pass_(pass), members_(members) {
    for (const Node* member : members) {
        work_ += double(pass.work(member->integers));
        footprint_ += double(pass.footprint(member->integers));
    }
    const double for_loops = std::min(footprint_ / double(members.size()) * loop_members, loop_floats);
    footprint_of_a_part_ = std::max({cache_floats, pass.has_loop ? for_loops : 0, 2 * double(pass.shared_floats)});
    if (multiplies_words(pass, *members[0])) footprint_of_a_part_ *= more_for_words;
    if (!members[0]->training) footprint_of_a_part_ = std::min(footprint_of_a_part_, most_floats);
    if (!may_share) return;
    const double most = pass.has_loop ? double(members.size()) : footprint_ / double(pass.shared_floats + 1);
    const int wanted = int(std::min<std::size_t>(tasks_for(work_), members.size()));
    // Weights that stay in each core's cache cost nothing to read again, if they have no gradient to be summed.
    const bool is_forward = &pass == &members[0]->program->forward;
    const bool is_cached =
        is_forward && pass.shared_floats <= cached_weights && members.size() >= 2 * std::size_t(wanted);
    if (most >= wanted || is_cached) shards_ = wanted;
}

void Parts::each(const std::function<void(std::size_t, Members, int)>& run) const {
    if (shards_ == 1 && footprint_ <= footprint_of_a_part_ && members_.size() <= most_members)
        return run(0, members_, 0);
    // A member belongs to the shard in which the middle of its work falls.
    std::vector<std::size_t> starts;
    double done = 0;
    for (std::size_t i = 0; i < members_.size(); ++i) {
        const double work = double(pass_.work(members_[i]->integers));
        while (int(starts.size()) < shards_ && (done + work / 2) * shards_ >= work_ * double(starts.size()))
            starts.push_back(i);
        done += work;
    }
    starts.resize(shards_ + 1, members_.size());
    in_parallel(shards_, [&](int shard) {
        const double even_footprint = footprint_ / shards_ / std::ceil(footprint_ / shards_ / footprint_of_a_part_);
        for (std::size_t begin = starts[shard], end = begin; begin < starts[shard + 1]; begin = end) {
            const bool whole = footprint_ <= footprint_of_a_part_ * shards_;
            const std::size_t limit = std::min(starts[shard + 1], begin + most_members);
            for (double floats = 0; end < limit && (whole || floats < even_footprint); ++end)
                floats += double(pass_.footprint(members_[end]->integers));
            run(begin, members_.subspan(begin, end - begin), shard);
            poll();
        }
    });
}

}  // namespace plait
