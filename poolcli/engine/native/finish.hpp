// The last step: a line of accumulators becomes a row of the result.
#pragma once

#include "grid.hpp"

struct Destination {
    char* row;
    i64 counted;  // The row's factor of the divisor.
};

template <class A> struct Finisher {
    virtual ~Finisher() = default;
    // Announce the run of outputs that the next rows hold.
    virtual void aim(const Axis&, i64 /*channels*/, i64 /*first*/, i64 /*count*/) {}
    virtual void write(const Destination* to, Lines<A> lines, i64 count, i64 n) const = 0;
};

// Writes sums as they are, and keys as the values that they stand for.
template <class A> class Copier final : public Finisher<A> {
  public:
    explicit Copier(const Cells<A>& cells) : cells_(cells) {}

    void write(const Destination* to, Lines<A> lines, i64 count, i64 n) const override {
        const Cells<A> cells = cells_;
        for (; count > 0; --count, ++to, lines.data += lines.pitch) {
            A* const row = reinterpret_cast<A*>(to->row);
            fill_by_vectors<kLanes<A>>(row, n, [&](auto width, i64 i) INLINE {
                prefetch_beyond(row + i);
                return cells.flipped(load<width>(lines.data + i));
            });
        }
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

    void write(const Destination* to, Lines<A> lines, i64 count, i64 n) const override {
        for (; count > 0; --count, ++to, lines.data += lines.pitch)
            write_row(reinterpret_cast<T*>(to->row), lines.data, n, to->counted);
    }

  private:
    INLINE void write_row(T* to, const A* sums, i64 n, i64 counted) const {
        const i64 divisor = common_ * counted;
        if constexpr (!kIsFloat<T>) {
            if (divisor > 1 && !(divisor & (divisor - 1))) return shift(to, sums, n, __builtin_ctzll(divisor));
        }
        if (common_) return divide(to, sums, n, [=](auto width, i64) INLINE { return splat<width>(F(divisor)); });
        const F* const factors = factors_.data();
        divide(to, sums, n, [=](auto width, i64 i) INLINE { return load<width>(factors + i) * F(counted); });
    }

    template <class Divisors> INLINE static void divide(T* to, const A* sums, i64 n, Divisors divisors) {
        fill_by_vectors<kLanes<F>>(to, n, [&](auto width, i64 i) INLINE {
            prefetch_beyond(to + i);
            auto quotient = convert<F>(load<width>(sums + i)) / divisors(width, i);
            if constexpr (!kIsFloat<T>) {
                // Adding this leaves no bits for a fraction, so the hardware rounds half to even.
                constexpr F kWhole = F(3) * (i64(1) << (std::numeric_limits<F>::digits - 2));
                quotient = (quotient + kWhole) - kWhole;
            }
            return convert<T>(quotient);
        });
    }

    INLINE static void shift(T* to, const A* sums, i64 n, int bits) {
        fill_by_vectors<kLanes<A>>(to, n, [&](auto width, i64 i) INLINE {
            prefetch_beyond(to + i);
            return convert<T>(shift_to_even(load<width>(sums + i), bits));
        });
    }

    i64 common_ = 0;  // The factor that all columns share, or 0.
    std::vector<F> factors_;
};
