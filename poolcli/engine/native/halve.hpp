// The commonest windows, 2 or 3 wide at a stride of 2, in one pass from input to result.
// With no scratch line between them, reading, computing and writing all overlap.
#pragma once

#include "grid.hpp"
#include "rounding.hpp"

// Max, or the mean of whole windows. A window has `Tall` rows of `Wide` taps. A `Tall` of 0 is any few.
template <class Op, class T, class A, int Tall, int Wide> class Halver {
  public:
    // False if the windows are not of this kind, or if a max met NaN, for which it has no time.
    static bool run(const Grid& grid, const Cells<A>& cells, Rounding rule) {
        const Axis &width = grid.width, &height = grid.height;
        const i64 pixel = grid.channels * sizeof(T), tall = height.most_taps();
        const i64 count = grid.planes() * tall;
        const bool fits = width.stride == 2 && width.kernel == Wide && width.dilation == 1 &&
                          (Tall ? count == Tall : count <= kRows && grid.channels == 1);
        if (!fits || (pixel > 16 && (std::is_same_v<T, A> || grid.channels < kLanes<A>)) || !suits(width) ||
            !suits(height) || !std::all_of(grid.outer.begin(), grid.outer.end(), suits))
            return false;
        const i64 planes = grid.channels == 1 ? grid.packed_planes(sizeof(T)) : 0;
        if (Tall == 2 && planes && height.start(0) == 0 && height.stride == 2 && height.cells == 2 * height.outputs &&
            height.dilation == 1 && width.has_only_whole_windows())
            return as_one_plane(grid, planes, cells, rule);
        const Halver halver(grid, cells, rule);
        return (grid.channels > 1 || halver.has_vector()) && halver.make_planes(grid);
    }

  private:
    static constexpr bool kIsMax = std::is_same_v<Op, Max>;
    static constexpr int kShort = 16 / sizeof(T), kRows = Tall ? Tall : 9;
    using Marks = Vector<Bits<A>, kLanes<A>>;

    // Planes that lie back to back are one tall plane. Its rows may be shorter than a vector, since what spills over
    // is written again with the next row. Only the last ones must keep to their length.
    static bool as_one_plane(Grid grid, i64 planes, const Cells<A>& cells, Rounding rule) {
        const i64 rows = planes * grid.height.outputs, outputs = grid.width.outputs, step = grid.height.step;
        const i64 spilling = outputs < kLanes<A> ? std::max<i64>(rows - kLanes<A> / outputs - 1, 0) : 0;
        grid.outer.clear();
        grid.height = Axis::plain(rows, 2), grid.height.step = step, grid.height.out_step = outputs * sizeof(T);
        Grid wider = grid.part(0, spilling, 0, kLanes<A>), rest = grid.part(spilling, rows, 0, outputs);
        wider.width.cells += 2 * kLanes<A>;
        return Halver(wider, cells, rule).make_planes(wider) && Halver(rest, cells, rule).make_planes(rest);
    }

    bool has_vector() const { return right_ - left_ >= kLanes<A>; }

    bool make_planes(const Grid& grid) const {
        const Axis& height = grid.height;
        const i64 tall = height.most_taps(), count = grid.planes() * tall;
        const auto [top, bottom] = height.whole_windows();
        bool is_sound = true;
        grid.each_plane([&, top = top, bottom = bottom](const Rows& planes, char* result, i64) {
            for (i64 y = 0, run; is_sound && y < height.outputs; y += run) {
                const Window window = height.window(y);
                const char* rows[kRows];
                const char** row = rows;
                // In a max, a tap that is absent can repeat one that is there.
                for (const char* plane : planes)
                    for (i64 tap = 0; tap < tall; ++tap) {
                        const i64 at = window.first + std::min(tap, window.taps - 1) * height.dilation;
                        *row++ = (plane ? plane : planes[0]) + at * height.step;
                    }
                run = y == top ? std::max<i64>(bottom - top, 1) : 1;
                char* const to = result + y * height.out_step;
                if constexpr (Tall > 0) is_sound = make_rows(rows, Constant<Tall>{}, to, run);
                else is_sound = make_rows(rows, count, to, run);
            }
        });
        return is_sound;
    }

    static bool suits(const Axis& axis) {
        const i64 needed = kIsMax ? 1 : axis.kernel;
        return !axis.bins && axis.dilation <= axis.cells && axis.window(0).taps >= needed &&
               axis.window(axis.outputs - 1).taps >= needed;
    }

    Halver(const Grid& grid, const Cells<A>& cells, Rounding rule)
        : width_(grid.width), height_(grid.height), channels_(grid.channels), cells_(cells), rule_(rule) {
        std::tie(left_, right_) = width_.whole_windows();
        if (Wide == 3 && channels_ == 1 && left_ > 0 && width_.start(left_ - 1) == -1) --left_;  // See `before`.
        overhangs_ =
            kIsMax && channels_ == 1 && right_ < width_.outputs && width_.start(right_) + Wide == width_.cells + 1;
        right_ += overhangs_;
        const i64 pixel = channels_ * sizeof(T);
        pixels_ = kCanPickBytes && pixel <= 16 ? (16 / pixel + 1) / 2 : 1;
        for (i64 i = 0; i < 16; ++i) picks_[i] = (i / pixel * 2 * pixel + i % pixel) % 16;
    }

    // A run of rows whose windows each lie a stride below the last.
    template <class Count> INLINE bool make_rows(const char* const* firsts, Count tall, char* result, i64 run) const {
        const Halver own = *this;  // No store can alias these copies, so they stay in registers.
        const T* rows[kRows];
        Marks nan{};
        for (i64 y = 0, step = own.height_.stride * own.height_.step; y < run; ++y) {
            repeat(0, tall, [&](i64 r) INLINE { rows[r] = reinterpret_cast<const T*>(firsts[r] + y * step); });
            own.make_row(rows, tall, reinterpret_cast<T*>(result + y * own.height_.out_step), nan);
        }
        return !any_lane(nan);
    }

    template <class Count> INLINE void make_row(const T* const* rows, Count tall, T* to, Marks& nan) const {
        const Cells<A>& cells = cells_;
        const i64 channels = channels_, start = width_.start(0) * channels, outputs = width_.outputs;

        const auto key = [&](auto width, i64 r, i64 at) INLINE {
            const auto x = load_as<A, width>(rows[r] + at);
            return kIsMax ? cells.flipped(x) : x;
        };
        const auto column = [&](auto width, i64 at) INLINE {
            auto result = key(width, 0, at);
            repeat(1, tall, [&](i64 r) INLINE { result = Op::apply(result, key(width, r, at)); });
            return result;
        };
        const auto prefetch = [&](i64 at, const T* result) INLINE {
            repeat(0, tall, [&](i64 r) INLINE { prefetch_beyond(rows[r] + at); });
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
        if (channels == 1 && has_vector()) {
            constexpr Constant<kLanes<A>> lanes;
            Vector<A, lanes> before{};  // Its last lane is the column before a pair, which is a third tap.
            const auto apply = [](auto a, auto b) INLINE { return kIsMax ? larger(a, b) : a + b; };
            const auto restart = [&](i64 x) INLINE {
                const i64 at = start + 2 * x;
                if (Wide == 3) before = splat<lanes>(at < 0 ? kLowest<A> : column(lanes, at)[0]);
            };
            const auto make_vector = [&](i64 x, bool is_short) INLINE {
                const i64 at = start + 2 * x + Wide - 2;
                if constexpr (sizeof(A) == 2 * sizeof(T)) {  // Each lane of a load then holds a pair.
                    Vector<A, lanes> total{};
                    repeat(0, tall, [&](i64 r) INLINE { total += sums_of_pairs<A>(load<2 * lanes>(rows[r] + at)); });
                    return prefetch(at, to + x), store(to + x, finish(total));
                }
                const auto read = [&](i64 r) INLINE {
                    const auto low = key(lanes, r, at), high = key(lanes, r, at + lanes - is_short);
                    if constexpr (kIsMax && kIsFloat<A>) nan |= unordered(low, high);
                    return std::pair(low, high);
                };
                auto pair = read(0);
                repeat(1, tall, [&](i64 r) INLINE {
                    const auto [low, high] = read(r);
                    pair = {apply(pair.first, low), apply(pair.second, high)};
                });
                auto [low, high] = pair;
                if (is_short) high = lanes_from<1>(high, splat<lanes>(kLowest<A>));
                prefetch(at, to + x);
                const auto odd = alternate_lanes<1>(low, high), two = apply(alternate_lanes<0>(low, high), odd);
                store(to + x, finish(Wide == 2 ? two : apply(lanes_from<lanes - 1>(before, odd), two)));
                before = odd;
            };
            const i64 last = right_ - lanes;
            for (restart(x); x < last; x += lanes) make_vector(x, false);
            if (x > last) restart(last);
            make_vector(last, kIsMax && overhangs_);
            x = right_;
        } else if (Tall > 0 && channels > 1) {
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
        if (left_ == 0 && x == outputs) return;
        for (const auto& [from, end] : {std::pair(i64(0), left_), std::pair(x, outputs)})
            by_pixel(Constant<1>{}, from, end);
    }

    const Axis width_, height_;
    const i64 channels_;
    const Cells<A> cells_;
    const Rounding rule_;
    i64 left_, right_, pixels_;
    bool overhangs_;  // Whether the last of the windows from `left_` to `right_` lacks its last tap.
    Vector<uint8_t, 16> picks_;
};

// True if the windows were of a usual kind and are done: 2x2, 2x2x2 and, for max, any few rows of 2 or 3.
template <class Op, class T, class A> bool halve(const Grid& grid, const Cells<A>& cells, Rounding rule = {}) {
    if (Halver<Op, T, A, 2, 2>::run(grid, cells, rule) || Halver<Op, T, A, 4, 2>::run(grid, cells, rule)) return true;
    if constexpr (std::is_same_v<Op, Max>)
        return Halver<Op, T, A, 3, 3>::run(grid, cells, rule) || Halver<Op, T, A, 0, 3>::run(grid, cells, rule) ||
               Halver<Op, T, A, 0, 2>::run(grid, cells, rule);
    return false;
}
