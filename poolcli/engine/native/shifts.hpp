// Max, min and mean of small float32 maps that keep their size, whose rows are too short for vectors.
// Many maps are one long line. Each tap is that line shifted, without the cells that came in from another row or map.
#pragma once

#include "grid.hpp"

template <class Op> class ShiftPooler {
  public:
    static bool suits(const Grid& grid) {
        const auto keeps_size = [](const Axis& axis) {
            return !axis.bins && axis.stride == 1 && axis.dilation == 1 && axis.outputs == axis.cells &&
                   axis.kernel <= kMostTaps && axis.start(0) <= 0 && axis.start(0) + axis.kernel > 0;
        };
        const bool is_narrow = grid.width.cells <= widest(grid.width.kernel);
        const i64 map = grid.height.cells * grid.width.cells;
        return grid.channels == 1 && is_narrow && map >= N && map <= kLine && keeps_size(grid.width) &&
               keeps_size(grid.height) && grid.packed_planes(sizeof(float)) >= kFewestMaps;
    }

    // False if an extreme met NaN, for which it has no time.
    static bool run(const Grid& grid) {
        const ShiftPooler pooler(grid);
        const i64 total = grid.packed_planes(sizeof(float)) * pooler.map_, step = kLine / pooler.map_ * pooler.map_;
        const float* const input = reinterpret_cast<const float*>(grid.input);
        float* const output = reinterpret_cast<float*>(grid.output);
        for (i64 first = 0; first < total; first += step)
            if (!pooler.pool(input + first, output + first, std::min(step, total - first))) return false;
        return true;
    }

  private:
    static constexpr bool kIsMean = std::is_same_v<Op, Sum>;
    static constexpr int N = kLanes<float>;
    static constexpr i64 kMostTaps = 13, kFewestMaps = 4, kLine = 2048;
    using Floats = Vector<float, N>;

    // Beyond this width, pooling row by row is as quick.
    static constexpr i64 widest(i64 taps) { return 24 + 3 * taps; }

    explicit ShiftPooler(const Grid& grid)
        : width_(grid.width), height_(grid.height), map_(height_.cells * width_.cells) {
        const i64 table = (map_ + 2 * N) / N * N;
        const i64 margin = (height_.kernel * width_.cells + width_.kernel + 2 * N) / N * N;
        columns_ = place_memory_.reserve(2 * table), rows_ = columns_ + table;
        divisors_ = memory_.reserve(table + 2 * kLine + 3 * margin);
        cells_ = divisors_ + table + margin, slid_ = cells_ + kLine + margin;
        float counted[widest(kMostTaps)];
        for (i64 x = 0; x < width_.cells; ++x) counted[x] = width_.window(x).counted;
        for (i64 y = 0, i = 0; y < height_.cells; ++y) {
            const float factor = height_.window(y).counted;
            for (i64 x = 0; x < width_.cells; ++x, ++i)
                columns_[i] = x, rows_[i] = y, divisors_[i] = factor * counted[x];
        }
        const auto wrap = [&](auto* values) { store(values + map_, load<N>(values)); };
        wrap(columns_), wrap(rows_), wrap(divisors_);
    }

    bool pool(const float* from, float* to, i64 n) const {
        Vector<int32_t, N> nan{};
        fill_by_whole_vectors<N>(cells_, n, [&](auto, i64 i) INLINE {
            const Floats cells = load<N>(from + i);
            prefetch_beyond(from + i, 2 * kPrefetchBytes);
            nan |= cells != cells;
            return cells;
        });
        if (!kIsMean && any_lane(nan)) return false;
        slide<false>(width_, columns_, 1, cells_, slid_, n);
        slide<kIsMean>(height_, rows_, width_.cells, slid_, to, n);
        return true;
    }

    // The windows on one axis, along which the cells are `step` apart and have these `places`.
    template <bool divides>
    __attribute__((noinline)) void slide(const Axis& axis, const int32_t* places, i64 step, const float* from,
                                         float* to, i64 n) const {
        const i64 map = map_, first = axis.start(0);
        const float* const divisors = divisors_;
        const Floats nothing = splat<N>(Op::template identity<float>());
        // Counted from the lowest integer, a place before the first wraps around, and one comparison finds both ends.
        const auto end = splat<N>(int32_t(INT32_MIN + axis.cells));
        with_count(axis.kernel, [&](auto taps) INLINE {
            const auto windows = [&](i64 i, i64 phase) INLINE {
                auto place = Vector<uint32_t, N>(load<N>(places + phase)) + uint32_t(INT32_MIN + first);
                const auto cells = [&](i64 tap) INLINE {
                    const Floats shifted = load<N>(from + i + (first + tap) * step);
                    return Vector<int32_t, N>(place) < end ? shifted : nothing;
                };
                Floats total = cells(0);
                repeat(1, taps, [&](i64 tap) INLINE { place += 1, total = Op::apply(total, cells(tap)); });
                store(to + i, divides ? total / load<N>(divisors + phase) : total);
            };
            for (i64 i = 0, phase = 0; i < n - N; i += N) {
                windows(i, phase);
                phase += phase + N < map ? N : N - map;
            }
            windows(n - N, map - N);
        });
    }

    const Axis width_, height_;
    const i64 map_;  // Its cells.
    Scratch<float> memory_;
    Scratch<int32_t> place_memory_;
    int32_t *columns_, *rows_;  // Of each cell of a map, and then of the first few of the next.
    float* divisors_;           // The same.
    float *cells_, *slid_;      // Lines with a margin on both sides.
};
