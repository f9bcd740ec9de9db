// Small windows on pixels of many channels, as channels-last networks have them.
// Each window is read straight from the input, with vectors across its channels.
#pragma once

#include "grid.hpp"

// Neighbouring windows of one row that have the same taps, each a stride further.
struct PixelRun {
    const Rows& taps;  // Those of the first window, in row-major order.
    const std::vector<int32_t>& indices;
    char* result;
    i64 windows, counted;
};

inline bool has_wide_pixels(const Grid& grid, i64 item) {
    const auto is_never_empty = [](const Axis& axis) {
        return axis.dilation <= axis.cells && axis.window(0).taps && axis.window(axis.outputs - 1).taps;
    };
    return grid.channels * item >= kVectorBytes && !grid.width.bins && is_never_empty(grid.width) &&
           is_never_empty(grid.height) && std::all_of(grid.outer.begin(), grid.outer.end(), is_never_empty);
}

inline void each_pixel_run(const Grid& grid, i64 item, const std::function<void(const PixelRun&)>& visit) {
    const Axis &width = grid.width, &height = grid.height;
    const i64 pixel = grid.channels * item;
    const std::pair<i64, i64> whole = width.whole_windows();
    Rows taps;
    std::vector<int32_t> indices;
    grid.each_plane([&](const Rows& planes, char* result, i64 counted) {
        for (i64 y = 0; y < height.outputs; ++y) {
            const Window down = height.window(y);
            for (i64 x = 0, count; x < width.outputs; x += count) {
                const Window across = width.window(x);
                taps.clear(), indices.clear();
                for (const char* plane : planes)
                    for (i64 i = 0; plane && i < down.taps; ++i)
                        for (i64 j = 0; j < across.taps; ++j) {
                            const i64 row = down.first + i * height.dilation,
                                      column = across.first + j * width.dilation;
                            taps.push_back(plane + row * height.step + column * pixel);
                            indices.push_back((height.origin + row) * height.weight +
                                              (width.origin + column) * width.weight);
                        }
                count = x == whole.first ? std::max<i64>(whole.second - x, 1) : 1;
                visit({taps, indices, result + y * height.out_step + x * pixel, count,
                       counted * down.counted * across.counted});
            }
        }
    });
}

// body(taps, their count), with a usual count as a constant, so that the taps stay in registers.
template <class T, class Body> INLINE inline void with_taps(const Rows& taps, Body body) {
    const auto fixed = [&](auto count) INLINE {
        const T* local[count];
        repeat(0, count, [&](i64 tap) INLINE { local[tap] = reinterpret_cast<const T*>(taps[tap]); });
        body([&](i64 tap) INLINE { return local[tap]; }, count);
    };
    if (taps.size() == 9) fixed(Constant<9>{});
    else if (taps.size() == 4) fixed(Constant<4>{});
    else body([all = taps.data()](i64 tap) INLINE { return reinterpret_cast<const T*>(all[tap]); }, i64(taps.size()));
}

// How far ahead to fetch, in bytes: to the next row of windows, if that will still be in the cache.
inline i64 fetch_distance(const Grid& grid) {
    const i64 next_row = grid.height.stride * grid.height.step;
    return next_row > kPrefetchBytes && next_row <= 16 * kPrefetchBytes ? next_row : kPrefetchBytes;
}

// The rows that are new to the cache are a window's last ones.
template <class Tap, class Count> INLINE inline void prefetch_window(Tap tap, Count count, i64 at, i64 distance) {
    prefetch_beyond(tap(count - 1) + at, distance);
    prefetch_beyond(tap((count - 1) / 2) + at, distance);
}

// Max, or the mean of floats. False, with nothing done, if the windows are not of this kind.
// It sets `are_finite` if every max of floats is, which costs nothing while the results are in registers.
template <class Op, class T>
bool pool_wide_pixels(const Grid& grid, const Cells<T>& shared_cells, bool* are_finite = nullptr) {
    constexpr bool kIsMax = std::is_same_v<Op, Max>;
    if (!has_wide_pixels(grid, sizeof(T)) || grid.planes() * grid.height.most_taps() * grid.width.most_taps() > 9)
        return false;
    if (are_finite) *are_finite = true;
    const auto pool = [&](const PixelRun& run, i64 first, i64 windows, i64 channels) __attribute__((noinline)) {
        const Cells<T> cells = shared_cells;
        Vector<T, kLanes<T>> zeros{};  // An infinity or NaN times 0 is NaN.
        const i64 step = grid.width.stride * channels, ahead = fetch_distance(grid);
        const T divisor = run.counted;
        T* to = reinterpret_cast<T*>(run.result) + first;
        with_taps<T>(run.taps, [&](auto tap, auto count) INLINE {
            for (i64 x = 0; x < windows; ++x, to += channels)
                fill_by_whole_vectors<kLanes<T>>(to, channels, [&](auto width, i64 c) INLINE {
                    const i64 at = first + x * step + c;
                    const auto read = [&](i64 i) INLINE {
                        return kIsMax ? cells.flipped(load<width>(tap(i) + at)) : load<width>(tap(i) + at);
                    };
                    prefetch_window(tap, count, at + c * (step > channels), ahead);
                    prefetch_beyond(to + c, kPrefetchBytes / 4);
                    auto total = read(0);
                    repeat(1, count, [&](i64 i) INLINE { total = Op::apply(total, read(i)); });
                    if constexpr (kIsMax && kIsFloat<T>) zeros += total * 0;
                    if constexpr (kIsMax) return cells.flipped(total);
                    else return total / divisor;
                });
        });
        if (are_finite && any_lane(zeros != 0)) *are_finite = false;
    };
    each_pixel_run(grid, sizeof(T), [&](const PixelRun& run) {
        if (grid.width.stride > 1 || run.windows == 1) return pool(run, 0, run.windows, grid.channels);
        // At a stride of 1 the run is one long pixel. After its first few cells, no vector crosses a cache line.
        const i64 few = -reinterpret_cast<uintptr_t>(run.taps[0]) % kVectorBytes / sizeof(T);
        pool(run, 0, 1, kLanes<T>);
        pool(run, few, 1, run.windows * grid.channels - few);
    });
    return true;
}

// The first of the largest keys or the last NaN, and its index in the plane. `indices` is laid out like the result.
template <class T> bool locate_in_wide_pixels(const Grid& grid, const Cells<T>& shared_cells, i64* indices) {
    constexpr int N = std::min(kLanes<T>, kLanes<int32_t>);
    if (!has_wide_pixels(grid, kVectorBytes / N) || !grid.pools_planes_apart()) return false;
    each_pixel_run(grid, sizeof(T), [&](const PixelRun& run) {
        const Cells<T> cells = shared_cells;
        const i64 channels = grid.channels, stride = grid.width.stride, weight = grid.width.weight,
                  ahead = fetch_distance(grid);
        const int32_t* const places = run.indices.data();
        T* to = reinterpret_cast<T*>(run.result);
        i64* index = indices + (to - reinterpret_cast<T*>(grid.output));
        with_taps<T>(run.taps, [&](auto tap, auto count) INLINE {
            for (i64 x = 0, windows = run.windows; x < windows; ++x, to += channels, index += channels)
                for (i64 next = 0; next < channels; next += N) {
                    const i64 c = std::min(next, channels - N), at = x * stride * channels + c;
                    prefetch_window(tap, count, at + c * (stride > 1), ahead);
                    auto best = cells.flipped(load<N>(tap(0) + at));
                    auto place = splat<N>(places[0]);
                    repeat(1, count, [&](i64 i) INLINE {
                        const auto key = cells.flipped(load<N>(tap(i) + at));
                        const auto wins = (key > best) | (key != key);
                        best = wins ? key : best;
                        place = convert<int32_t>(wins) ? splat<N>(places[i]) : place;
                    });
                    store(to + c, cells.flipped(best));
                    int32_t found[N];
                    store(found, place + int32_t(x * stride * weight));
                    repeat(0, Constant<2>{}, [&](i64 half) INLINE {
                        store(index + c + half * N / 2, load_as<i64, N / 2>(found + half * N / 2));
                    });
                }
        });
    });
    return true;
}
