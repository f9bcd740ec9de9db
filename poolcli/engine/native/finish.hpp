// The last step: a line of accumulators becomes a row of the result.
#pragma once

#include "grid.hpp"
#include "rounding.hpp"

struct Destination {
    char* row;
    i64 counted, taps;  // The row's factor of the divisor, and of the number of real cells.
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
        const auto [left, right] = width.part(first, first + count).whole_windows();
        left_ = left * channels, right_ = right * channels, kernel_ = width.kernel;
        factors_.assign(count * channels, width.kernel);
        for (const auto& [from, end] : {std::pair(i64(0), left), std::pair(right, count)})
            for (i64 i = from; i < end; ++i)
                std::fill_n(&factors_[i * channels], channels, width.window(first + i).counted);
    }

    void write(const Band<A>& band) override {
        for (i64 y = 0; y < band.rows; ++y) {
            T* const to = reinterpret_cast<T*>(band.to[y].row);
            const A* const sums = band.values.line(y);
            const i64 counted = band.to[y].counted, left = left_, right = right_;
            if constexpr (sizeof(T) <= 2 && sizeof(A) <= 4 && !kIsFloat<A>) {
                if (right - left >= 2 * kLanes<A> && kernel_ * counted <= Inverse<T, A>::kLargestDivisor) {
                    const Inverse<T, A> divide(rule_, kernel_ * counted);
                    fill_by_whole_vectors<kLanes<A>>(to + left, right - left, [&](auto width, i64 i) INLINE {
                        prefetch_beyond(to + left + i);
                        return convert<T>(divide(load<width>(sums + left + i)));
                    });
                    by_column(to, sums, 0, left, counted), by_column(to, sums, right, band.n, counted);
                    continue;
                }
            }
            by_column(to, sums, 0, band.n, counted);
        }
    }

  protected:
    const Rounding rule_;
    std::vector<F> factors_;

  private:
    void by_column(T* to, const A* sums, i64 first, i64 end, F counted) const {
        const Quotient<T, F> quotient(rule_);
        const F* const factors = factors_.data() + first;
        to += first, sums += first;
        fill_by_vectors<kLanes<F>>(to, end - first, [&](auto width, i64 i) INLINE {
            prefetch_beyond(to + i);
            return convert<T>(quotient(load_as<F, width>(sums + i), load<width>(factors + i) * counted));
        });
    }

    i64 left_ = 0, right_ = 0, kernel_ = 0;  // The results between the first two have whole windows.
};

// Divides each sum by the number of cells that went into it, and by the padding that its window counts.
template <class A, class T, class F> class PresenceDivider final : public Finisher<A> {
  public:
    PresentMeans<T, F> means;

    PresenceDivider(Rounding rule, T blank) : means(rule, blank) {}

    void aim(const Axis& width, i64 channels, i64 first, i64 count) override {
        counted_.resize(count * channels), taps_.resize(count * channels);
        for (i64 i = 0; i < count; ++i) {
            const Window window = width.window(first + i);
            std::fill_n(&counted_[i * channels], channels, window.counted);
            std::fill_n(&taps_[i * channels], channels, window.taps);
        }
        counts_padding_ = counted_ != taps_;
    }

    void write(const Band<A>& band) override {
        auto divide = means;  // No store can alias this copy, so it stays in registers.
        const F *const counted = counted_.data(), *const taps = taps_.data();
        for (i64 y = 0; y < band.rows; ++y) {
            const Destination row = band.to[y];
            const A *const sums = band.values.line(y), *const present = band.counts.line(y);
            const bool is_padded = counts_padding_ || row.counted != row.taps;
            fill_by_vectors<kLanes<F>>(reinterpret_cast<T*>(row.row), band.n, [&](auto width, i64 i) INLINE {
                Vector<F, width> padding{};
                if (is_padded)
                    padding = load<width>(counted + i) * F(row.counted) - load<width>(taps + i) * F(row.taps);
                return convert<T>(divide(load_as<F, width>(sums + i), load_as<F, width>(present + i), padding));
            });
        }
        means = divide;
    }

  private:
    std::vector<F> counted_, taps_;  // Each column's factors.
    bool counts_padding_ = false;
};
