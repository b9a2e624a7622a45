#include "graph/program.h"

#include <algorithm>
#include <bit>

namespace plait {
namespace {

// Each returns false where 64 bits are not enough.
bool evaluate(Term term, const Index* integers, Index& result) {
    return !__builtin_mul_overflow(term.scale, integers[term.slot], &result);
}

bool evaluate(const Formula& formula, const Index* integers, Index& result) {
    Index a, b;
    if (!evaluate(formula.a, integers, a) || !evaluate(formula.b, integers, b)) return false;
    const double x = std::bit_cast<double>(a), y = std::bit_cast<double>(b);
    switch (formula.op) {
        case Formula::add: return !__builtin_add_overflow(a, b, &result);
        case Formula::multiply: return !__builtin_mul_overflow(a, b, &result);
        case Formula::floor_divide:
            if (b == -1) return !__builtin_sub_overflow(Index(0), a, &result);
            result = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
            break;
        case Formula::min: result = std::min(a, b); break;
        case Formula::max: result = std::max(a, b); break;
        case Formula::less: result = a < b; break;
        case Formula::to_real: result = std::bit_cast<Index>(double(a)); break;
        case Formula::real_add: result = std::bit_cast<Index>(x + y); break;
        case Formula::real_multiply: result = std::bit_cast<Index>(x * y); break;
        case Formula::real_divide: result = std::bit_cast<Index>(x / y); break;
        case Formula::real_less: result = x < y; break;
        case Formula::real_equal: result = x == y; break;
    }
    return true;
}

}  // namespace

bool Program::admits(Index* integers) const {
    Index* next = integers + 1 + variables;
    for (const Formula& formula : formulas)
        if (!evaluate(formula, integers, *next++)) return false;
    return std::all_of(guards.begin(), guards.end(), [&](const Guard& guard) {
        Index a, b;
        if (!evaluate(guard.a, integers, a) || !evaluate(guard.b, integers, b)) return false;
        return guard.relation == Guard::equal ? a == b : guard.relation == Guard::unequal ? a != b : a <= b;
    });
}

}  // namespace plait
