// Weighted sums along one axis, for windows that share cells.
#pragma once

#include "simd.hpp"

// The input is (planes, cells, width) and the output (planes, windows, width). Window j starts at the cell firsts[j],
// and its weights run from starts[j] to starts[j + 1].
template <class T, class A> struct Weighing {
    const T* input;
    A* output;
    i64 planes, cells, windows, width;
    const i64 *firsts, *starts;
    const A* weights;

    // So many vectors of N sums each.
    template <int N, int Count> INLINE void add(const T* from, const A* weight, i64 taps, A* to) const {
        Vector<A, N> sums[Count] = {};
        for (i64 tap = 0; tap < taps; ++tap, from += width)
            repeat(0, Constant<Count>{}, [&](i64 i) INLINE { sums[i] += load_as<A, N>(from + i * N) * weight[tap]; });
        repeat(0, Constant<Count>{}, [&](i64 i) INLINE { store(to + i * N, sums[i]); });
    }

    template <class Window> INLINE void each_window(Window window) const {
        A* to = output;
        for (i64 plane = 0; plane < planes; ++plane)
            for (i64 j = 0; j < windows; ++j, to += width)
                window(input + (plane * cells + firsts[j]) * width, weights + starts[j], starts[j + 1] - starts[j], to);
    }

    void run() const {
        constexpr int N = kLanes<A>;
        const T* const input_end = input + planes * cells * width;
        const A* const output_end = output + planes * windows * width;
        if (width == 1) {
            return each_window([&](const T* from, const A* weight, i64 taps, A* to)
                                   INLINE { add<1, 1>(from, weight, taps, to); });
        }
        if (width <= 4) {
            // A pixel takes one vector. Its spare lanes spill into the next result, which is written later.
            return each_window([&](const T* from, const A* weight, i64 taps, A* to) INLINE {
                if (input_end - from >= taps * width + 4 && output_end - to >= 4) add<4, 1>(from, weight, taps, to);
                else
                    for (i64 i = 0; i < width; ++i) add<1, 1>(from + i, weight, taps, to + i);
            });
        }
        each_window([&](const T* from, const A* weight, i64 taps, A* to) INLINE {
            i64 i = 0;
            for (; i + 8 * N <= width; i += 8 * N) add<N, 8>(from + i, weight, taps, to + i);
            for (; i + N <= width; i += N) add<N, 1>(from + i, weight, taps, to + i);
            for (; i < width; ++i) add<1, 1>(from + i, weight, taps, to + i);
        });
    }
};
