// Elementary functions of vectors, good to a few units in the last place. NaN goes in and comes out.
#pragma once

#include "vector.h"

namespace plait {
namespace {

constexpr std::uint32_t sign_bit = 0x80000000u;
constexpr float ln2_high = 0.693359375f, ln2_low = -2.12194440e-4f;  // the first is exact in nine bits

PLAIT_INLINE Floats truth(Ints condition) { return condition ? splat(1) : splat(0); }
PLAIT_INLINE Floats absolute(Floats x) { return Floats(Bits(x) & ~sign_bit); }
PLAIT_INLINE Floats sign(Floats x) { return truth(x > 0) - truth(x < 0); }
PLAIT_INLINE Floats at_most(Floats x, float limit) { return splat(limit) < x ? splat(limit) : x; }
PLAIT_INLINE Floats at_least(Floats x, float limit) { return splat(limit) > x ? splat(limit) : x; }
PLAIT_INLINE Floats maximum(Floats a, Floats b) { return a != a ? a : (a > b ? a : b); }
PLAIT_INLINE Floats minimum(Floats a, Floats b) { return a != a ? a : (a < b ? a : b); }

// The nearest float whose lower 16 bits are zero. A tie goes to the even one.
PLAIT_INLINE Floats to_bfloat16(Floats x) {
    return x == x ? Floats((Bits(x) + 0x7fff + (Bits(x) >> 16 & 1)) & 0xffff0000) : x;
}

// Coefficients from the constant term up.
template <class... Rest>
PLAIT_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0)
        return splat(first);
    else
        return fused(polynomial(x, rest...), x, splat(first));
}

PLAIT_INLINE Floats power_of_two(Ints n) { return Floats(Bits(n + 127) << 23); }

// Splits exp(x) into 2^n (1 + fraction). The polynomial is fitted for the least relative error, which is 3e-9.
PLAIT_INLINE Floats exp_fraction(Floats x, Ints& n) {
    const Floats magic = splat(12582912.f);  // adding 1.5 x 2^23 rounds to a whole number
    const Floats shifted = fused(x, splat(1.44269504f), magic), whole = shifted - magic;
    n = Ints(Bits(shifted) - Bits(magic));
    const Floats r = fused(whole, splat(-ln2_low), fused(whole, splat(-ln2_high), x));
    return fused(r * r, polynomial(r, 0.49999994f, 0.166665211f, 0.041668389f, 0.00836871564f, 0.00138146023f), r);
}

PLAIT_INLINE Floats exponential(Floats x) {
    Ints n;
    const Floats mantissa = exp_fraction(at_most(at_least(x, -105), 89), n) + 1;
#if defined(__AVX512F__)
    return _mm512_maskz_scalef_ps(0xffff, mantissa, __builtin_convertvector(n, Floats));
#else
    return mantissa * power_of_two(n >> 1) * power_of_two(n - (n >> 1));  // halves reach 0 and inf
#endif
}

// The same for x up to 0, in fewer steps. What would be denormal is 0.
PLAIT_INLINE Floats decay(Floats x) {
    Ints n;
    const Floats fraction = exp_fraction(at_least(x, -88), n), scale = power_of_two(n);
    return fused(fraction, scale, scale);
}

PLAIT_INLINE Floats sigmoid(Floats x) {
    Ints n;
    const Floats fraction = exp_fraction(at_most(at_least(-x, -87), 88.7f), n), scale = power_of_two(n);
    return 1 / fused(fraction + 1, scale, splat(1));
}

PLAIT_INLINE Floats hyperbolic_tangent(Floats x) {
    Ints n;
    const Floats fraction = exp_fraction(at_most(2 * absolute(x), 20), n), scale = power_of_two(n);
    const Floats rise = fused(scale, fraction, scale - 1);  // exp(2|x|) - 1, without cancellation
    return Floats(Bits(rise / (rise + 2)) | (Bits(x) & sign_bit));
}

// log(1 + u) for u in [-0.5, 1], as 2 atanh(u / (2 + u)).
PLAIT_INLINE Floats log_one_plus(Floats u) {
    const Floats s = u / (u + 2);
    return s * polynomial(s * s, 2.f, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9, 2.f / 11, 2.f / 13);
}

PLAIT_INLINE Floats logarithm(Floats x) {
    const Ints exponent = Ints(Bits(x) - Bits(splat(0.70710678f))) >> 23;
    const Floats mantissa = Floats(Bits(x) - (Bits(exponent) << 23));
    const Floats n = __builtin_convertvector(exponent, Floats);
    const Floats y = fused(n, splat(ln2_high), fused(n, splat(ln2_low), log_one_plus(mantissa - 1)));
    const Floats edge = x == 0 ? splat(-infinity) : splat(__builtin_nanf(""));
    return x > 0 ? (x < infinity ? y : x) : edge;
}

PLAIT_INLINE Floats log1p(Floats x) { return absolute(x) < 0.5f ? log_one_plus(x) : logarithm(x + 1); }

// Beyond the limits the sigmoid is zero or one, and they keep an infinity from meeting a zero.
PLAIT_INLINE Floats silu(Floats x) { return at_least(x, -128) * sigmoid(x); }

PLAIT_INLINE Floats silu_slope(Floats x) {
    const Floats s = sigmoid(x);
    return s * fused(at_most(at_least(x, -128), 128), 1 - s, splat(1));
}

// sin(x + quarters pi / 2). Whole quarter turns are taken off in double precision; a huge angle is left to the library.
template <int quarters>
Floats sine(Floats x) {
    constexpr double quarter_high = 1.57079632673412561417,
                     quarter_low = 6.07710050650619224932e-11;  // 33 bits, the rest
    constexpr float huge = 1e5f;
    const Floats magic = splat(12582912.f), shifted = fused(x, splat(0.63661977f), magic);
    const Doubles whole = __builtin_convertvector(shifted - magic, Doubles);
    const Doubles rest = __builtin_convertvector(x, Doubles) - whole * quarter_high - whole * quarter_low;
    const Floats r = __builtin_convertvector(rest, Floats), square = r * r;
    const Floats odd = fused(r * square, polynomial(square, -1.f / 6, 1.f / 120, -1.f / 5040, 1.f / 362880), r);
    const Floats even = polynomial(square, 1.f, -1.f / 2, 1.f / 24, -1.f / 720, 1.f / 40320, -1.f / 3628800);
    const Bits quadrant = Bits(shifted) + quarters;
    Floats y = Floats(Bits((quadrant & 1) != 0 ? even : odd) ^ (quadrant >> 1 << 31));
    if (fold(absolute(x), [](Floats a, Floats b) { return maximum(a, b); }) <= huge) return y;
    for (int lane = 0; lane < lanes; ++lane)
        if (__builtin_fabsf(x[lane]) > huge) y[lane] = quarters ? __builtin_cosf(x[lane]) : __builtin_sinf(x[lane]);
    return y;
}

PLAIT_INLINE Floats softplus(Floats x) { return at_least(x, 0) + log_one_plus(exponential(-absolute(x))); }

// The standard normal distribution function, by Abramowitz and Stegun's formula 7.1.26, halved.
// `bell` is exp(-x^2 / 2).
PLAIT_INLINE Floats normal_below(Floats x, Floats bell) {
    const Floats t = 1 / fused(absolute(x), splat(0.3275911f * 0.70710678f), splat(1));
    const Floats tail =
        t * bell * polynomial(t, 0.127414796f, -0.142248368f, 0.7107068705f, -0.7265760135f, 0.5307027145f);
    return x < 0 ? tail : 1 - tail;
}

// Near zero the distribution function would cancel against a half, so there it is Taylor's series.
PLAIT_INLINE Floats error_function(Floats x) {
    const Floats series =
        polynomial(x * x, 1.f, -1.f / 3, 1.f / 10, -1.f / 42, 1.f / 216, -1.f / 1320, 1.f / 9360, -1.f / 75600);
    const Floats tail = normal_below(-1.41421356f * absolute(x), exponential(-x * x));
    return absolute(x) < 0.75f ? 1.12837917f * x * series : sign(x) * (1 - 2 * tail);
}

PLAIT_INLINE Floats gelu(Floats x) { return x * normal_below(x, decay(-0.5f * x * x)); }

PLAIT_INLINE Floats gelu_slope(Floats x) {
    const Floats bell = decay(-0.5f * x * x);
    return fused(x * 0.39894228f, bell, normal_below(x, bell));
}

// GELU's approximation with tanh, as a sigmoid: (1 + tanh(u)) / 2 is sigmoid(2 u).
constexpr float gelu_linear = 1.59576912f, gelu_cubic = 0.044715f * gelu_linear;

PLAIT_INLINE Floats gelu_tanh(Floats x) {
    return at_least(x, -128) * sigmoid(x * polynomial(x * x, gelu_linear, gelu_cubic));
}

PLAIT_INLINE Floats gelu_tanh_slope(Floats x) {
    x = at_most(at_least(x, -128), 128);
    const Floats s = sigmoid(x * polynomial(x * x, gelu_linear, gelu_cubic));
    return s * fused(x * polynomial(x * x, gelu_linear, 3 * gelu_cubic), 1 - s, splat(1));
}

PLAIT_INLINE Floats power(Floats x, Floats y) {
    for (int lane = 0; lane < lanes; ++lane) x[lane] = __builtin_powf(x[lane], y[lane]);
    return x;
}

}  // namespace
}  // namespace plait
