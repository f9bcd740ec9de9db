// Max, min and mean of small windows, as the layers of networks and filters have them, in any rank and layout.
// It is the general method without its stages: each axis takes one pass, and the last writes the results.
#pragma once

#include "fold.hpp"

template <class Op, class T> class LayerPooler {
  public:
    static bool suits(const Grid& grid) {
        const auto is_small = [](const Axis& axis) {
            return !axis.bins && axis.dilation == 1 && axis.kernel <= kMostTaps && axis.window(0).taps &&
                   axis.window(axis.outputs - 1).taps;
        };
        const Axis &width = grid.width, &height = grid.height;
        const bool can_merge_planes = height.step == width.cells * width.step && grid.planes() <= kMostTaps &&
                                      height.cells * height.step <= kLargestMergedPlane;
        if (!kTakesStrides && (width.stride > 1 || width.outputs * grid.channels < N)) return false;
        // The general method shares the rows of tall windows, which pays once the rows are long.
        if (height.kernel > 9 * height.stride && width.cells * grid.channels >= kLongRow) return false;
        return is_small(width) && is_small(height) && std::all_of(grid.outer.begin(), grid.outer.end(), is_small) &&
               (grid.channels > 1 || width.stride <= 4) && (grid.pools_planes_apart() || can_merge_planes);
    }

    // False if an extreme met NaN, for which it has no time.
    static bool run(const Grid& grid) {
        const Axis& width = grid.width;
        const i64 piece = grid.planes() > 1 ? width.outputs : outputs_per_line(width, width.step, 0);
        if (piece == width.outputs && !is_sequence(grid)) return LayerPooler(grid, false).pool();
        const auto pool = [&](i64 first, i64 end, bool is_in_place) {
            for (; first < end; first += piece) {
                const Grid part = grid.part(0, grid.height.outputs, first, std::min(first + piece, end));
                if (!LayerPooler(part, is_in_place).pool()) return false;
            }
            return true;
        };
        if (!is_sequence(grid)) return pool(0, width.outputs, false);
        // Only the ends of a sequence need lines: for padding, and as room for a vector that runs on.
        const auto [left, right] = width.whole_windows();
        const i64 inner = std::max(left, right - N);
        return pool(0, left, false) && pool(left, inner, true) && pool(inner, width.outputs, false);
    }

  private:
    static constexpr bool kIsMean = std::is_same_v<Op, Sum>;
    static constexpr bool kMindsNan = kIsFloat<T> && !kIsMean;
    // Networks have float32. Other types take only the dense windows of filters, which keeps the code small.
    static constexpr bool kTakesStrides = std::is_same_v<T, float>;
    static constexpr int N = kLanes<T>;
    static constexpr i64 kMostTaps = sizeof(T) > 4 ? 9 : 13, kLargestMergedPlane = 256 << 10, kMostRows = 64,
                         kLongRow = 512;
    using Values = Vector<T, N>;

    // The lanes in which an extreme has met NaN, for each width of vector.
    struct Marks {
        Vector<Bits<T>, N> whole;
        Vector<Bits<T>, N / 2> half;

        bool any() const { return any_lane(whole) || any_lane(half); }
    };

    // One row of results, and the first of the rows of cells that it is made from.
    struct Row {
        const char* cells;
        T* results;
        int32_t taps;
        T counted;
    };

    // Filters are often 7 or 9 wide, and a loop that is not unrolled takes a third longer.
    template <class Body> INLINE static void with_taps(i64 taps, Body body) {
        if (taps == 7) body(Constant<7>{});
        else if (taps == 9) body(Constant<9>{});
        else with_count(taps, body);
    }

    static bool is_sequence(const Grid& grid) {
        return grid.height.kernel == 1 && grid.planes() == 1 && grid.width.cells >= kLongRow;
    }

    LayerPooler(const Grid& grid, bool is_in_place)
        : grid_(grid), width_(grid.width), height_(grid.height), is_in_place_(is_in_place) {
        const i64 channels = grid.channels, low = width_.start(0);
        const i64 high = width_.start(width_.outputs - 1) + width_.kernel;
        first_cell_ = std::max<i64>(low, 0) * channels;
        cells_ = std::min(high, width_.cells) * channels - first_cell_;
        margin_ = first_cell_ - low * channels;
        results_ = width_.outputs * channels;
        pitch_ = ((high - low) * channels + N - 1) / N * N;
        band_ = std::clamp<i64>(kBandBytes / sizeof(T) / pitch_, 1, kMostRows);

        // Rows are only ever written between the margins, which so keep this padding.
        const i64 lines = is_in_place ? N : band_ * pitch_ + 5 * N;
        lines_ = memory_.reserve(kIsMean ? lines + results_ + N : lines);
        fill(lines_, lines, Op::template identity<T>());
        factors_ = lines_ + lines;
        if (kIsMean) {
            const auto [left, right] = width_.whole_windows();
            fill(factors_, results_ + N, width_.kernel);
            for (const auto& [from, end] : {std::pair(i64(0), left), std::pair(right, width_.outputs)})
                for (i64 x = from; x < end; ++x)
                    std::fill_n(factors_ + x * channels, channels, width_.window(x).counted);
        }
        std::tie(top_, bottom_) = height_.whole_windows();
        Window* edge = edges_;
        for (i64 y = 0; y < top_; ++y) *edge++ = height_.window(y);
        for (i64 y = bottom_; y < height_.outputs; ++y) *edge++ = height_.window(y);
    }

    static void fill(T* to, i64 n, T value) {
        fill_by_whole_vectors<N>(to, n, [=](auto, i64) INLINE { return splat<N>(value); });
    }

    bool pool() {
        if (const i64 planes = grid_.packed_planes(sizeof(T))) {
            const i64 step = height_.cells * width_.cells * width_.step;
            const i64 out_step = height_.outputs * results_ * sizeof(T);
            end_ = reinterpret_cast<T*>(grid_.output + planes * out_step);
            for (i64 plane = 0; plane < planes && is_sound_; ++plane)
                add_plane(grid_.input + plane * step, grid_.output + plane * out_step, 1);
            return flush(), is_sound_;
        }
        grid_.each_plane([&](const Rows& planes, char* result, i64 counted) {
            if (!is_sound_) return;
            const bool is_packed = height_.out_step == i64(results_ * sizeof(T));
            end_ = is_packed ? reinterpret_cast<T*>(result) + height_.outputs * results_ : nullptr;
            add_plane(planes.size() == 1 ? planes[0] : merged(planes), result, counted);
            flush();
        });
        return is_sound_;
    }

    INLINE void add_plane(const char* plane, char* result, i64 counted) {
        const Axis height = height_;
        const i64 top = top_, bottom = bottom_, band = band_;
        const Window* edge = edges_;
        i64 count = count_;
        for (i64 y = 0; y < height.outputs; ++y, result += height.out_step) {
            const Window window =
                y >= top && y < bottom ? Window{height.start(y), height.kernel, height.kernel} : *edge++;
            rows_[count++] = {plane + window.first * height.step, reinterpret_cast<T*>(result), int32_t(window.taps),
                              T(counted * window.counted)};
            if (count == band) count_ = std::exchange(count, 0), flush();
        }
        count_ = count;
    }

    // The planes of one window as one, of which only the rows that are needed are made.
    const char* merged(const Rows& planes) {
        const char* real[kMostTaps];
        const i64 count = std::copy_if(planes.begin(), planes.end(), real, [](auto plane) { return plane; }) - real;
        const Window last = height_.window(height_.outputs - 1);
        const i64 row = height_.step / sizeof(T), first = height_.window(0).first * row;
        T* const plane = plane_memory_.reserve(height_.cells * row);
        Marks nan{};
        with_count(count, [&](auto taps) INLINE {
            const auto cells = [&](i64 tap) INLINE { return reinterpret_cast<const T*>(real[tap]) + first; };
            fold_rows(plane + first, (last.first + last.taps) * row - first, cells, taps, kPrefetchBytes, nan);
        });
        is_sound_ &= !nan.any();
        return reinterpret_cast<char*>(plane);
    }

    __attribute__((noinline)) void flush() {
        if (!is_in_place_) with_taps(height_.kernel, [&](auto taps) INLINE { down(taps); });
        for (i64 i = 0; is_in_place_ && kMindsNan && i < count_; ++i) is_sound_ &= !has_nan(cells_of(rows_[i]), cells_);
        with_taps(width_.kernel, [&](auto taps) INLINE {
            if constexpr (!kTakesStrides) across<1>(taps);
            else if (width_.stride == 1) across<1>(taps);
            else if (grid_.channels > 1) across_pixels(taps);
            else if (width_.stride == 2) across<2>(taps);
            else if (width_.stride == 3) across<3>(taps);
            else across<4>(taps);
        });
        count_ = 0;
    }

    const T* cells_of(const Row& row) const { return reinterpret_cast<const T*>(row.cells) + first_cell_; }

    // Rounded up.
    static i64 halved(i64 taps) { return (taps + 1) / 2; }
    template <int Taps> static Constant<(Taps + 1) / 2> halved(Constant<Taps>) { return {}; }

    // n values from each of some rows become one line.
    template <class Cells, class Taps>
    INLINE static void fold_rows(T* to, i64 n, Cells cells, Taps taps, i64 ahead, Marks& nan) {
        const auto pairs = halved(taps);
        const auto make = [&](auto width, i64 i) INLINE {
            // Rows are taken in pairs, since one comparison finds a NaN in either.
            auto total = load<width>(cells(0) + i);
            const auto last = load<width>(cells(taps - 1) + i);
            auto is_nan = unordered(total, last);
            repeat(1, pairs, [&](i64 pair) INLINE {
                const auto one = load<width>(cells(2 * pair - 1) + i), other = load<width>(cells(2 * pair) + i);
                is_nan |= unordered(one, other);
                total = Op::apply(Op::apply(total, one), other);
            });
            if (taps % 2 == 0) total = Op::apply(total, last);
            prefetch_beyond(cells(taps - 1) + i, ahead);
            if constexpr (kMindsNan && width == N) nan.whole |= is_nan;
            else if constexpr (kMindsNan && width == N / 2) nan.half |= is_nan;
            else if constexpr (kMindsNan) nan.half |= Bits<T>(is_nan[0]);
            store(to + i, total);
        };
        if (n >= N) {
            for (i64 i = 0; i < n - N; i += N) make(Constant<N>{}, i);
            make(Constant<N>{}, n - N);
        } else if (n >= N / 2) {
            make(Constant<N / 2>{}, 0), make(Constant<N / 2>{}, n - N / 2);
        } else {
            for (i64 i = 0; i < n; ++i) make(Constant<1>{}, i);
        }
    }

    template <class Taps> __attribute__((noinline)) void down(Taps taps) {
        const i64 n = cells_, step = height_.step, pitch = pitch_, offset = first_cell_;
        const i64 ahead = std::max<i64>(height_.stride * step, kPrefetchBytes);
        T* line = lines_ + margin_;
        Marks nan{};
        for (const Row *row = rows_, *end = row + count_; row < end; ++row, line += pitch) {
            const auto cells = [=, first = row->cells](i64 tap)
                                   INLINE { return reinterpret_cast<const T*>(first + tap * step) + offset; };
            if (row->taps == taps) fold_rows(line, n, cells, taps, ahead, nan);
            else fold_rows(line, n, cells, i64(row->taps), ahead, nan);
        }
        is_sound_ &= !nan.any();
    }

    template <class Taps> INLINE static Values window_at(const T* from, Taps taps, i64 step) {
        Values total = load<N>(from);
        repeat(1, taps, [&](i64 tap) INLINE { total = Op::apply(total, load<N>(from + tap * step)); });
        return total;
    }

    // The windows that start at every Stride-th column from this one on.
    template <int Stride, class Taps> INLINE static Values windows_from(const T* from, Taps taps) {
        if constexpr (Stride % 2) {  // No two of them then have the same lane in their vectors.
            const auto lanes = lane_numbers<int32_t, N>();
            Values kept = window_at(from, taps, 1);
            repeat(1, Constant<Stride>{}, [&](i64 i) INLINE {
                kept = (lanes + int32_t(i * N)) % Stride == 0 ? window_at(from + i * N, taps, 1) : kept;
            });
            return Stride == 1 ? kept : pick_lanes(kept, lanes * Stride % N);
        } else if constexpr (std::is_same_v<Taps, Constant<Stride>>) {  // Each is two of half the size.
            const Values low = windows_from<Stride / 2>(from, Constant<Stride / 2>{});
            const Values high = windows_from<Stride / 2>(from + N * Stride / 2, Constant<Stride / 2>{});
            return Op::apply(alternate_lanes<0>(low, high), alternate_lanes<1>(low, high));
        } else {
            return alternate_lanes<0>(windows_from<Stride / 2>(from, taps),
                                      windows_from<Stride / 2>(from + N * Stride / 2, taps));
        }
    }

    // pool(line, write) for each row. It calls write(place, totals) in the order of the places, so a vector may run
    // on into what is written next.
    template <class Pool> INLINE void each_line(Pool pool) const {
        const T *line = lines_, *const factors = factors_;
        const i64 n = results_, pitch = pitch_;
        T* const last = end_;
        for (const Row *row = rows_, *end = row + count_; row < end; ++row, line += pitch) {
            T* const to = row->results;
            const i64 room = last ? last - to : n;
            const Values counted = splat<N>(row->counted);
            pool(is_in_place_ ? cells_of(*row) : line, [&](i64 place, Values totals) INLINE {
                if constexpr (kIsMean) totals /= load<N>(factors + place) * counted;
                if (__builtin_expect(place + N <= room, 1)) store(to + place, totals);
                else store_first(to + place, totals, room - place);
            });
        }
    }

    __attribute__((noinline)) static void store_first(T* to, Values values, i64 count) {
        std::memcpy(to, &values, count * sizeof(T));
    }

    template <int Stride, class Taps> __attribute__((noinline)) void across(Taps taps) const {
        const i64 n = results_, channels = grid_.channels;
        each_line([=](const T* line, auto write) INLINE {
            for (i64 i = 0; i < n; i += N) {
                if constexpr (Stride == 1) write(i, window_at(line + i, taps, channels));
                else write(i, windows_from<Stride>(line + i * Stride, taps));
            }
        });
    }

    template <class Taps> __attribute__((noinline)) void across_pixels(Taps taps) const {
        const i64 n = results_, channels = grid_.channels, hop = width_.stride * channels;
        each_line([=](const T* line, auto write) INLINE {
            for (i64 place = 0; place < n; place += channels, line += hop)
                for (i64 c = 0; c < channels; c += N) write(place + c, window_at(line + c, taps, channels));
        });
    }

    const Grid& grid_;
    const Axis width_, height_;
    const bool is_in_place_;            // Whether windows are read straight from the input, and not from lines.
    i64 first_cell_, cells_, results_;  // The values of a row that are read, and that are made.
    i64 margin_, pitch_, band_;         // The padding before a line, the step to the next, and how many there are.
    i64 top_, bottom_;                  // The rows of results between these have whole windows.
    Window edges_[2 * kMostTaps];       // Those of the other rows.
    Scratch<T> memory_, plane_memory_;
    T *lines_, *factors_;
    T* end_ = nullptr;  // Of the results that follow each other without a gap, if more than a row does.
    Row rows_[kMostRows];
    i64 count_ = 0;
    bool is_sound_ = true;
};
