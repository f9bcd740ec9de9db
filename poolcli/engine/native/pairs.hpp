// Whole 2x2 windows, as the levels of a pyramid have them.
// Each function gives false, with nothing done, if the windows are not of its kind.
#pragma once

#include "rounding.hpp"
#include "select.hpp"

inline bool has_paired_rows(const Grid& grid, i64 channels, i64 least_outputs) {
    const auto in_pairs = [](const Axis& axis) {
        return axis.kernel == 2 && axis.dilation == 1 && axis.has_only_whole_windows();
    };
    return grid.channels == channels && grid.width.stride == 2 && grid.width.outputs >= least_outputs &&
           in_pairs(grid.width) && in_pairs(grid.height);
}

inline bool has_one_or_two_planes(const Grid& grid) {
    const auto is_whole = [](const Axis& axis) { return axis.has_only_whole_windows(); };
    return grid.planes() <= 2 && std::all_of(grid.outer.begin(), grid.outer.end(), is_whole);
}

// The mean of the 8- or 16-bit cells that are not missing. The windows may also be two planes deep.
// Missing cells mostly lie together, so most vectors have none, and need only a shift in place of a division.
template <class T, class S>
bool halve_present(const Grid& grid, const Cells<S>& cells, Rounding rule, PresentMeans<T, float>& means) {
    using A = std::conditional_t<sizeof(T) == 1, int16_t, int32_t>;  // A lane holds a pair of cells, or a sum.
    using Marks = Vector<std::make_unsigned_t<T>, kLanes<T>>;
    constexpr int N = kLanes<A>;
    const Axis width = grid.width, height = grid.height;
    if (!has_paired_rows(grid, 1, N) || !has_one_or_two_planes(grid)) return false;
    if (!cells.mask && T(cells.nodata) != cells.nodata) return false;
    const auto make_plane = [&](auto tall, auto has_mask, const Rows& planes, char* result) INLINE {
        auto divide = means;  // No store can alias these copies, so they stay in registers.
        const T nodata = cells.nodata;
        const Shifter<T, A> shift(rule, tall == 4 ? 3 : 2);
        for (i64 y = 0, n = width.outputs; y < height.outputs; ++y) {
            const T* rows[tall];
            const uint8_t* marks[tall];
            repeat(0, tall, [&](i64 r) INLINE {
                rows[r] = reinterpret_cast<const T*>(planes[r / 2] + (height.start(y) + r % 2) * height.step) +
                          width.start(0);
                marks[r] = cells.mask.of_row(rows[r]);
            });
            T* const to = reinterpret_cast<T*>(result + y * height.out_step);
            for (i64 next = 0; next < n; next += N) {
                const i64 i = std::min(next, n - N);
                Vector<A, N> sums{};
                Marks present{};
                repeat(0, tall, [&](i64 r) INLINE {
                    prefetch_beyond(rows[r] + 2 * i);
                    const auto x = load<2 * N>(rows[r] + 2 * i);
                    auto is_kept = x != nodata;
                    if constexpr (has_mask) {
                        prefetch_beyond(marks[r] + 2 * i);
                        is_kept = load_as<T, 2 * N>(marks[r] + 2 * i) == 0;
                    }
                    sums += sums_of_pairs<A>(x & decltype(x)(is_kept)), present -= Marks(is_kept);
                });
                const auto whole = shift(sums), counts = sums_of_pairs<A>(present);
                auto is_unusual = counts != A(2 * tall);
                if (!has_mask) is_unusual |= whole == A(nodata);
                if (!any_lane(is_unusual)) {
                    store(to + i, convert<T>(whole));
                    continue;
                }
                A totals[N], divisors[N];
                store(totals, sums), store(divisors, counts);
                fill_by_whole_vectors<kLanes<float>>(to + i, N, [&](auto lanes, i64 at) INLINE {
                    return convert<T>(divide(load_as<float, lanes>(totals + at), load_as<float, lanes>(divisors + at)));
                });
            }
        }
        means = divide;
    };
    grid.each_plane([&](const Rows& planes, char* result, i64) {
        const auto make = [&](auto tall) INLINE {
            if (cells.mask) make_plane(tall, std::true_type{}, planes, result);
            else make_plane(tall, std::false_type{}, planes, result);
        };
        if (planes.size() == 2) make(Constant<4>{});
        else make(Constant<2>{});
    });
    return true;
}

// The mean of 8-bit RGBA pixels, weighted by their alpha. A lane holds a whole pixel.
inline bool halve_by_alpha(const Grid& grid, Rounding rule) {
    constexpr int N = kLanes<int32_t>;
    const Axis width = grid.width, height = grid.height;
    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || !has_paired_rows(grid, 4, N) || !grid.pools_planes_apart())
        return false;
    grid.each_plane([&](const Rows& planes, char* result, i64) {
        const Quotient<uint8_t, float> quotient(rule);
        for (i64 y = 0, n = width.outputs; y < height.outputs; ++y) {
            const char* const top = planes[0] + height.start(y) * height.step + 4 * width.start(0);
            for (i64 next = 0; next < n; next += N) {
                const i64 i = std::min(next, n - N);
                Vector<float, N> colours[3]{}, alphas{};
                const auto add = [&](auto pixels) INLINE {
                    const auto channel = [&](i64 c) INLINE { return convert<float>(pixels >> 8 * int(c) & 255); };
                    repeat(0, Constant<3>{}, [&](i64 c) INLINE { colours[c] += channel(c) * channel(3); });
                    alphas += channel(3);
                };
                repeat(0, Constant<2>{}, [&](i64 r) INLINE {
                    const char* const from = top + r * height.step + 8 * i;
                    prefetch_beyond(from);
                    const auto low = Vector<int32_t, N>(load<4 * N>(from)),
                               high = Vector<int32_t, N>(load<4 * N>(from + 4 * N));
                    add(alternate_lanes<0>(low, high)), add(alternate_lanes<1>(low, high));
                });
                auto pixels = Vector<uint32_t, N>(convert<int32_t>(quotient(alphas, splat<N>(4.0f)))) << 24;
                repeat(0, Constant<3>{}, [&](i64 c) INLINE {
                    const auto mean = convert<int32_t>(quotient(colours[c], larger(alphas, splat<N>(1.0f))));
                    pixels |= Vector<uint32_t, N>(mean) << 8 * int(c);
                });
                std::memcpy(result + y * height.out_step + 4 * i, &pixels, sizeof pixels);
            }
        }
    });
    return true;
}

// The least of the most frequent keys in each lane.
template <int n, class V> INLINE inline V mode_of(V (&keys)[n]) {
    sort_lanes(keys);
    if constexpr (n == 4) {  // The third wins only if it has an equal and the first has none.
        return (((keys[2] == keys[1]) | (keys[2] == keys[3])) & (keys[0] != keys[1])) ? keys[2] : keys[0];
    } else {
        V mode = keys[0];
        decltype(mode < mode) run{}, longest{};
        repeat(1, Constant<n>{}, [&](i64 i) INLINE {
            run = (run + 1) & (keys[i] == keys[i - 1]);
            mode = run > longest ? keys[i] : mode, longest = larger(longest, run);
        });
        return mode;
    }
}

// The mode of integers, which is how label masks are halved. The windows may also be two planes deep.
template <class T> bool halve_labels(const Grid& grid, const Cells<T> shared_cells) {
    constexpr int N = kLanes<T>;
    const Axis width = grid.width, height = grid.height;
    if (shared_cells.can_be_missing() || !has_paired_rows(grid, 1, N) || !has_one_or_two_planes(grid)) return false;
    const auto make_plane = [&](auto tall, const Rows& planes, char* result) INLINE {
        const Cells<T> cells = shared_cells;
        for (i64 y = 0, n = width.outputs; y < height.outputs; ++y) {
            const char* rows[tall];
            repeat(0, tall, [&](i64 r) INLINE {
                rows[r] = planes[r / 2] + (height.start(y) + r % 2) * height.step + width.start(0) * sizeof(T);
            });
            T* const to = reinterpret_cast<T*>(result + y * height.out_step);
            for (i64 next = 0; next < n; next += N) {
                const i64 i = std::min(next, n - N);
                Vector<T, N> keys[2 * tall];
                repeat(0, tall, [&](i64 r) INLINE {
                    const T* const from = reinterpret_cast<const T*>(rows[r]) + 2 * i;
                    prefetch_beyond(from);
                    const auto low = cells.flipped(load<N>(from)), high = cells.flipped(load<N>(from + N));
                    keys[2 * r] = alternate_lanes<0>(low, high), keys[2 * r + 1] = alternate_lanes<1>(low, high);
                });
                prefetch_beyond(to + i);
                store(to + i, cells.flipped(mode_of(keys)));
            }
        }
    };
    grid.each_plane([&](const Rows& planes, char* result, i64) {
        if (planes.size() == 2) make_plane(Constant<4>{}, planes, result);
        else make_plane(Constant<2>{}, planes, result);
    });
    return true;
}
