// Max and mean on many small float32 planes, as channels-first networks have them.
// Their rows are too short for a vector, so a plane is taken as one flat line, and masks keep its rows apart.
#pragma once

#include "global.hpp"
#include "rows.hpp"
#include "strided.hpp"

template <class Op> class MapPooler {
  public:
    static bool suits(const Grid& grid) {
        const Axis &width = grid.width, &height = grid.height;
        const auto is_small = [](const Axis& axis) {
            // Each window must have a cell of its own in the flat line.
            return !axis.bins && axis.span() <= 7 && axis.start(0) <= 0 && axis.start(0) > -axis.span() &&
                   (axis.outputs - 1) * axis.stride < axis.cells;
        };
        const i64 widest = width.stride == 1 ? 128 : 32;
        return grid.channels == 1 && width.cells <= widest && width.cells * height.cells <= 128 * 128 &&
               is_small(width) && is_small(height);
    }

    explicit MapPooler(const Grid& grid)
        : width_(grid.width), height_(grid.height), cells_(width_.cells * height_.cells),
          outputs_(width_.outputs * height_.outputs), batch_(std::max<i64>(kBatchCells / cells_, 1)),
          pitch_(cells_ + (height_.span() - 1 - height_.start(0)) * width_.cells + N) {
        lines_ = line_memory_.reserve(batch_ * pitch_);
        std::fill_n(lines_, batch_ * pitch_, Op::template identity<float>());
        masks_.reserve(width_.kernel * (width_.cells + N));
        for (i64 tap = 0; tap < width_.kernel; ++tap)
            for (int i = 0, wide = width_.cells; i < wide + N; ++i) {
                const i64 column = i % wide + shift(tap);
                const bool is_inside = column >= 0 && column < wide;
                masks_.push_back(kIsMax ? (is_inside ? kInfinity : kInfinity | INT32_MIN) : -is_inside);
            }
        columns_.reserve(cells_ / N + 1), steps_.reserve(cells_ / N + 1);
        for (int i = 0; i < cells_; i += N) columns_.push_back(i % int(width_.cells));
        for (i64 y = 0, lane = N; y < height_.outputs; ++y)
            for (i64 x = 0, counted = height_.window(y).counted; x < width_.outputs; ++x, ++lane) {
                const i64 place = y * height_.stride * width_.cells + x * width_.stride;
                if (lane == N || place >= steps_.back().from + N)
                    lane = 0, steps_.push_back(Step{Ints{}, splat<N>(1.0f), place, y * width_.outputs + x});
                steps_.back().picks[lane] = place - steps_.back().from;
                if (!kIsMax) steps_.back().divisors[lane] = counted * width_.window(x).counted;
            }
    }

    // False if a max met NaN, for which it has no time.
    bool run(const float* input, float* output, i64 planes) {
        Scratch<float> spare_input, spare_output;
        for (i64 first = 0, count; first < planes; first += count) {
            count = std::min(batch_, planes - first);
            const float* from = input + first * cells_;
            float* const to = output + first * outputs_;
            // Vectors reach past a plane's ends, which at the ends of the arrays only a copy allows.
            const i64 behind = (planes - first - count) * std::min(cells_, outputs_);
            const bool is_at_end = first * cells_ < kReach || behind < kReach;
            if (is_at_end) {
                float* const copy = spare_input.reserve(count * cells_ + 2 * kReach) + kReach;
                from = std::copy_n(from, count * cells_, copy) - count * cells_;
            }
            float* const target = is_at_end ? spare_output.reserve(count * outputs_) : to;
            bool is_sound = true;
            with_kernel(width_.kernel, [&](auto taps) INLINE { is_sound = across(from, count, taps); });
            if (!is_sound) return false;
            with_kernel(height_.kernel, [&](auto taps) INLINE { down(target, count, taps); });
            if (is_at_end) std::copy_n(target, count * outputs_, to);
        }
        return true;
    }

  private:
    static constexpr int N = kLanes<float>, kReach = 8 + N, kBatchCells = 2048, kInfinity = 0x7f800000;
    static constexpr bool kIsMax = std::is_same_v<Op, Max>;
    using Floats = Vector<float, N>;
    using Ints = Vector<int32_t, N>;

    // One vector of the lines, of which some lanes become neighbouring results.
    struct Step {
        Ints picks;
        Floats divisors;
        i64 from, to;
    };

    i64 shift(i64 tap) const { return width_.start(0) + tap * width_.dilation; }

    template <class Body> INLINE static void with_kernel(i64 taps, Body body) {
        if (taps == 2) body(Constant<2>{});
        else if (taps == 3) body(Constant<3>{});
        else if (taps == 5) body(Constant<5>{});
        else body(taps);
    }

    INLINE static Floats apply(Floats a, Floats b) { return kIsMax ? larger(a, b) : a + b; }

    // A window along the row at every cell, into lines that have the padding above and below them.
    template <class Taps> INLINE bool across(const float* from, i64 planes, Taps taps) const {
        const Floats nothing = splat<N>(Op::template identity<float>());
        const i64 wide = width_.cells, cells = cells_, start = shift(0), dilation = width_.dilation;
        const int32_t *const masks = masks_.data(), *const columns = columns_.data();
        Ints nan{};
        for (i64 plane = 0; plane < planes; ++plane, from += cells) {
            float* const line = lines_ + plane * pitch_ - height_.start(0) * wide;
            for (size_t i = 0; i < size_t(cells); i += N) {
                const int32_t* const mask = masks + columns[i / N];
                const auto read = [&](i64 tap) INLINE {
                    const Floats x = load<N>(from + i + start + tap * dilation);
                    const Ints kept = load<N>(mask + tap * (wide + N));
                    return kIsMax ? smaller(x, Floats(kept)) : Floats(Ints(x) & kept);
                };
                prefetch_beyond(from + i);
                Floats total = read(0);
                repeat(1, taps, [&](i64 tap) INLINE { total = apply(total, read(tap)); });
                store(line + i, total);
                if (kIsMax) nan |= load<N>(from + i) != load<N>(from + i);
            }
            store(line + cells, nothing);
        }
        return !any_lane(nan);
    }

    template <class Taps> INLINE void down(float* to, i64 planes, Taps taps) const {
        const i64 row = height_.dilation * width_.cells, outputs = outputs_;
        const Step *const first = steps_.data(), *const end = first + steps_.size();
        for (i64 plane = 0; plane < planes; ++plane, to += outputs) {
            const float* const line = lines_ + plane * pitch_;
            for (const Step* step = first; step < end; ++step) {
                const float* const from = line + step->from;
                Floats total = load<N>(from);
                repeat(1, taps, [&](i64 tap) INLINE { total = apply(total, load<N>(from + tap * row)); });
                total = pick_lanes(total, step->picks);
                store(to + step->to, kIsMax ? total : total / step->divisors);
            }
        }
    }

    const Axis width_, height_;
    const i64 cells_, outputs_, batch_, pitch_;
    Scratch<float> line_memory_;
    float* lines_;
    // For each tap and column, what takes out a tap that lies in another row: a bound for a max, and bits for a sum.
    std::vector<int32_t> masks_;
    std::vector<int32_t> columns_;  // Where in its row each vector of a plane starts.
    std::vector<Step> steps_;
};

// The max of volumes of small planes. The planes of each window first become one. False if that met NaN.
inline bool max_of_deep_maps(const Grid& grid) {
    constexpr i64 kBatchCells = 16 << 10;
    const i64 cells = grid.height.cells * grid.width.cells, batch = std::max<i64>(kBatchCells / cells, 1);
    const i64 bytes = grid.height.outputs * grid.height.out_step;
    MapPooler<Max> pooler(grid);
    Scratch<float> memory;
    float* const merged = memory.reserve(batch * cells);
    char* first = nullptr;
    i64 count = 0;
    bool is_sound = true;
    const auto flush = [&] {
        is_sound &= pooler.run(merged, reinterpret_cast<float*>(first), std::exchange(count, 0));
    };
    grid.each_plane([&](const Rows& planes, char* result, i64) {
        if (count == batch || result != first + count * bytes) flush(), first = result;
        const i64 real = std::find(planes.begin(), planes.end(), nullptr) - planes.begin();
        is_sound &= real > 0 && std::count(planes.begin() + real, planes.end(), nullptr) == i64(planes.size()) - real;
        if (is_sound)
            combine<Max, float, float, Reading::plain>({merged + count++ * cells, nullptr, planes.data(), real, cells});
    });
    return flush(), is_sound;
}

// True if the windows were of this kind and are done. Sums are kept as A.
template <class Op, class T, class A = T> bool pool_small_maps(const Grid& grid) {
    if constexpr (std::is_same_v<T, float>) {
        const Axis &width = grid.width, &height = grid.height;
        const i64 planes = grid.packed_planes(sizeof(T));
        const T* const input = reinterpret_cast<const T*>(grid.input);
        T* const output = reinterpret_cast<T*>(grid.output);
        if (const auto runs = runs_of(grid); runs && runs->channels == 1) {
            pool_runs<Op, A>(input, output, runs->count, runs->length);
            return true;
        }
        if (!std::is_same_v<A, float>) return false;
        if (pool_strided<Op>(grid)) return true;
        if (!MapPooler<Op>::suits(grid)) return false;
        if (planes > 1) return MapPooler<Op>(grid).run(input, output, planes);
        const bool is_packed = height.step == width.cells * width.step && height.out_step == width.outputs * width.step;
        if (std::is_same_v<Op, Max> && is_packed && grid.planes() > 1) return max_of_deep_maps(grid);
    }
    return false;
}
