// Reducers that select a cell of each window: the extreme with its place, the middle, the most frequent.
// They work on keys, with one window in each lane of a vector.
#pragma once

#include "stack.hpp"

// The first of the largest keys, or the last NaN. A window with no cell gives the lowest key and tap -1.
template <class T> void locate(const Grid& grid, const Cells<T> cells, T* values, int32_t* places) {
    constexpr int N = Stack<T>::N;
    const T absent = cells.has_nodata ? cells.nodata : cells.skip_nan ? std::numeric_limits<T>::quiet_NaN() : kLowest<T>;
    Stack<T> stack(grid, cells.flipped(absent));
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

// The comparisons of Batcher's merge exchange sort for n values.
inline std::vector<std::pair<int, int>> sorting_network(int n) {
    std::vector<std::pair<int, int>> pairs;
    for (int run = 1; run < n; run *= 2)
        for (int gap = run; gap >= 1; gap /= 2)
            for (int start = gap % run; start + gap < n; start += 2 * gap)
                for (int i = start; i < start + gap && i + gap < n; ++i)
                    if (i / (2 * run) == (i + gap) / (2 * run)) pairs.emplace_back(i, i + gap);
    return pairs;
}

// Turns the stack into keys and sorts each lane, the cells that count first. `real` becomes their
// number, or -1 where a NaN spoils the window.
template <class T> void sort_lanes(Stack<T>& stack, const Cells<T> cells, const std::vector<std::pair<int, int>>& network) {
    constexpr int N = Stack<T>::N, kFull = kLanes<T>;
    // Absent taps hold the highest key. If that is nodata, they are counted out again below.
    const bool absent_is_missing = cells.has_nodata && cells.nodata == kHighest<T>;
    if (kIsFloat<T> || cells.can_be_missing() || cells.flip)
        stack.each_vector([&](i64 i, auto kept, auto) INLINE {
            if (absent_is_missing) kept = splat<N>(Count<T>(stack.taps));
            decltype(kept) spoiled{};
            for (i64 tap = 0; tap < stack.taps; ++tap) {
                const auto x = cells.flipped(load<N>(stack.tap(tap) + i));
                const auto gone = cells.missing(x), nan = x != x;
                kept += as_mask<Count<T>>(gone);
                spoiled |= as_mask<Count<T>>(nan & ~gone);
                store(stack.tap(tap) + i, gone | nan ? splat<N>(kHighest<T>) : x);
            }
            store(stack.real + i, kept | spoiled);
        });
    for (const auto& [first, second] : network) {
        T *const low = stack.tap(first), *const high = stack.tap(second);
        for (i64 i = 0, n = stack.lanes; i < n; i += kFull) {
            const auto a = load<kFull>(low + i), b = load<kFull>(high + i);
            store(low + i, b < a ? b : a);
            store(high + i, b < a ? a : b);
        }
    }
}

// The two middle cells of each window, or with no `highs`, its most frequent cell and the smallest of
// those. A window with no cell gives `blank`.
template <class T> void rank(const Grid& grid, const Cells<T> cells, T blank, T* lows, T* highs) {
    constexpr int N = Stack<T>::N;
    Stack<T> stack(grid, cells.flipped(kHighest<T>));
    const auto network = sorting_network(stack.taps);
    const Count<T> taps = stack.taps;
    stack.each_batch([&](i64 done) {
        sort_lanes(stack, cells, network);
        stack.each_vector([&, cells, taps, first = stack.tap(0), pitch = stack.pitch()](i64 i, auto kept, auto write) INLINE {
            const auto at = [&](i64 tap) INLINE { return load<N>(first + tap * pitch + i); };
            const auto settle = [&](T* to, auto keys) INLINE {
                auto values = as_mask<T>(kept == 0) ? splat<N>(blank) : cells.flipped(keys);
                if constexpr (kIsFloat<T>) values = kept < 0 ? splat<N>(std::numeric_limits<T>::quiet_NaN()) : values;
                write(to + done, values);
            };
            auto low = at(0), high = low;
            if (highs) {
                for (Count<T> tap = 1; tap <= taps / 2; ++tap) {
                    low = as_mask<T>(kept > Count<T>(2 * tap)) ? at(tap) : low;
                    high = as_mask<T>(kept >= Count<T>(2 * tap)) ? at(tap) : high;
                }
                settle(highs, high);
            } else {
                decltype(kept) run{}, longest{};
                for (Count<T> tap = 1; tap < taps; ++tap) {
                    run = (run + 1) & as_mask<Count<T>>(at(tap) == at(tap - 1)) & (kept > tap);
                    low = as_mask<T>(run > longest) ? at(tap) : low;
                    longest = run > longest ? run : longest;
                }
            }
            settle(lows, low);
        });
    });
}
