// The commonest windows, 2 or 3 wide at a stride of 2, in one pass from input to result.
// With no scratch line between them, reading, computing and writing all overlap.
#pragma once

#include "grid.hpp"
#include "rounding.hpp"

// Max, or the mean of whole windows. A window has `Tall` rows of `Wide` taps.
template <class Op, class T, class A, int Tall, int Wide> class Halver {
  public:
    // False, with nothing done, if the windows are not of this kind.
    static bool run(const Grid& grid, const Cells<A>& cells, Rounding rule) {
        const Axis &width = grid.width, &height = grid.height;
        const i64 pixel = grid.channels * sizeof(T), tall = height.most_taps();
        const bool fits =
            width.stride == 2 && width.kernel == Wide && width.dilation == 1 && grid.planes() * tall == Tall;
        if (!fits || (pixel > 16 && (std::is_same_v<T, A> || grid.channels < kLanes<A>)) || !suits(width) ||
            !suits(height) || !std::all_of(grid.outer.begin(), grid.outer.end(), suits))
            return false;
        const Halver halver(grid, cells, rule);
        if (grid.channels == 1 && halver.right_ - halver.left_ < kLanes<A>) return false;  // Too short for a vector.
        grid.each_plane([&](const Rows& planes, char* result, i64) {
            for (i64 y = 0; y < height.outputs; ++y) {
                const Window window = height.window(y);
                const T* rows[Tall];
                const T** row = rows;
                // In a max, a tap that is absent can repeat one that is there.
                for (const char* plane : planes)
                    for (i64 tap = 0; tap < tall; ++tap) {
                        const i64 at = window.first + std::min(tap, window.taps - 1) * height.dilation;
                        *row++ = reinterpret_cast<const T*>((plane ? plane : planes[0]) + at * height.step);
                    }
                halver.make_row(rows, reinterpret_cast<T*>(result + y * height.out_step));
            }
        });
        return true;
    }

  private:
    static constexpr bool kIsMax = std::is_same_v<Op, Max>;
    static constexpr int kShort = 16 / sizeof(T);

    static bool suits(const Axis& axis) {
        const i64 needed = kIsMax ? 1 : axis.kernel;
        return !axis.bins && axis.dilation <= axis.cells && axis.window(0).taps >= needed &&
               axis.window(axis.outputs - 1).taps >= needed;
    }

    Halver(const Grid& grid, const Cells<A>& cells, Rounding rule)
        : width_(grid.width), channels_(grid.channels), cells_(cells), rule_(rule) {
        std::tie(left_, right_) = width_.whole_windows();
        const i64 pixel = channels_ * sizeof(T);
        pixels_ = kCanPickBytes && pixel <= 16 ? (16 / pixel + 1) / 2 : 1;
        for (i64 i = 0; i < 16; ++i) picks_[i] = (i / pixel * 2 * pixel + i % pixel) % 16;
    }

    INLINE void make_row(const T* const (&shared_rows)[Tall], T* to) const {
        const T* rows[Tall];  // No store can alias these copies, so they stay in registers.
        repeat(0, Constant<Tall>{}, [&](i64 r) INLINE { rows[r] = shared_rows[r]; });
        const Cells<A> cells = cells_;
        const i64 channels = channels_, start = width_.start(0) * channels, outputs = width_.outputs;

        const auto column = [&](auto width, i64 at) INLINE {
            Vector<A, width> result{};
            repeat(0, Constant<Tall>{}, [&](i64 r) INLINE {
                const auto x = load_as<A, width>(rows[r] + at);
                const auto key = kIsMax ? cells.flipped(x) : x;
                result = r ? Op::apply(result, key) : key;
            });
            return result;
        };
        const auto prefetch = [&](i64 at, const T* result) INLINE {
            repeat(0, Constant<Tall>{}, [&](i64 r) INLINE { prefetch_beyond(rows[r] + at); });
            prefetch_beyond(result);
        };
        [[maybe_unused]] const Shifter<T, Bits<A>> shift(rule_, Tall == 4 ? 3 : 2);
        const auto finish = [&](auto total) INLINE {
            if constexpr (kIsMax) return cells.flipped(total);
            else if constexpr (kIsFloat<T>) return total * T(1.0 / (Tall * Wide));
            else return convert<T>(shift(total));
        };
        // A window whose taps are `at`, `second` and, if there is a third, `last`.
        const auto pooled = [&](auto width, i64 at, i64 second, i64 last) INLINE {
            const auto two = Op::apply(column(width, at), column(width, second));
            return finish(Wide == 2 ? two : Op::apply(two, column(width, last)));
        };
        const auto by_pixel = [&](auto lanes, i64 x, i64 end) INLINE {
            for (; x < end; ++x) {
                const Window window = width_.window(x);
                const i64 at = window.first * channels, last = at + (window.taps - 1) * channels;
                const i64 second = std::min(at + channels, last);
                fill_by_whole_vectors<lanes>(to + x * channels, channels, [&](auto width, i64 c) INLINE {
                    if (lanes > 1) prefetch(at + c, to + x * channels + c), prefetch(second + c, to);
                    return pooled(width, at + c, second + c, last + c);
                });
            }
        };

        if constexpr (!std::is_same_v<T, A>) {  // Other wide pixels are left to pixels.hpp.
            if (channels >= kLanes<A>) return by_pixel(Constant<kLanes<A>>{}, 0, outputs);
        }
        i64 x = left_;
        if (channels == 1) {
            fill_by_whole_vectors<kLanes<A>>(to + x, right_ - x, [&, first = start + 2 * x](auto width, i64 i) INLINE {
                const i64 at = first + 2 * i;
                prefetch(at, to + i);
                const auto low = column(width, at + Wide - 2), high = column(width, at + Wide - 2 + width);
                const auto two = Op::apply(alternate_lanes<0>(low, high), alternate_lanes<1>(low, high));
                if constexpr (Wide == 2) return finish(two);
                else return finish(Op::apply(two, alternate_lanes<0>(column(width, at), column(width, at + width))));
            });
            x = right_;
        } else {
            // A window at every pixel of a short vector, of which every second is kept.
            const auto picks = picks_;
            const i64 pixels = pixels_, end = right_ - (kShort + channels - 1) / channels + 1;
            for (; x < end; x += pixels) {
                const i64 at = start + 2 * x * channels;
                prefetch(at, to + x * channels);
                store(to + x * channels,
                      pick_bytes(pooled(Constant<kShort>{}, at, at + channels, at + 2 * channels), picks));
            }
        }
        for (const auto& [from, end] : {std::pair(i64(0), left_), std::pair(x, outputs)})
            by_pixel(Constant<1>{}, from, end);
    }

    const Axis width_;
    const i64 channels_;
    const Cells<A> cells_;
    const Rounding rule_;
    i64 left_, right_, pixels_;
    Vector<uint8_t, 16> picks_;
};

// True if the windows were of a usual kind and are done: 2x2, 2x2x2 and, for max, 3x3.
template <class Op, class T, class A> bool halve(const Grid& grid, const Cells<A>& cells, Rounding rule = {}) {
    if (Halver<Op, T, A, 2, 2>::run(grid, cells, rule) || Halver<Op, T, A, 4, 2>::run(grid, cells, rule)) return true;
    if constexpr (std::is_same_v<Op, Max>) return Halver<Op, T, A, 3, 3>::run(grid, cells, rule);
    return false;
}
