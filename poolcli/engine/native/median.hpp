// Medians of small windows, written straight to the result.
#pragma once

#include "rounding.hpp"
#include "select.hpp"

// The point between the two middle keys of a window, as a value.
template <class K> class Midpoint {
  public:
    Midpoint(const Cells<K>& cells, Rounding rule)
        : cells_(cells), parity_(rule == Rounding::even), above_(rule == Rounding::up || rule == Rounding::away),
          below_(rule == Rounding::up || rule == Rounding::trunc) {}

    INLINE K operator()(K low, K high) const {
        return low == high ? cells_.flipped(low) : (*this)(Vector<K, 1>{low}, Vector<K, 1>{high})[0];
    }

    template <class V> INLINE V operator()(V low, V high) const {
        if constexpr (kIsFloat<K>) {
            const V sum = low + high;
            return sum - sum == 0 ? sum / 2 : low / 2 + high / 2;  // The sum may overflow.
        } else {
            const V floor = (low & high) + ((low ^ high) >> 1);
            const V is_raised = (floor & parity_) | (floor >= cells_.flipped(K(0)) ? V{} + above_ : V{} + below_);
            return cells_.flipped(floor + ((low ^ high) & is_raised));
        }
    }

  private:
    const Cells<K> cells_;
    const K parity_, above_, below_;  // Whether a half goes up: from an odd number, from 0 or more, and from less.
};

// Any windows, by sorting each.
template <class K> void median_by_sorting(const Grid& grid, const Cells<K>& cells, const Midpoint<K>& shared) {
    const i64 n = grid.width.outputs * grid.channels;
    if (!n || !grid.height.outputs) return;
    std::vector<K*> rows;
    grid.each_plane([&](const Rows&, char* result, i64) {
        for (i64 y = 0; y < grid.height.outputs; ++y)
            rows.push_back(reinterpret_cast<K*>(result + y * grid.height.out_step));
    });
    K lows[Stack<K>::kMostLanes], highs[Stack<K>::kMostLanes];
    i64 row = 0, column = 0;
    // A single column of narrow windows is quicker to read as one row, and its results come in the same order.
    constexpr i64 kNarrow = 256;
    Grid read = grid;
    if (grid.width.outputs == 1 && grid.width.most_taps() <= kNarrow) std::swap(read.height, read.width);
    Ranker<K>::run(read, cells, cells.flipped(cells.absent()), {1, 2}, lows, highs, [&](i64 count) {
        const Midpoint<K> midpoint = shared;
        for (i64 first = 0, run; first < count; first += run) {
            run = std::min(count - first, n - column);
            fill_by_vectors<kLanes<K>>(rows[row] + column, run, [&](auto width, i64 i) INLINE {
                const auto key = [&](const K* values) INLINE { return cells.flipped(load<width>(values + first + i)); };
                return midpoint(key(lows), key(highs));
            });
            if ((column += run) == n) column = 0, ++row;
        }
    });
}

// Whole windows of Side by Side cells. Each row of a window is sorted once for all windows above and below that have
// it. Sorting the columns too leaves only the cells near one diagonal as candidates, and the compiler drops the
// comparisons that they do not need.
template <int Side, class K> class SquareMedian {
  public:
    static constexpr int kBand = Side == 3 ? 4 : 12;  // Rows of results that are made together.

    // There must be a band of rows, and a vector of results in each. The last of either overlaps the one before.
    static void run(const Grid& grid, const Cells<K>& shared_cells, const Midpoint<K>& midpoint) {
        const Axis width = grid.width, height = grid.height;
        grid.each_plane([&](const Rows& planes, char* result, i64) {
            const Cells<K> cells = shared_cells;
            const i64 channels = grid.channels, n = width.outputs * channels, step = height.step,
                      out_step = height.out_step;
            for (i64 next_row = 0; next_row < height.outputs; next_row += kBand) {
                const i64 y = std::min(next_row, height.outputs - kBand);
                const char* const corner = planes[0] + height.start(y) * step + width.start(0) * width.step;
                i64 spoiled_from = n, spoiled_to = 0;  // The results that have NaN or missing cells near them.
                for (i64 next = 0; next < n; next += N) {
                    const i64 i = std::min(next, n - N);
                    Keys rows[kBand + Side - 1][Side];
                    decltype(Keys{} < Keys{}) is_odd{};
                    const auto read = [&](i64 r, i64 c) INLINE {
                        return cells.flipped(load<N>(reinterpret_cast<const K*>(corner + r * step) + i + c * channels));
                    };
                    each_row<kBand + Side - 1>([&](i64 r) INLINE {
                        prefetch_beyond(corner + r * step + i * sizeof(K), kAhead);
                        repeat(0, Constant<Side>{}, [&](i64 c) INLINE {
                            rows[r][c] = read(r, c);
                            if (kIsFloat<K>) is_odd |= rows[r][c] != rows[r][c];
                        });
                        sort_lanes(rows[r]);
                    });
                    for (i64 tap = 0; cells.has_nodata && tap < (kBand + Side - 1) * Side; ++tap)
                        is_odd |= read(tap / Side, tap % Side) == cells.nodata;
                    if (any_lane(is_odd)) spoiled_from = std::min(spoiled_from, i), spoiled_to = i + N;
                    each_row<kBand>([&](i64 r) INLINE {
                        K* const to = reinterpret_cast<K*>(result + (y + r) * out_step) + i;
                        prefetch_beyond(to, kAhead);
                        store(to, cells.flipped(middle(rows + r)));
                    });
                }
                if (spoiled_to) {
                    Grid plane = grid;
                    plane.input = planes[0], plane.output = result, plane.outer.clear();
                    const i64 left = spoiled_from / channels, right = (spoiled_to + channels - 1) / channels;
                    median_by_sorting(plane.part(y, y + kBand, left, right), cells, midpoint);
                }
            }
        });
    }

  private:
    static constexpr int N = kLanes<K>, kAhead = 512;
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

// False, with nothing done, unless the windows are small squares that slide on a plane of some size.
template <int Side, class K> bool square_medians(const Grid& grid, const Cells<K>& cells, const Midpoint<K>& midpoint) {
    const auto suits = [](const Axis& axis) { return axis.kernel == Side && axis.stride == 1 && axis.dilation == 1; };
    if (!suits(grid.width) || !suits(grid.height) || !grid.pools_planes_apart()) return false;
    const i64 tall = grid.height.outputs, wide = grid.width.outputs;
    const auto [top, bottom] = grid.height.whole_windows();
    const auto [left, right] = grid.width.whole_windows();
    if ((right - left) * grid.channels < kLanes<K> || bottom - top < SquareMedian<Side, K>::kBand) return false;
    SquareMedian<Side, K>::run(grid.part(top, bottom, left, right), cells, midpoint);
    median_by_sorting(grid.part(0, top, 0, wide), cells, midpoint);
    median_by_sorting(grid.part(bottom, tall, 0, wide), cells, midpoint);
    for (const auto& [first, end] : {std::pair(i64(0), left), std::pair(right, wide)})
        for (i64 x = first; x < end; ++x) median_by_sorting(grid.part(top, bottom, x, x + 1), cells, midpoint);
    return true;
}
