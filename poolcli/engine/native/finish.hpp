// The last step: a line of accumulators becomes a row of the result.
#pragma once

#include "grid.hpp"

template <class A> struct Finisher {
    virtual ~Finisher() = default;
    // Announce the run of outputs that the next rows hold.
    virtual void aim(const Axis&, i64 /*channels*/, i64 /*first*/, i64 /*count*/) {}
    // `counted` is the row's factor of the divisor.
    virtual void write(char* to, const A* line, i64 n, i64 counted) const = 0;
};

// Writes sums as they are, and keys as the values that they stand for.
template <class A> class Copier final : public Finisher<A> {
  public:
    explicit Copier(const Cells<A>& cells) : cells_(cells) {}

    void write(char* to, const A* line, i64 n, i64) const override {
        fill_by_vectors<kLanes<A>>(reinterpret_cast<A*>(to), n, [line, cells = cells_](auto width, i64 i) INLINE {
            return cells.flipped(load<width>(line + i));
        });
    }

  private:
    const Cells<A> cells_;
};

// Divides sums in the float type F. An integer result rounds half to even, and is exact
// as long as the sums stay two bits below the precision of F.
template <class A, class T, class F> class Divider final : public Finisher<A> {
  public:
    void aim(const Axis& width, i64 channels, i64 first, i64 count) override {
        const Window left = width.window(first), right = width.window(first + count - 1);
        const bool uniform = !width.bins && left.counted == width.kernel && right.counted == width.kernel;
        common_ = uniform ? width.kernel : 0;
        if (uniform) return;
        factors_.resize(count * channels);
        for (i64 i = 0; i < count; ++i) std::fill_n(&factors_[i * channels], channels, width.window(first + i).counted);
    }

    void write(char* row, const A* sums, i64 n, i64 counted) const override {
        T* const to = reinterpret_cast<T*>(row);
        const i64 divisor = common_ * counted;
        if constexpr (!kIsFloat<T>) {
            if (divisor > 1 && !(divisor & (divisor - 1))) return shift(to, sums, n, __builtin_ctzll(divisor));
        }
        if (common_) return divide(to, sums, n, [=](auto width, i64) INLINE { return splat<width>(F(divisor)); });
        const F* const factors = factors_.data();
        divide(to, sums, n, [=](auto width, i64 i) INLINE { return load<width>(factors + i) * F(counted); });
    }

  private:
    template <class Divisors> INLINE static void divide(T* to, const A* sums, i64 n, Divisors divisors) {
        fill_by_vectors<kLanes<F>>(to, n, [&](auto width, i64 i) INLINE {
            auto quotient = convert<F>(load<width>(sums + i)) / divisors(width, i);
            if constexpr (!kIsFloat<T>) {
                // Adding this leaves no bits for a fraction, so the hardware rounds half to even.
                constexpr F kWhole = F(3) * (i64(1) << (std::numeric_limits<F>::digits - 2));
                quotient = (quotient + kWhole) - kWhole;
            }
            return convert<T>(quotient);
        });
    }

    static void shift(T* to, const A* sums, i64 n, int bits) {
        const A almost_half = (A(1) << (bits - 1)) - 1;
        fill_by_vectors<kLanes<A>>(to, n, [&](auto width, i64 i) INLINE {
            const auto sum = load<width>(sums + i);
            return convert<T>((sum + almost_half + ((sum >> bits) & 1)) >> bits);
        });
    }

    i64 common_ = 0;  // The factor that all columns share, or 0.
    std::vector<F> factors_;
};
