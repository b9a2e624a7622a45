// A real or complex number with an exponent of its own, so that it neither underflows nor overflows.
#pragma once

#include <cmath>
#include <complex>
#include <numbers>

namespace plait {

template <class Number>
struct Wide {
    // The number `value` times two to a whole power.
    Wide(Number value = 0, double power = 0) : mantissa(value), exponent(value == Number(0) ? -INFINITY : power) {
        const double size = std::abs(value);
        if (!std::isnormal(size)) return;
        mantissa /= std::exp2(std::logb(size));
        exponent += std::logb(size);
    }

    static Wide exp(Number x) {
        const double power = std::real(x) * std::numbers::log2e, whole = std::floor(power);
        if (std::isinf(power)) return std::exp(x);
        return {std::exp(x - std::real(x)) * std::exp2(power - whole), whole};
    }
    friend Number log(Wide x) { return std::log(x.mantissa) + x.exponent * std::numbers::ln2; }
    explicit operator Number() const { return mantissa * std::exp2(exponent); }

    friend Wide operator+(Wide a, Wide b) {
        if (a.exponent < b.exponent) std::swap(a, b);
        if (b.mantissa == Number(0)) return a;
        return {a.mantissa + b.mantissa * std::exp2(b.exponent - a.exponent), a.exponent};
    }
    friend Wide operator-(Wide a, Wide b) { return a + Wide(-b.mantissa, b.exponent); }
    friend Wide operator*(Wide a, Wide b) { return {a.mantissa * b.mantissa, a.exponent + b.exponent}; }
    friend Wide operator/(Wide a, Wide b) { return {a.mantissa / b.mantissa, a.exponent - b.exponent}; }
    Wide& operator+=(Wide other) { return *this = *this + other; }
    Wide& operator*=(Wide other) { return *this = *this * other; }
    friend bool operator==(Wide a, Wide b) { return a.mantissa == b.mantissa && a.exponent == b.exponent; }

    Number mantissa;
    double exponent;
};

}  // namespace plait
