// The standard deviation of each window, with one window in each lane of a vector.
#pragma once

#include "stack.hpp"

// Works on keys of the type W, which holds any of them exactly, and gives results of the type R.
template <class W, class R> class Deviation {
  public:
    // `results` is contiguous. A window with no cell gives -1.
    template <class T> static void run(const Grid& grid, const Cells<T>& cells, R* results) {
        Stack<T> stack(grid, cells.flipped(cells.absent()));
        Scratch<W> scratch;
        W* const keys = scratch.reserve(stack.taps * kBatch);
        const Deviation deviation{keys, stack.taps, W(cells.absent()), cells.skip_nan, cells.can_be_missing()};
        stack.each_batch([&](i64 done) {
            for (i64 first = 0; first < stack.lanes; first += kBatch) {
                for (i64 tap = 0; tap < stack.taps; ++tap)
                    store(keys + tap * kBatch, convert<W>(cells.flipped(load<kBatch>(stack.tap(tap) + first))));
                double real[kBatch];
                store(real, convert<double>(convert<int32_t>(load<kBatch>(stack.real + first))));
                R found[kBatch];
                deviation.of_batch(real, found);
                if (first + kBatch <= stack.lanes) std::memcpy(results + done + first, found, sizeof found);
                else std::copy_n(found, stack.lanes - first, results + done + first);
            }
        });
    }

    const W* const keys;
    const i64 taps;
    const W absent;  // The key of the taps that a window lacks.
    const bool skip_nan, absent_is_missing;

  private:
    static constexpr int kBatch = 16, N = kLanes<double>;
    using Keys = Vector<W, N>;
    using Numbers = Vector<double, N>;

    // Doubles are too coarse for 64-bit integers, so those are subtracted first.
    INLINE static Numbers minus(Keys a, Keys b) {
        if constexpr (kIsFloat<W>) {
            return a - b;
        } else {
            const auto size = convert<double>(Vector<uint64_t, N>(larger(a, b)) - Vector<uint64_t, N>(smaller(a, b)));
            return a < b ? -size : size;
        }
    }

    // Cells are measured from one of their own window, so that no digits are lost far from zero.
    void of_batch(const double* real, R* results) const {
        const Cells<W> cells{0, true, skip_nan, absent};
        with_count(taps, [&](auto taps) INLINE {
            for (i64 i = 0; i < kBatch; i += N) {
                Keys pivot = splat<N>(absent);
                Numbers kept{};
                repeat(0, taps, [&](i64 tap) INLINE {
                    const Keys x = load<N>(keys + tap * kBatch + i);
                    pivot = cells.missing(x) ? pivot : x;
                    kept += cells.missing(x) ? Numbers{} : splat<N>(1.0);
                });
                // Unless it means a missing cell, real cells can have the absent key too.
                const Numbers count = absent_is_missing ? kept : load<N>(real + i), unseen = count - kept;
                const Numbers share = 1 / count;
                Numbers mean{}, squares{};
                // A second pass, about the mean, gives the last digits of a double.
                repeat(0, Constant<sizeof(R) / sizeof(float)>{}, [&](i64) INLINE {
                    const Numbers far = unseen > 0 ? minus(splat<N>(absent), pivot) - mean : Numbers{};
                    Numbers sum = unseen * far;
                    squares = sum * far;
                    repeat(0, taps, [&](i64 tap) INLINE {
                        const Keys x = load<N>(keys + tap * kBatch + i);
                        const Numbers offset = cells.missing(x) ? Numbers{} : minus(x, pivot) - mean;
                        sum += offset, squares += offset * offset;
                    });
                    squares -= sum * share * sum, mean += sum * share;
                });
                const Numbers deviations = square_root(larger(squares, Numbers{}) * share);
                store(results + i, convert<R>(count > 0 ? deviations : splat<N>(-1.0)));
            }
        });
    }
};
