// Instructions on square matrices, by elimination with partial pivoting in double precision.
// Each element of a space is the start of a dense matrix, and the first argument is its size.
#pragma once

#include "graph/program.h"

namespace plait {

// Minus infinity if the matrix is singular, and NaN if its determinant is negative.
void log_determinant(const Instruction& instruction, const Space& space, const Index* integers);

// A singular matrix is an error if the second argument says so, and otherwise gives NaN.
void invert(const Instruction& instruction, const Space& space, const Index* integers);

}  // namespace plait
