// Max and mean of narrow float32 windows that share few cells, where sliding would make much that is thrown away.
// The rows of a window become one vector. N such vectors are then folded together, each to one lane.
#pragma once

#include "grid.hpp"

template <class Op, int N> class StridedPooler {
  public:
    // A plane must have N cells in a row and N results in all, and no window that is wider or empty.
    StridedPooler(const Axis& height, const Axis& width)
        : row_(width.cells), cells_(height.cells * row_), outputs_(height.outputs * width.outputs),
          ahead_(height.cells > 1 ? std::max<i64>(height.stride * height.step, kPrefetchBytes) : kPrefetchBytes) {
        const Ints lane = lane_numbers<int32_t, N>();
        for (int i = 0; i < N * N; ++i) {
            const Ints is_inside = (lane >= i / N) & (lane <= i % N);
            masks_[i] = kIsMax ? (is_inside ? splat<N>(kHighest<float>) : splat<N>(kLowest<float>)) : Floats(is_inside);
        }
        std::vector<Window> columns(width.outputs);
        for (i64 x = 0; x < width.outputs; ++x) columns[x] = width.window(x);
        places_.resize(outputs_), divisors_.resize(outputs_);
        for (i64 y = 0, i = 0; y < height.outputs; ++y) {
            const Window down = height.window(y);
            for (const Window& across : columns) {
                const i64 column = std::min(across.first, row_ - N), first = across.first - column;
                places_[i] = {int32_t(down.first * row_ + column), int16_t(down.taps),
                              uint16_t(first * N + first + across.taps - 1)};
                divisors_[i++] = down.counted * across.counted;
            }
        }
    }

    // For planes that lie back to back. False if a max met NaN, for which it has no time.
    bool run(const float* from, float* to, i64 planes) const {
        return cells_ == row_ ? run<true>(from, to, planes) : run<false>(from, to, planes);
    }

  private:
    static constexpr bool kIsMax = std::is_same_v<Op, Max>;
    using Floats = Vector<float, N>;
    using Ints = Vector<int32_t, N>;

    struct Place {
        int32_t offset;  // Of a vector that has the window's first row, and no cell of another row.
        int16_t rows;
        uint16_t mask;
    };

    INLINE static Floats apply(Floats a, Floats b) { return kIsMax ? larger(a, b) : a + b; }

    template <bool kHasOneRow> bool run(const float* from, float* to, i64 planes) const {
        const Place* const places = places_.data();
        const float* const divisors = divisors_.data();
        const i64 row = row_, outputs = outputs_, ahead = ahead_;
        Ints nan{};
        const auto window = [&](const Place& place, bool fetches) INLINE {
            const float* cells = from + place.offset;
            if (fetches) prefetch_beyond(cells, ahead);
            Floats total = load<N>(cells);
            for (int i = 1; !kHasOneRow && i < place.rows; ++i) {
                const Floats next = load<N>(cells += row);
                if (fetches) prefetch_beyond(cells, ahead);
                if (kIsMax) nan |= next != next;
                total = apply(total, next);
            }
            const Floats mask = masks_[place.mask];
            return kIsMax ? smaller(total, mask) : Floats(Ints(total) & Ints(mask));
        };
        for (i64 plane = 0; plane < planes; ++plane, from += cells_, to += outputs)
            for (i64 next = 0; next < outputs; next += N) {
                const i64 i = std::min(next, outputs - N);
                Floats totals[N];
                repeat(0, Constant<N>{},
                       [&](i64 j) INLINE { totals[j] = window(places[i + j], j % (N > 4 ? 2 : 4) == 0); });
                // Each step folds two vectors into one, and puts it behind those that wait.
                repeat(0, Constant<N - 1>{}, [&](i64 j) INLINE {
                    const Floats a = totals[2 * j % N], b = totals[(2 * j + 1) % N];
                    if (kIsMax && j < N / 2) nan |= unordered(a, b);
                    totals[j] = apply(alternate_lanes<0>(a, b), alternate_lanes<1>(a, b));
                });
                prefetch_beyond(to + i, kPrefetchBytes / 4);
                store(to + i, kIsMax ? totals[N - 2] : totals[N - 2] / load<N>(divisors + i));
            }
        return !any_lane(nan);
    }

    const i64 row_, cells_, outputs_, ahead_;
    // For each first and last lane of a window, what takes out the others: a bound for a max, and bits for a sum.
    Floats masks_[N * N];
    std::vector<Place> places_;
    std::vector<float> divisors_;
};

// True if the windows were of this kind and are done.
template <class Op, int N = 4> bool pool_strided(const Grid& grid) {
    // The tables pay only if they fit the cache and serve several planes.
    constexpr i64 kMostCells = 64 << 10, kFewestPlanes = 8, kMostTaps = 16;
    const Axis &width = grid.width, height = grid.height.is_identity() ? Axis{} : grid.height;
    const i64 planes = grid.packed_planes(sizeof(float)) * grid.height.cells / height.cells;
    const i64 cells = height.cells * width.cells, outputs = height.outputs * width.outputs;
    const auto suits = [](const Axis& axis) {
        return axis.dilation == 1 && axis.kernel <= kMostTaps && (axis.bins || axis.kernel <= 2 * axis.stride) &&
               axis.window(0).taps && axis.window(axis.outputs - 1).taps;
    };
    if (grid.channels > 1 || (width.stride < 3 && !width.bins) || !suits(width) || !suits(height)) return false;
    if (planes < kFewestPlanes || std::max(cells, outputs) > kMostCells || std::min(width.cells, outputs) < N)
        return false;
    if (width.most_taps() <= N)
        return StridedPooler<Op, N>(height, width)
            .run(reinterpret_cast<const float*>(grid.input), reinterpret_cast<float*>(grid.output), planes);
    if constexpr (N < kLanes<float>) return pool_strided<Op, 2 * N>(grid);
    return false;
}
