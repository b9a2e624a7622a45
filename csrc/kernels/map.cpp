// Element-wise functions over strided operands. With strides of zero, the same loops broadcast and
// reduce; with others they slice, transpose and cut patches.
#include "map.h"

#include "rows.h"

namespace plait {
namespace {

constexpr Index longest_sum = 256 * lanes;  // a longer one is a sum of sums, or its rounding errors would pile up

// How the operands may move along a row.
enum class Walk { all_by_one, by_one_or_not_at_all, by_any_stride };

template <class Function, int arity, Walk walk>
PLAIT_INLINE void map_rows(const Space& space, Write write) {
    const Index length = space.size[0];
    Index stride[arity + 1];
    for (int j = 0; j <= arity; ++j) stride[j] = walk == Walk::all_by_one ? 1 : space.stride[0][j];
    const bool reduces = stride[0] == 0 && write != Write::assign;
    const Index out_stride = walk == Walk::by_any_stride ? stride[0] : 1;
    each_row<arity + 1>(space, [&](float* const* at) PLAIT_LAMBDA {
        Floats still[arity + 1];
        if constexpr (walk == Walk::by_one_or_not_at_all) {
            PLAIT_UNROLL
            for (int j = 1; j <= arity; ++j) still[j] = splat(length ? *at[j] : 0);
        }
        const auto value = [&](Index i, int count) PLAIT_LAMBDA {
            Floats x[3] = {};
            PLAIT_UNROLL
            for (int j = 1; j <= arity; ++j)
                if constexpr (walk == Walk::by_any_stride)
                    x[j - 1] = load_strided(at[j] + i * stride[j], stride[j], count);
                else
                    x[j - 1] = stride[j] ? load(at[j] + i, count) : still[j];
            return Function{}(x[0], x[1], x[2]);
        };
        if (reduces) {
            const Floats nothing = splat(write == Write::add ? 0 : -infinity);
            const auto both = [=](Floats a, Floats b) PLAIT_LAMBDA { return combine(write, a, b); };
            for (Index start = 0; start < length; start += longest_sum) {
                Floats total = nothing;
                each_vector(smaller(longest_sum, length - start), [&](Index i, int count) PLAIT_LAMBDA {
                    total = both(total, lane_numbers() < count ? value(start + i, count) : nothing);
                });
                *at[0] = both(splat(*at[0]), splat(fold(total, both)))[0];
            }
            return;
        }
        each_vector(length, [&](Index i, int count) PLAIT_LAMBDA {
            float* out = at[0] + i * out_stride;
            Floats y = value(i, count);
            if (write != Write::assign) y = combine(write, load_strided(out, out_stride, count), y);
            store_strided(out, out_stride, y, count);
        });
    });
}

// Each call below is compiled with its walk and its way of writing as constants.
template <class Function, int arity>
void map(const Space& space, Write write) {
    bool by_one = true, by_one_or_zero = true;
    for (int j = 0; j <= arity; ++j) {
        by_one &= space.stride[0][j] == 1;
        by_one_or_zero &= space.stride[0][j] == 1 || space.stride[0][j] == 0;
    }
    if (by_one && write == Write::assign) return map_rows<Function, arity, Walk::all_by_one>(space, Write::assign);
    if (by_one && write == Write::add) return map_rows<Function, arity, Walk::all_by_one>(space, Write::add);
    if (!by_one_or_zero || (space.stride[0][0] == 0 && write == Write::assign))
        return map_rows<Function, arity, Walk::by_any_stride>(space, write);
    if (write == Write::assign) return map_rows<Function, arity, Walk::by_one_or_not_at_all>(space, Write::assign);
    if (write == Write::add) return map_rows<Function, arity, Walk::by_one_or_not_at_all>(space, Write::add);
    map_rows<Function, arity, Walk::by_one_or_not_at_all>(space, Write::max);
}

}  // namespace

// The functions, of up to three operands a, b and c. In a "slope", `a` is the gradient that comes in.
MapKernel isa::PLAIT_ISA::find_map(const char* name) {
#define PLAIT_MAP(label, arity, expression)                                                                        \
    if (__builtin_strcmp(name, #label) == 0) {                                                                     \
        struct label##_kernel {                                                                                    \
            PLAIT_INLINE Floats operator()(Floats a, [[maybe_unused]] Floats b, [[maybe_unused]] Floats c) const { \
                return expression;                                                                                 \
            }                                                                                                      \
        };                                                                                                         \
        return map<label##_kernel, arity>;                                                                         \
    }
    PLAIT_MAP(copy, 1, a)
    PLAIT_MAP(negative, 1, -a)
    PLAIT_MAP(abs, 1, absolute(a))
    PLAIT_MAP(sqrt, 1, square_root(a))
    PLAIT_MAP(exp, 1, exponential(a))
    PLAIT_MAP(log, 1, logarithm(a))
    PLAIT_MAP(tanh, 1, hyperbolic_tangent(a))
    PLAIT_MAP(sigmoid, 1, sigmoid(a))
    PLAIT_MAP(relu, 1, at_least(a, 0))
    PLAIT_MAP(gelu, 1, gelu(a))
    PLAIT_MAP(gelu_tanh, 1, gelu_tanh(a))
    PLAIT_MAP(softplus, 1, softplus(a))
    PLAIT_MAP(silu, 1, silu(a))
    PLAIT_MAP(sin, 1, sine<0>(a))
    PLAIT_MAP(cos, 1, sine<1>(a))
    PLAIT_MAP(erf, 1, error_function(a))
    PLAIT_MAP(log1p, 1, log1p(a))
    PLAIT_MAP(finite_or_zero, 1, absolute(a) < infinity ? a : splat(0))
    PLAIT_MAP(add, 2, a + b)
    PLAIT_MAP(subtract, 2, a - b)
    PLAIT_MAP(multiply, 2, (a * b))
    PLAIT_MAP(multiply_bfloat16, 2, (to_bfloat16(a) * to_bfloat16(b)))
    PLAIT_MAP(divide, 2, a / b)
    PLAIT_MAP(divide_or_zero, 2, b == 0 ? splat(0) : a / b)
    PLAIT_MAP(power, 2, power(a, b))
    PLAIT_MAP(maximum, 2, maximum(a, b))
    PLAIT_MAP(minimum, 2, minimum(a, b))
    PLAIT_MAP(less, 2, truth(a < b))
    PLAIT_MAP(less_equal, 2, truth(a <= b))
    PLAIT_MAP(equal, 2, truth(a == b))
    PLAIT_MAP(not_equal, 2, truth(a != b))
    PLAIT_MAP(exp_shifted, 2, exponential(a - b))
    PLAIT_MAP(where, 3, a != 0 ? b : c)
    PLAIT_MAP(where_equal, 3, a == b ? c : splat(0))
    PLAIT_MAP(where_best, 3, a == b ? c : (a != a ? c : splat(-infinity)))
    PLAIT_MAP(abs_slope, 2, (a * sign(b)))
    PLAIT_MAP(tanh_slope, 2, (a * fused(-b, b, splat(1))))
    PLAIT_MAP(sigmoid_slope, 2, (a * b * (1 - b)))
    PLAIT_MAP(relu_slope, 2, b <= 0 ? splat(0) : a)
    PLAIT_MAP(gelu_slope, 2, (a * gelu_slope(b)))
    PLAIT_MAP(gelu_tanh_slope, 2, (a * gelu_tanh_slope(b)))
    PLAIT_MAP(silu_slope, 2, (a * silu_slope(b)))
    PLAIT_MAP(exp_shifted_slope, 3, (a * exponential(b - c)))
    PLAIT_MAP(maximum_slope, 3, b < c ? splat(0) : (b == c ? a * 0.5f : a))
    PLAIT_MAP(add_of_product, 3, fused(a, b, c))
    PLAIT_MAP(tanh_slope_of_product, 3, (a * b * fused(-c, c, splat(1))))
    PLAIT_MAP(sigmoid_slope_of_product, 3, (a * b * c * (1 - c)))
#undef PLAIT_MAP
    return nullptr;
}

}  // namespace plait
