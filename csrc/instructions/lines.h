// Instructions that run along lines: each element of a space is the start of one.
#pragma once

#include "graph/program.h"

namespace plait {

// The arguments are the lines' length, and each operand's stride along them. Totals are kept in double precision.
void running_sum(const Instruction& instruction, const Space& space, const Index* integers);
void running_logsumexp(const Instruction& instruction, const Space& space, const Index* integers);
// Of g and y, the sums of g[j] exp(y[i] - y[j]) over j up to i.
void running_rescaled_sum(const Instruction& instruction, const Space& space, const Index* integers);

// The positions of the k largest of n values, best first. NaN is largest, and the first of equals wins.
// The arguments are n, the values' stride, and k.
void top(const Instruction& instruction, const Space& space, const Index* integers);

}  // namespace plait
