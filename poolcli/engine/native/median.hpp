// Medians at a stride of 1 on 8- and 16-bit keys, where neighbouring windows share most of their work.
#pragma once

#include "rounding.hpp"
#include "select.hpp"

// Turns the two middle keys of a window into its result.
template <class K> class Midpoint {
  public:
    Midpoint(const Cells<K>& cells, bool is_signed, Rounding rule)
        : cells_(cells), is_signed_(is_signed), shift_(rule, 1) {}

    INLINE K operator()(K low, K high) const {
        if (low == high) return cells_.flipped(low);
        return K(shift_(Vector<int32_t, 1>{value(low) + value(high)})[0]);
    }

  private:
    INLINE int32_t value(K key) const {
        const K bits = cells_.flipped(key);
        return is_signed_ ? int32_t(std::make_signed_t<K>(bits)) : int32_t(std::make_unsigned_t<K>(bits));
    }

    const Cells<K> cells_;
    const bool is_signed_;
    const Shifter<int32_t, int32_t> shift_;
};

template <int n, class V> INLINE inline void sort_lanes(V (&keys)[n]) {
    static constexpr FixedNetwork<n> kNetwork;
#pragma GCC unroll 256
    for (int step = 0; step < kNetwork.size; ++step) {
        const V a = keys[kNetwork.low[step]], b = keys[kNetwork.high[step]];
        keys[kNetwork.low[step]] = smaller(a, b), keys[kNetwork.high[step]] = larger(a, b);
    }
}

// Whole windows of Side by Side cells. Each row of a window is sorted once for all windows above and below that have
// it. Sorting the columns too leaves only the cells near one diagonal as candidates, and the compiler drops the
// comparisons that they do not need.
template <int Side, class K> class SquareMedian {
  public:
    static constexpr int kBand = Side == 3 ? 4 : 12;  // Rows of results that are made together.

    // There must be a band of rows, and a vector of results in each. The last of either overlaps the one before.
    static void run(const Grid& grid, const Cells<K>& shared_cells) {
        const Axis width = grid.width, height = grid.height;
        grid.each_plane([&](const Rows& planes, char* result, i64) {
            const Cells<K> cells = shared_cells;
            const i64 channels = grid.channels, n = width.outputs * channels, step = height.step,
                      out_step = height.out_step;
            for (i64 next_row = 0; next_row < height.outputs; next_row += kBand) {
                const i64 y = std::min(next_row, height.outputs - kBand);
                const char* const corner = planes[0] + height.start(y) * step + width.start(0) * channels * sizeof(K);
                for (i64 next = 0; next < n; next += N) {
                    const i64 i = std::min(next, n - N);
                    Keys rows[kBand + Side - 1][Side];
                    each_row<kBand + Side - 1>([&](i64 r) INLINE {
                        const K* const from = reinterpret_cast<const K*>(corner + r * step) + i;
                        repeat(0, Constant<Side>{},
                               [&](i64 c) INLINE { rows[r][c] = cells.flipped(load<N>(from + c * channels)); });
                        sort_lanes(rows[r]);
                    });
                    each_row<kBand>([&](i64 r) INLINE {
                        store(reinterpret_cast<K*>(result + (y + r) * out_step) + i, cells.flipped(middle(rows + r)));
                    });
                }
            }
        });
    }

  private:
    static constexpr int N = kLanes<K>;
    using Keys = Vector<K, N>;

    // Only the smallest windows fit in the registers, for which the loop must be unrolled.
    template <int Count, class Body> INLINE static void each_row(Body body) {
        if constexpr (Side == 3) repeat(0, Constant<Count>{}, body);
        else repeat(0, i64(Count), body);
    }

    // Whether fewer than half of the cells are known to lie on either side of this one.
    static constexpr bool is_candidate(int row, int column) {
        return 2 * std::max((row + 1) * (column + 1), (Side - row) * (Side - column)) <= Side * Side + 1;
    }

    static constexpr int candidates() {
        int count = 0;
        for (int cell = 0; cell < Side * Side; ++cell) count += is_candidate(cell / Side, cell % Side);
        return count;
    }

    INLINE static Keys middle(const Keys (*rows)[Side]) {
        Keys kept[candidates()], column[Side];
        int count = 0;
        repeat(0, Constant<Side>{}, [&](i64 c) INLINE {
            repeat(0, Constant<Side>{}, [&](i64 r) INLINE { column[r] = rows[r][c]; });
            sort_lanes(column);
            repeat(0, Constant<Side>{}, [&](i64 r) INLINE {
                if (is_candidate(r, c)) kept[count++] = column[r];
            });
        });
        sort_lanes(kept);
        return kept[candidates() / 2];
    }
};

// The outputs from `top` and `left` on, up to `bottom` and `right`, of each plane.
inline Grid part_of(Grid grid, i64 top, i64 bottom, i64 left, i64 right, i64 item) {
    grid.output += top * grid.height.out_step + left * grid.channels * item;
    grid.height = grid.height.part(top, bottom), grid.width = grid.width.part(left, right);
    return grid;
}

// Any windows, by sorting each. This serves for the edges.
template <class K> void median_by_sorting(const Grid& grid, const Cells<K>& cells, const Midpoint<K>& midpoint) {
    const i64 n = grid.width.outputs * grid.channels;
    i64 count = n * grid.height.outputs, at = 0;
    for (const Axis& axis : grid.outer) count *= axis.outputs;
    if (!count) return;
    std::vector<K> lows(count), highs(count);
    Ranker<K>::run(grid, cells, 0, {1, 2}, lows.data(), highs.data());
    grid.each_plane([&](const Rows&, char* result, i64) {
        for (i64 y = 0; y < grid.height.outputs; ++y)
            for (i64 i = 0; i < n; ++i, ++at)
                reinterpret_cast<K*>(result + y * grid.height.out_step)[i] =
                    midpoint(cells.flipped(lows[at]), cells.flipped(highs[at]));
    });
}

// False, with nothing done, unless the windows are small squares on a plane of some size.
template <class K> bool square_medians(const Grid& grid, const Cells<K>& cells, const Midpoint<K>& midpoint) {
    const i64 side = grid.width.kernel, tall = grid.height.outputs, wide = grid.width.outputs;
    const auto [top, bottom] = grid.height.whole_windows();
    const auto [left, right] = grid.width.whole_windows();
    if ((side != 3 && side != 5 && side != 7) || grid.height.kernel != side || grid.height.stride != 1 ||
        grid.height.dilation != 1 || cells.has_nodata || !grid.pools_planes_apart() ||
        (right - left) * grid.channels < kLanes<K> || bottom - top < SquareMedian<7, K>::kBand)
        return false;
    const auto inner = side == 3   ? SquareMedian<3, K>::run
                       : side == 5 ? SquareMedian<5, K>::run
                                   : SquareMedian<7, K>::run;
    inner(part_of(grid, top, bottom, left, right, sizeof(K)), cells);
    median_by_sorting(part_of(grid, 0, top, 0, wide, sizeof(K)), cells, midpoint);
    median_by_sorting(part_of(grid, bottom, tall, 0, wide, sizeof(K)), cells, midpoint);
    median_by_sorting(part_of(grid, top, bottom, 0, left, sizeof(K)), cells, midpoint);
    median_by_sorting(part_of(grid, top, bottom, right, wide, sizeof(K)), cells, midpoint);
    return true;
}
