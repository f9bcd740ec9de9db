// Reducers that select a cell of each window: the extreme with its place, the middle, the most frequent.
// They work on keys, with one window in each lane of a vector.
#pragma once

#include "sorting.hpp"
#include "stack.hpp"

// The first of the largest keys, or the last NaN. A window with no cell gives the lowest key and tap -1.
template <class T> void locate(const Grid& grid, const Cells<T> cells, T* values, int32_t* places) {
    constexpr int N = Stack<T>::N;
    Stack<T> stack(grid, cells.flipped(cells.absent()));
    stack.each_batch([&](i64 done) {
        const auto scan = [&](auto masked) INLINE {
            stack.each_vector([&](i64 i, auto real, auto write) INLINE {
                auto best = splat<N>(kLowest<T>);
                auto place = masked ? splat<N>(Count<T>(-1)) : real == 0;
                for (Count<T> tap = 0; tap < stack.taps; ++tap) {
                    const auto x = cells.flipped(load<N>(stack.tap(tap) + i));
                    auto wins = (x > best) | (x != x);
                    if (masked) wins = (wins | as_mask<T>(place < 0)) & ~cells.missing(x);
                    best = wins ? x : best;
                    place = as_mask<Count<T>>(wins) ? tap : place;
                }
                write(values + done, cells.flipped(best));
                write(places + done, convert<int32_t>(place));
            });
        };
        if (cells.can_be_missing()) scan(std::true_type{});
        else scan(std::false_type{});
    });
}

// A place among sorted cells, from 0 for the first to 1 for the last. The median's is 1/2.
struct Share {
    i64 numerator, denominator;
};

// The cells at or next to a share of each window, or with no `highs`, its most frequent cell and the smallest of
// those. A window with no cell gives `blank`. If there is a `take`, the results hold only one batch at a time.
template <class T> class Ranker {
  public:
    static void run(const Grid& grid, const Cells<T>& cells, T blank, Share share, T* lows, T* highs,
                    const std::function<void(i64 count)>& take = {}) {
        Stack<T> stack(grid, cells.flipped(kHighest<T>));
        std::vector<Needs> needs(stack.taps, {Count<T>(stack.taps), Count<T>(stack.taps)});
        for (i64 tap = 1; tap < stack.taps && share.numerator; ++tap) {
            needs[tap].low = std::min<i64>((tap * share.denominator - 1) / share.numerator + 1, stack.taps);
            needs[tap].high = std::min<i64>((tap - 1) * share.denominator / share.numerator + 1, stack.taps);
        }
        const Ranker ranker{cells, blank, needs.data(), lows, highs};
        const RowSorter<T> sorter(stack.tap(0), stack.pitch(), stack.taps);
        stack.each_batch([&](i64 done) {
            const i64 place = take ? 0 : done;
            if (stack.taps == 4) ranker.in_registers<4>(stack, place);
            else if (stack.taps == 9) ranker.in_registers<9>(stack, place);
            else ranker.in_memory(stack, sorter, place);
            if (take) take(stack.lanes);
        });
    }

    const Cells<T> cells;
    const T blank;
    // For each place in the sorted order: a window needs more cells than this for its low or high pick to get there.
    struct Needs {
        Count<T> low, high;
    };
    const Needs* const needs;
    T *const lows, *const highs;

  private:
    static constexpr int N = Stack<T>::N;
    using Keys = Vector<T, N>;
    using Counts = Vector<Count<T>, N>;

    template <int taps> void in_registers(const Stack<T>& stack, i64 done) const {
        const Ranker self = *this;
        const T* const first = stack.tap(0);
        stack.each_vector([&, pitch = stack.pitch()](i64 i, Counts real, auto write) INLINE {
            Keys keys[taps];
            repeat(0, Constant<taps>{}, [&](i64 tap) INLINE { keys[tap] = load<N>(first + tap * pitch + i); });
            const Counts kept =
                self.prepare(Constant<taps>{}, real, [&](i64 tap, auto change) INLINE { change(keys[tap]); });
            sort_lanes(keys);
            self.pick(Constant<taps>{}, kept, [&](i64 tap) INLINE { return keys[tap]; }, done, write);
        });
    }

    void in_memory(Stack<T>& stack, const RowSorter<T>& sorter, i64 done) const {
        const Ranker self = *this;
        T* const first = stack.tap(0);
        const i64 pitch = stack.pitch(), taps = stack.taps;
        stack.each_vector([&](i64 i, Counts real, auto) INLINE {
            store(stack.real + i, self.prepare(taps, real, [&](i64 tap, auto change) INLINE {
                Keys keys = load<N>(first + tap * pitch + i);
                change(keys);
                store(first + tap * pitch + i, keys);
            }));
        });
        sorter.sort(stack.lanes);
        stack.each_vector([&](i64 i, Counts kept, auto write) INLINE {
            self.pick(taps, kept, [&](i64 tap) INLINE { return load<N>(first + tap * pitch + i); }, done, write);
        });
    }

    // Turns values into keys that sort the cells that count first. Gives their number, or -1 where a NaN spoils it.
    template <class Taps, class Update> INLINE Counts prepare(Taps taps, Counts kept, Update update) const {
        if (!kIsFloat<T> && !cells.has_nodata) {
            if (cells.flip)
                repeat(0, taps, [&](i64 tap) INLINE { update(tap, [&](Keys& x) INLINE { x = cells.flipped(x); }); });
            return kept;
        }
        // Absent taps hold the highest key. If that is nodata, they are counted out again below.
        if (cells.has_nodata && cells.nodata == kHighest<T>) kept = splat<N>(Count<T>(taps));
        Counts spoiled{};
        repeat(0, taps, [&](i64 tap) INLINE {
            update(tap, [&](Keys& x) INLINE {
                x = cells.flipped(x);
                const auto gone = cells.missing(x), nan = x != x;
                kept += as_mask<Count<T>>(gone);
                spoiled |= as_mask<Count<T>>(nan & ~gone);
                x = gone | nan ? splat<N>(kHighest<T>) : x;
            });
        });
        return kept | spoiled;
    }

    template <class Taps, class At, class Write>
    INLINE void pick(Taps taps, Counts kept, At at, i64 done, Write write) const {
        const auto settle = [&](T* to, Keys keys) INLINE {
            Keys values = as_mask<T>(kept == 0) ? splat<N>(blank) : cells.flipped(keys);
            if constexpr (kIsFloat<T>) values = kept < 0 ? splat<N>(std::numeric_limits<T>::quiet_NaN()) : values;
            write(to + done, values);
        };
        Keys low = at(0), high = low;
        if (highs) {
            repeat(1, taps, [&](i64 tap) INLINE {
                if (needs[tap].high >= taps) return;
                low = as_mask<T>(kept > needs[tap].low) ? at(tap) : low;
                high = as_mask<T>(kept > needs[tap].high) ? at(tap) : high;
            });
            settle(highs, high);
        } else {
            Counts run{}, longest{};
            repeat(1, taps, [&](i64 tap) INLINE {
                run = (run + 1) & as_mask<Count<T>>(at(tap) == at(tap - 1)) & (kept > Count<T>(tap));
                low = as_mask<T>(run > longest) ? at(tap) : low;
                longest = larger(longest, run);
            });
        }
        settle(lows, low);
    }
};
