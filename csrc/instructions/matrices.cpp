#include "instructions/matrices.h"

#include <cmath>
#include <stdexcept>

#include "instructions/spaces.h"
#include "system/memory.h"
#include "system/threads.h"

namespace plait {
namespace {

// A copy of a matrix, to work on.
class Square {
  public:
    Square(const float* values, Index n) : n_(n), values_(scratch_.array<double>(n * n)) {
        pivots_ = scratch_.array<Index>(n);
        std::copy_n(values, n * n, values_);
    }

    double log_determinant() {
        double total = 0;
        bool negative = false;
        for (Index k = 0; k < n_; ++k) {
            const double pivot = choose_pivot(k);
            if (pivot == 0) return -INFINITY;
            total += std::log(std::abs(pivot));
            negative ^= (pivot < 0) != (pivots_[k] != k);
            for (Index i = k + 1; i < n_; ++i) subtract_row(i, row(i)[k] / pivot, k, k + 1);
        }
        return negative ? NAN : total;
    }

    // Gauss-Jordan elimination: each column that is cleared makes room for one of the inverse. False if it is singular.
    bool invert_into(float* inverse) {
        for (Index k = 0; k < n_; ++k) {
            const double pivot = choose_pivot(k);
            if (pivot == 0) return false;
            row(k)[k] = 1;
            for (double& x : std::span(row(k), n_)) x /= pivot;
            for (Index i = 0; i < n_; ++i)
                if (i != k) subtract_row(i, std::exchange(row(i)[k], 0), k, 0);
        }
        for (Index i = 0; i < n_; ++i)  // rows that were swapped in the matrix are columns in its inverse
            for (Index k = n_; k-- > 0;) std::swap(row(i)[k], row(i)[pivots_[k]]);
        std::copy_n(values_, n_ * n_, inverse);
        return true;
    }

  private:
    double* row(Index i) const { return values_ + i * n_; }

    // Brings to row k the row, from there down, whose element k is largest in size or is NaN.
    double choose_pivot(Index k) {
        if (k % 64 == 63) poll();
        Index best = k;
        for (Index i = k + 1; i < n_; ++i)
            if (std::abs(row(i)[k]) > std::abs(row(best)[k]) || std::isnan(row(i)[k])) best = i;
        if (best != k) std::swap_ranges(row(k), row(k) + n_, row(best));
        pivots_[k] = best;
        return row(k)[k];
    }

    void subtract_row(Index target, double factor, Index source, Index first_column) {
        double* __restrict to = row(target);
        const double* __restrict from = row(source);
        for (Index j = first_column; j < n_; ++j) to[j] -= factor * from[j];
    }

    Scratch scratch_;
    const Index n_;
    double* const values_;
    Index* pivots_;  // the row that was swapped with each
};

}  // namespace

void log_determinant(const Instruction& instruction, const Space& space, const Index* integers) {
    const Index n = instruction.arguments[0](integers);
    each_iteration(space, 2, 0, [=](const Space& s) { *s.data[0] = float(Square(s.data[1], n).log_determinant()); });
}

void invert(const Instruction& instruction, const Space& space, const Index* integers) {
    const Index n = instruction.arguments[0](integers);
    each_iteration(space, 2, 0, [&](const Space& s) {
        if (Square(s.data[1], n).invert_into(s.data[0])) return;
        if (instruction.arguments[1](integers)) throw std::domain_error("a singular matrix has no inverse");
        std::fill_n(s.data[0], n * n, NAN);
    });
}

}  // namespace plait
