// The last step: a line of accumulators becomes a row of the result.
#pragma once

#include "grid.hpp"
#include "rounding.hpp"

struct Destination {
    char* row;
    i64 counted;  // The row's factor of the divisor.
};

// Rows of n results to write. `counts` has the number of cells in each sum, if those were counted.
template <class A> struct Band {
    const Destination* to;
    Lines<A> values, counts;
    i64 rows, n;
};

template <class A> struct Finisher {
    virtual ~Finisher() = default;
    // Announce the run of outputs that the next rows hold.
    virtual void aim(const Axis&, i64 /*channels*/, i64 /*first*/, i64 /*count*/) {}
    virtual void write(const Band<A>& band) = 0;
};

// Writes sums as they are, and keys as the values that they stand for.
template <class A> class Copier final : public Finisher<A> {
  public:
    explicit Copier(const Cells<A>& cells) : cells_(cells) {}

    void write(const Band<A>& band) override {
        const Cells<A> cells = cells_;
        for (i64 y = 0; y < band.rows; ++y) {
            A* const row = reinterpret_cast<A*>(band.to[y].row);
            const A* const values = band.values.line(y);
            fill_by_vectors<kLanes<A>>(row, band.n, [&](auto width, i64 i) INLINE {
                prefetch_beyond(row + i);
                return cells.flipped(load<width>(values + i));
            });
        }
    }

  private:
    const Cells<A> cells_;
};

// Divides each sum by the number of taps that its window counts.
template <class A, class T, class F> class Divider : public Finisher<A> {
  public:
    explicit Divider(Rounding rule) : rule_(rule) {}

    void aim(const Axis& width, i64 channels, i64 first, i64 count) override {
        const Window left = width.window(first), right = width.window(first + count - 1);
        const bool uniform = !width.bins && left.counted == width.kernel && right.counted == width.kernel;
        common_ = uniform ? width.kernel : 0;
        factors_.resize(count * channels);
        for (i64 i = 0; i < count; ++i) std::fill_n(&factors_[i * channels], channels, width.window(first + i).counted);
    }

    void write(const Band<A>& band) override {
        const Quotient<T, F> quotient(rule_);
        const F* const factors = factors_.data();
        for (i64 y = 0; y < band.rows; ++y) {
            T* const to = reinterpret_cast<T*>(band.to[y].row);
            const A* const sums = band.values.line(y);
            if constexpr (!kIsFloat<A>) {
                if (const i64 divisor = common_ * band.to[y].counted; divisor > 1 && !(divisor & (divisor - 1))) {
                    const Shifter<T, A> shift(rule_, __builtin_ctzll(divisor));
                    fill_by_vectors<kLanes<A>>(to, band.n, [&](auto width, i64 i) INLINE {
                        prefetch_beyond(to + i);
                        return convert<T>(shift(load<width>(sums + i)));
                    });
                    continue;
                }
            }
            const F counted = band.to[y].counted;
            fill_by_vectors<kLanes<F>>(to, band.n, [&](auto width, i64 i) INLINE {
                prefetch_beyond(to + i);
                return convert<T>(quotient(load_as<F, width>(sums + i), load<width>(factors + i) * counted));
            });
        }
    }

  protected:
    const Rounding rule_;
    i64 common_ = 0;  // The factor that all columns share, or 0.
    std::vector<F> factors_;
};

// Divides each sum by the number of cells that were not missing. A window without any gives `blank`.
template <class A, class T, class F> class PresenceDivider final : public Finisher<A> {
  public:
    bool looks_blank = false;  // Whether a true mean came out as `blank`.

    PresenceDivider(Rounding rule, T blank) : quotient_(rule), blank_(blank) {}

    void write(const Band<A>& band) override {
        const Quotient<T, F> quotient = quotient_;
        const F blank = blank_;
        constexpr int N = kLanes<F>;
        Vector<Bits<F>, N> hits{};
        for (i64 y = 0; y < band.rows; ++y) {
            T* const to = reinterpret_cast<T*>(band.to[y].row);
            const A *const sums = band.values.line(y), *const present = band.counts.line(y);
            fill_by_vectors<N>(to, band.n, [&](auto width, i64 i) INLINE {
                const auto counts = load_as<F, width>(present + i);
                auto means = quotient(load_as<F, width>(sums + i), larger(counts, splat<width>(F(1))));
                if constexpr (kIsFloat<T>) means = convert<F>(convert<T>(means));
                if constexpr (width == N) hits |= (means == blank) & (counts > 0);
                else looks_blank |= any_lane((means == blank) & (counts > 0));
                return convert<T>(counts > 0 ? means : splat<width>(blank));
            });
        }
        looks_blank |= any_lane(hits);
    }

  private:
    const Quotient<T, F> quotient_;
    const T blank_;
};
