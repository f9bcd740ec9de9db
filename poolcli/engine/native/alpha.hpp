// Means of pixels with C channels, in which each colour is weighted by the last channel, its alpha.
#pragma once

#include "finish.hpp"
#include "rows.hpp"

// The alpha lane as it is in `own`, and each colour lane from its pixel's alpha in `pixels`.
template <int C, class V> INLINE inline V alpha_or(V pixels, V own) {
    const auto lanes = lane_numbers<Bits<Lane<V>>, kWidth<V>>();
    return (lanes & (C - 1)) == C - 1 ? own : pick_lanes(pixels, lanes | (C - 1));
}

// Like fill_by_vectors, with vectors of whole pixels.
template <int C, int N, class T, class Make> INLINE inline void fill_by_pixels(T* to, i64 n, Make make) {
    if (N > C && n >= N) fill_by_whole_vectors<std::max(N, C)>(to, n, make);
    else if (n) fill_by_whole_vectors<C>(to, n, make);
}

// A `Combine` that sums the weighted colours and the alphas.
template <int C, class T, class A> void combine_weighted(const Combination<A> job, Cells<A>) {
    for (i64 line = 0; line < job.lines; ++line) {
        A* const to = job.to + line * job.pitch;
        const A* seed = job.seed ? job.seed + line * job.pitch : nullptr;
        for (i64 first = 0; first < job.count; first += kRowsPerPass, seed = to) {
            const char* const* const rows = job.rows + line * job.count + first;
            with_count(std::min(job.count - first, kRowsPerPass), [&](auto taken) INLINE {
                const T* from[kRowsPerPass];  // No store can alias these, so they stay in registers.
                repeat(0, taken, [&](i64 r) INLINE { from[r] = reinterpret_cast<const T*>(rows[r]); });
                fill_by_pixels<C, kLanes<A>>(to, job.n, [&](auto width, i64 i) INLINE {
                    auto total = seed ? load<width>(seed + i) : Vector<A, width>{};
                    repeat(0, taken, [&](i64 r) INLINE {
                        prefetch_beyond(from[r] + i, job.ahead);
                        const auto x = load_as<A, width>(from[r] + i);
                        total += x * alpha_or<C>(x, splat<width>(A(1)));
                    });
                    return total;
                });
            });
        }
    }
}

// Divides colours by the sum of the alphas, and that by the number of taps. Without any alpha, the colour is 0.
template <int C, class A, class T, class F> class AlphaDivider final : public Divider<A, T, F> {
  public:
    using Divider<A, T, F>::Divider;

    void write(const Band<A>& band) override {
        const Quotient<T, F> quotient(this->rule_);
        const F* const factors = this->factors_.data();
        for (i64 y = 0; y < band.rows; ++y) {
            T* const to = reinterpret_cast<T*>(band.to[y].row);
            const A* const line = band.values.line(y);
            const F counted = band.to[y].counted;
            fill_by_pixels<C, kLanes<F>>(to, band.n, [&](auto width, i64 i) INLINE {
                const auto sums = load_as<F, width>(line + i);
                const auto divisors = alpha_or<C>(sums, load<width>(factors + i) * counted);
                return convert<T>(quotient(sums, divisors == 0 ? divisors + 1 : divisors));
            });
        }
    }
};
