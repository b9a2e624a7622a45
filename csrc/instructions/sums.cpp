#include "instructions/sums.h"

#include "graph/type.h"
#include "instructions/spaces.h"
#include "system/threads.h"

namespace plait {
namespace {

constexpr Index most_blocks = 64;  // in one sum of sums; there are as many levels as it takes

// From the second operand to the first, once for each element of the first.
void copy(Space space, Write write) {
    static const MapKernel kernel = kernels->find_map("copy");
    for (int loop = 0; loop < space.rank; ++loop)
        if (is_summed(space, loop)) space.size[loop] = 1;
    if (space.size[0] == 1) {  // vectors run along the first loop
        std::swap(space.size[0], space.size[1]);
        for (int j = 0; j < 2; ++j) std::swap(space.stride[0][j], space.stride[1][j]);
    }
    each_iteration(space, 2, 3, [=](const Space& inner) { kernel(inner, write); });
}

void replace_operand(Space& space, int operand, const Space& source, int its_operand) {
    space.data[operand] = source.data[its_operand];
    space.planes[operand] = source.planes[its_operand];
    for (int loop = 0; loop < space.rank; ++loop) space.stride[loop][operand] = source.stride[loop][its_operand];
}

double* doubles(const Block& block) { return reinterpret_cast<double*>(block.data()); }

}  // namespace

void write_zeros(const Space& space) {
    float zero = 0;
    Space zeroing = space;
    replace_operand(zeroing, 1, {.data = {&zero}}, 0);
    copy(zeroing, Write::assign);
}

void write_operand(const Space& space, int operand) {
    Space copying = space;
    replace_operand(copying, 1, space, operand);
    copy(copying, Write::assign);
}

void sum_in_blocks(const Space& space, int operands, Index most, const std::function<void(const Space&)>& add) {
    const Index terms = terms_of(space);
    if (terms <= most) return add(space);
    int cut = space.rank - 1;
    while (!is_summed(space, cut) || space.size[cut] == 1) --cut;
    const Index blocks = std::min({space.size[cut], round_up(terms, most) / most, most_blocks});

    // A block is summed into an array of its own, which is then added to the output.
    Space into_subtotal = space, into_output = space;
    Index floats = 1;
    for (int loop = 0; loop < space.rank; ++loop) {
        if (is_summed(space, loop)) continue;
        into_subtotal.stride[loop][0] = floats;
        floats *= space.size[loop];
    }
    if (floats == 0) return;
    Scratch scratch;
    into_subtotal.data[0] = scratch.array<float>(floats);
    into_subtotal.planes[0] = nullptr;
    replace_operand(into_output, 1, into_subtotal, 0);
    for (Index block = 0; block < blocks; ++block) {
        const Index begin = space.size[cut] * block / blocks, end = space.size[cut] * (block + 1) / blocks;
        std::fill_n(into_subtotal.data[0], floats, 0.f);
        sum_in_blocks(narrowed(into_subtotal, operands, cut, begin, end), operands, most, add);
        copy(into_output, Write::add);
    }
    poll();
}

void Subtotals::set_aside(float* sum, Index count) {
    const auto [stretch, is_new] = stretches_.try_emplace({sum, count}, 2 * count);
    double* subtotal = doubles(stretch->second);
    for (Index i = 0; i < count; ++i) {
        subtotal[i] = (is_new ? 0 : subtotal[i]) + sum[i];
        sum[i] = 0;
    }
}

void Subtotals::restore(float* sum, Index count) {
    const auto stretch = stretches_.extract({sum, count});
    if (!stretch) return;
    const double* subtotal = doubles(stretch.mapped());
    for (Index i = 0; i < count; ++i) sum[i] = float(sum[i] + subtotal[i]);
}

void Subtotals::restore_all() {
    while (!stretches_.empty()) {
        const auto [sum, count] = stretches_.begin()->first;
        restore(sum, count);
    }
}

void Subtotals::restart_countdown() {
    draw_ = mix(draw_, 0);
    countdown_ = longest_chain / 2 + Index(draw_ % longest_chain);
}

}  // namespace plait
