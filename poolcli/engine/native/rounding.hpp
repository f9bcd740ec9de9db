// Integer quotients under each rule for rounding. The rule only sets constants, so one loop serves them all.
#pragma once

#include <string_view>

#include "simd.hpp"

enum class Rounding { even, away, up, floor, trunc };

inline Rounding rounding_named(std::string_view name) {
    if (name == "away") return Rounding::away;
    if (name == "up") return Rounding::up;
    if (name == "floor") return Rounding::floor;
    return name == "trunc" ? Rounding::trunc : Rounding::even;
}

// Divides sums of T, held in A, by a power of two above 1.
template <class T, class A> class Shifter {
  public:
    Shifter(Rounding rule, int bits) : bits_(bits), parity_(rule == Rounding::even) {
        const A half = i64(1) << (bits - 1);
        bias_ = rule == Rounding::floor || rule == Rounding::trunc ? 0 : half - parity_;
        if_negative_ = rule == Rounding::away ? -1 : rule == Rounding::trunc ? 2 * half - 1 : 0;
    }

    template <class V> INLINE V operator()(V sums) const {
        V raised = sums + bias_ + ((sums >> bits_) & parity_);
        if constexpr (std::is_signed_v<T>) raised += (sums < 0) & if_negative_;
        return raised >> bits_;
    }

  private:
    int bits_;
    A parity_, bias_, if_negative_;
};

// Divides sums of 8- or 16-bit cells, held in A, by one number. A product with its inverse is at most 1 short of the
// quotient, and the remainder tells. Signed cells are first raised to unsigned ones.
template <class T, class A> class Inverse {
  public:
    static constexpr i64 kLargestDivisor = 1 << 14;  // The raised sums then fit A.

    Inverse(Rounding rule, A divisor)
        : divisor_(divisor), ties_(rule == Rounding::even && divisor % 2 == 0),
          fixed_(std::min(65536 / divisor, 65535)), inverse_(0.999999f / divisor) {
        const bool is_downward = rule == Rounding::floor || rule == Rounding::trunc;
        bias_ = kRaise * divisor + (is_downward ? 0 : divisor / 2);
        if_negative_ = rule == Rounding::away ? divisor % 2 - 1 : rule == Rounding::trunc ? divisor - 1 : 0;
    }

    template <class V> INLINE V operator()(V sums) const {
        using Unsigned = Vector<std::make_unsigned_t<A>, kWidth<V>>;
        Unsigned raised = Unsigned(sums) + Lane<Unsigned>(bias_);
        if constexpr (std::is_signed_v<T>) raised += Unsigned((sums < 0) & if_negative_);
        const Unsigned near = estimate(raised);
        const V rest = V(raised - near * Lane<Unsigned>(divisor_)), quotient = V(near) - (rest >= divisor_);
        return (ties_ ? quotient & ~(((rest == 0) | (rest == divisor_)) & 1) : quotient) - kRaise;
    }

  private:
    static constexpr A kRaise = -A(std::numeric_limits<T>::min());

    template <class V> INLINE V estimate(V sums) const {
        if constexpr (sizeof(A) == 4) return V(convert<A>(convert<float>(Vector<A, kWidth<V>>(sums)) * inverse_));
#ifdef __AVX2__
        else if constexpr (sizeof(V) == 32) return V(_mm256_mulhi_epu16(__m256i(sums), _mm256_set1_epi16(fixed_)));
#endif
        else return convert<uint16_t>(convert<uint32_t>(sums) * fixed_ >> 16);
    }

    A divisor_, bias_, if_negative_;
    bool ties_;  // Whether a half can occur that must go to the even side.
    uint32_t fixed_;
    float inverse_;
};

// Divides sums of T in the float type F. A nudge to the dividend makes the nearest whole number the one that the
// rule asks for. That is exact as long as the sums stay three bits below the precision of F.
template <class T, class F> class Quotient {
  public:
    explicit Quotient(Rounding rule) : mirrored_(rule == Rounding::away || rule == Rounding::trunc) {
        const bool downward = rule == Rounding::floor || rule == Rounding::trunc;
        nudge_ = downward ? 0.5 : rule == Rounding::even ? 0 : 0.25;
        per_divisor_ = downward ? -0.5 : 0;
    }

    template <class V> INLINE V operator()(V sums, V divisors) const {
        if constexpr (kIsFloat<T>) {
            return sums / divisors;
        } else {
            V nudge = nudge_ + per_divisor_ * divisors;
            if (std::is_signed_v<T> && mirrored_) nudge = sums < 0 ? -nudge : nudge;
            // Adding this leaves no bits for a fraction, so the hardware rounds half to even.
            constexpr F kWhole = F(3) * (i64(1) << (std::numeric_limits<F>::digits - 2));
            return ((sums + nudge) / divisors + kWhole) - kWhole;
        }
    }

  private:
    bool mirrored_;
    F nudge_, per_divisor_;
};

// Divides sums by the number of cells that were not missing, and any padding. A window without cells gives `blank`.
template <class T, class F> class PresentMeans {
  public:
    PresentMeans(Rounding rule, T blank) : quotient_(rule), blank_(blank) {}

    template <class V> INLINE V operator()(V sums, V counts, V padding = V{}) {
        V means = quotient_(sums, larger(counts + padding, splat<kWidth<V>>(F(1))));
        if constexpr (kIsFloat<T>) means = convert<F>(convert<T>(means));
        const auto is_empty = counts == 0, hits = (means == blank_) & ~is_empty;
        if constexpr (kWidth<V> == kLanes<F>) hits_ |= hits, empties_ |= is_empty;
        else hits_[0] |= any_lane(hits), empties_[0] |= any_lane(is_empty);
        return is_empty ? splat<kWidth<V>>(blank_) : means;
    }

    // Whether a true mean came out as `blank`.
    bool look_blank() const { return any_lane(hits_); }
    bool had_empty() const { return any_lane(empties_); }

  private:
    Quotient<T, F> quotient_;
    F blank_;
    Vector<Bits<F>, kLanes<F>> hits_{}, empties_{};
};
