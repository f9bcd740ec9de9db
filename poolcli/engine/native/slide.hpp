// The horizontal step: windows slide along lines of accumulators.
// Lines are scratch memory with their padding in place, so vectors may run past a line's end.
#pragma once

#include "rows.hpp"

// Serves a run of outputs along the width.
template <class Op, class A> class Slider {
  public:
    i64 low = 0, high = 0;  // The columns that a line covers, padding included.

    Slider(const Axis& width, i64 channels)
        : width_(width), channels_(channels),
          // Padding far wider than the input is not worth laying out.
          regular_(!width.bins && width.span() <= 4 * width.cells + 64) {}

    void aim(i64 first, i64 count) {
        count_ = count;
        if (regular_) {
            low = width_.start(first), high = width_.start(first + count - 1) + width_.span();
            return;
        }
        windows_.clear();
        low = width_.cells, high = 0;
        for (i64 i = 0; i < count; ++i) {
            const Window window = windows_.emplace_back(width_.window(first + i));
            if (!window.taps) continue;
            low = std::min(low, window.first);
            high = std::max(high, window.first + (window.taps - 1) * width_.dilation + 1);
        }
        low = std::min(low, high);
    }

    // Even, so that a stride of 2 can run from one line into the next.
    i64 pitch() const { return ((high - low) * channels_ + 1) / 2 * 2; }

    // Each line of the result starts with its `count * channels` outputs.
    Lines<A> slide(A* lines, i64 rows) {
        if (!regular_) return by_table({lines, pitch()}, rows);
        i64 taps = width_.kernel, stride = width_.stride, step = pitch();
        // Where windows consist of whole pairs, the pairs make a line of half the length.
        for (; channels_ == 1 && width_.dilation == 1 && taps % 2 == 0 && stride % 2 == 0; taps /= 2, stride /= 2)
            lines = in_pairs(lines, rows * (step /= 2));
        if (taps > 1 && (stride == 1 || taps > 2 * stride + 2)) {
            lines = at_every_column(lines, rows * step, taps);
            taps = 1;
        }
        if (stride == 1) return {lines, step};
        if (stride == 2 && channels_ == 1 && step % 2 == 0) return at_even_columns({lines, step}, rows, taps);
        if constexpr (sizeof(A) == 4 && kCanPickBytes) {
            if (channels_ == 1 && stride < kLanes<A>) return at_few_columns({lines, step}, rows, taps, stride);
        }
        Lines<A> result{};
        with_count(taps, [&](auto taps) INLINE {
            result = by_pixel({lines, step}, rows,
                              [=, hop = stride * channels_](i64 i) INLINE { return std::pair(i * hop, taps); });
        });
        return result;
    }

  private:
    static constexpr int kRadix = 4;

    A* in_pairs(const A* from, i64 n) {
        constexpr int N = kLanes<A>;
        A* const to = pairs_.reserve(n);  // It may be `from`, which is then longer.
        for (i64 i = 0; i < n; i += N) {
            const auto low = load<N>(from + 2 * i), high = load<N>(from + 2 * i + N);
            store(to + i, Op::apply(alternate_lanes<0>(low, high), alternate_lanes<1>(low, high)));
        }
        return to;
    }

    // A window at every column. Each level combines four runs of the level below, and a window is
    // a few runs of each level, so the cost grows with the logarithm of the kernel.
    A* at_every_column(A* level, i64 n, i64 kernel) {
        const auto combine_into = [&](size_t slot, const char* const* runs, i64 count, i64 length) {
            A* to = levels_[slot].reserve(n);
            combine<Op, A, A, Reading::scratch>({to, nullptr, runs, count, length});
            return to;
        };
        const i64 tap = width_.dilation * channels_, outputs = n - (kernel - 1) * tap;
        runs_.clear();
        i64 run = tap, taken = 0, left = kernel, valid = n;
        const auto take = [&](i64 count) {
            for (; count > 0; --count, taken += run) runs_.push_back(reinterpret_cast<char*>(level + taken));
        };
        for (size_t depth = 1; left > 2 * kRadix - 1; ++depth, left /= kRadix, run *= kRadix) {
            take(left % kRadix);
            const char* quarters[kRadix];
            for (int i = 0; i < kRadix; ++i) quarters[i] = reinterpret_cast<char*>(level + i * run);
            valid -= (kRadix - 1) * run;
            level = combine_into(depth, quarters, kRadix, valid);
        }
        take(left);
        return combine_into(0, runs_.data(), runs_.size(), outputs);
    }

    Lines<A> at_even_columns(Lines<A> lines, i64 rows, i64 taps) {
        constexpr int N = kLanes<A>;
        const i64 n = (rows - 1) * lines.pitch / 2 + count_, tap = width_.dilation;
        A* const to = result_.reserve(n);
        with_count(taps, [&](auto taps) INLINE {
            for (i64 i = 0; i < n; i += N) {
                const A* const from = lines.data + 2 * i;
                store(to + i, alternate_lanes<0>(gather<N>(from, taps, tap), gather<N>(from + N, taps, tap)));
            }
        });
        return {to, lines.pitch / 2};
    }

    // A window at every lane of a vector, of which those a stride apart are kept.
    Lines<A> at_few_columns(Lines<A> lines, i64 rows, i64 taps, i64 stride) {
        constexpr int N = kLanes<A>;
        const i64 count = count_, tap = width_.dilation, kept = (N - 1) / stride + 1;
        const auto picks = lane_numbers<int32_t, N>() * int32_t(stride) & (N - 1);
        A* const to = result_.reserve(rows * count);
        with_count(taps, [&](auto taps) INLINE {
            for (i64 row = 0; row < rows; ++row)
                for (i64 i = 0; i < count; i += kept)
                    store(to + row * count + i, pick_lanes(gather<N>(lines.line(row) + i * stride, taps, tap), picks));
        });
        return {to, count};
    }

    Lines<A> by_table(Lines<A> lines, i64 rows) {
        return by_pixel(lines, rows, [windows = windows_.data(), low = low, channels = channels_](i64 i) INLINE {
            return std::pair((windows[i].first - low) * channels, windows[i].taps);
        });
    }

    // One window at a time, with vectors across its channels. `window(i)` is its offset and its taps.
    template <class Find> INLINE Lines<A> by_pixel(Lines<A> lines, i64 rows, Find window) {
        const i64 channels = channels_, count = count_, tap = width_.dilation * channels;
        A* const result = result_.reserve(rows * count * channels);
        const auto each = [&](auto pool) INLINE {
            A* to = result;
            for (i64 row = 0; row < rows; ++row)
#pragma GCC unroll 2
                for (i64 i = 0; i < count; ++i, to += channels) {
                    const auto [offset, taps] = window(i);
                    if (taps) pool(to, lines.line(row) + offset, taps);
                    else std::fill_n(to, channels, Op::template identity<A>());
                }
        };
        constexpr int kShort = 16 / sizeof(A), N = kLanes<A>;
        if (std::is_same_v<decltype(window(0).second), i64> && tap == 1 && width_.kernel >= 16) {
            each([&](A* to, const A* from, i64 taps) INLINE { *to = along(from, taps); });
        } else if (channels <= kShort) {
            each([&](A* to, const A* from, auto taps) INLINE { store(to, gather<kShort>(from, taps, tap)); });
        } else {
            each([&](A* to, const A* from, auto taps) INLINE {
                for (i64 c = 0; c < channels; c += N) store(to + c, gather<N>(from + c, taps, tap));
            });
        }
        return {result, count * channels};
    }

    template <int N, class Count> INLINE static Vector<A, N> gather(const A* from, Count taps, i64 step) {
        auto result = load<N>(from);
        repeat(1, taps, [&](i64 tap) INLINE { result = Op::apply(result, load<N>(from + tap * step)); });
        return result;
    }

    // A long run of one channel, with vectors along it.
    static A along(const A* from, i64 n) {
        constexpr int N = kLanes<A>;
        const auto lane = lane_numbers<A, N>();
        const i64 full = n / N;
        const A rest = n % N;
        auto result = lane < rest ? load<N>(from + full * N) : splat<N>(Op::template identity<A>());
        if (full) result = Op::apply(result, gather<N>(from, full, N));
        return across<Op>(result);
    }

    const Axis width_;
    const i64 channels_;
    const bool regular_;
    i64 count_ = 0;
    std::vector<Window> windows_;
    Rows runs_;
    Scratch<A> levels_[32], pairs_, result_;
};
