// Lays many windows side by side, one in each lane, for reducers that must see a window's cells at once.
#pragma once

#include "grid.hpp"

// Counts as wide as the values share their masks. Only bytes are too narrow.
template <class T> using Count = std::conditional_t<sizeof(T) == 1, int16_t, Bits<T>>;

// The result of a comparison, for lanes as wide as T.
template <class T, class V> INLINE inline auto as_mask(V mask) { return convert<Bits<T>>(mask); }

// Taps are numbered row-major from each window's first real tap. Absent ones hold a filler.
// The pixels of a row need not touch, so a grid may have its height and width swapped.
template <class T> class Stack {
  public:
    static constexpr int N = kLanes<Count<T>>;
    static constexpr i64 kMostLanes = Grid::kLargestPixel;
    const i64 taps;
    i64 lanes = 0;   // How many are filled.
    Count<T>* real;  // The real taps of each lane.

    Stack(const Grid& grid, T filler)
        : taps(grid.planes() * grid.height.most_taps() * grid.width.most_taps()), grid_(grid), filler_(filler) {
        const i64 bytes = std::clamp<i64>(kStackBytes / taps, 256, kMostLanes);
        capacity_ = std::max<i64>(bytes / sizeof(T), grid.channels);
        // An odd number of cache lines, lest all taps compete for one set of the cache.
        pitch_ = (((capacity_ * sizeof(T) + 63) / 64 + 1) | 1) * 64 / sizeof(T);
        values_ = value_memory_.reserve(taps * pitch_);
        real = count_memory_.reserve(capacity_);
    }

    i64 pitch() const { return pitch_; }
    T* tap(i64 index) const { return values_ + index * pitch_; }

    // body(first lane, real taps, write) for N lanes at a time. write(results, vector) stores just the filled lanes.
    template <class Body> INLINE void each_vector(Body body) const {
        const Count<T>* const counts = real;
        for (i64 i = 0, n = lanes; i < n; i += N)
            body(i, load<N>(counts + i), [=](auto* to, auto vector) INLINE {
                prefetch_beyond(to + i);
                if (i + N <= n) return store(to + i, vector);
                const auto last = vector;
                std::memcpy(to + i, &last, (n - i) * sizeof *to);
            });
    }

    // Calls reduce(done) whenever the lanes are full. They hold the outputs from `done` on, row-major.
    template <class Reduce> void each_batch(Reduce reduce) {
        const Axis &width = grid_.width, &height = grid_.height;
        const i64 channels = grid_.channels, tall = height.most_taps();
        i64 done = 0;
        const auto flush = [&] {
            reduce(done);
            done += std::exchange(lanes, 0);
        };
        i64 left, right;
        std::tie(left, right) = width.whole_windows();

        grid_.each_plane([&](const Rows& planes, char*, i64) {
            for (i64 y = 0; y < height.outputs; ++y) {
                const Window window = height.window(y);
                rows_.clear();
                for (const char* plane : planes)
                    for (i64 i = 0; i < tall; ++i) {
                        const bool exists = plane && i < window.taps;
                        rows_.push_back(exists ? plane + (window.first + i * height.dilation) * height.step : nullptr);
                    }
                if (rows_[0]) prefetch_beyond(rows_[0], kRowsAhead * height.step + width.start(0) * width.step);
                for (i64 x = 0; x < width.outputs;) {
                    if (lanes + channels > capacity_) flush();
                    const i64 count = x >= left && x < right ? std::min(right - x, (capacity_ - lanes) / channels) : 1;
                    push(width.window(x), count);
                    x += count;
                }
            }
        });
        flush();
    }

  private:
    static constexpr i64 kStackBytes = 16 << 10;
    static constexpr i64 kRowsAhead = 12;  // A narrow tile would otherwise wait for the memory in each row.

    // Add `count` windows like this one, a stride apart.
    void push(const Window& window, i64 count) {
        const Axis& width = grid_.width;
        const i64 channels = grid_.channels, n = count * channels, wide = width.most_taps();
        const i64 pixel = width.step / i64(sizeof(T));
        T* to = values_ + lanes;
        i64 present = 0;
        for (const char* row : rows_) {
            const i64 found = row ? window.taps : 0;
            for (i64 i = 0; i < found; ++i, to += pitch_) {
                const T* from = reinterpret_cast<const T*>(row) + (window.first + i * width.dilation) * pixel;
                if (n == 1) *to = *from;
                else copy_pixels(to, from, count, channels, width.stride * pixel);
            }
            for (i64 i = found; i < wide; ++i, to += pitch_) fill(to, n, filler_);
            present += found;
        }
        fill(real + lanes, n, Count<T>(present));
        lanes += n;
    }

    template <class V> INLINE static void fill(V* to, i64 n, V value) {
        for (i64 i = 0; i < n; i += kLanes<V>) store(to + i, splat<kLanes<V>>(value));
    }

    // Never reads past the last pixel, but may write past it.
    INLINE static void copy_pixels(T* __restrict to, const T* __restrict from, i64 count, i64 channels, i64 step) {
        constexpr int N = kLanes<T>, kShort = 16 / sizeof(T);
        i64 i = 0;
        if (step == channels) {
            std::memcpy(to, from, count * channels * sizeof(T));
        } else if (channels == 1) {
            if (step == 2 && count > N) {
                const auto pick = [&](i64 at) INLINE {
                    prefetch_beyond(from + 2 * at);
                    store(to + at, alternate_lanes<0>(load<N>(from + 2 * at), load<N>(from + 2 * at + N)));
                };
                for (; i + N < count - 1; i += N) pick(i);
                pick(count - 1 - N);
                i = count - 1;
            }
            for (; i < count; ++i) to[i] = from[i * step];
        } else {
            if (channels <= kShort)
                for (; (count - 1 - i) * step >= kShort; ++i) store(to + i * channels, load<kShort>(from + i * step));
            for (; i < count; ++i) std::memcpy(to + i * channels, from + i * step, channels * sizeof(T));
        }
    }

    const Grid& grid_;
    const T filler_;
    i64 capacity_, pitch_;
    T* values_;
    Scratch<T> value_memory_;
    Scratch<Count<T>> count_memory_;
    Rows rows_;
};
