// A tile as the kernels see it: rows of pixels, and the windows along each axis.
#pragma once

#include <functional>
#include <tuple>
#include <vector>

#include "cells.hpp"

struct Window {
    i64 first;    // Its first tap inside the slab, counted from the slab's start.
    i64 taps;     // How many of its taps lie inside the slab.
    i64 counted;  // Its factor of an average's divisor.
};

// One axis of a tile. Positions are those of the whole array, as in planning/windows.py.
struct Axis {
    i64 cells = 1, step = 0;        // The slab's size, and its stride in bytes.
    i64 outputs = 1, out_step = 0;  // The same for the result.
    i64 origin = 0, first_output = 0;
    i64 length = 1, bins = 0;  // `bins` is 0 unless the windows are adaptive.
    i64 kernel = 1, stride = 1, dilation = 1, before = 0;
    i64 counted_low = 0, counted_high = 1;
    i64 weight = 0;  // What a step along it adds to a cell's index.

    // Windows of `kernel` neighbouring cells, side by side.
    static Axis plain(i64 outputs, i64 kernel) {
        const i64 cells = outputs * kernel;
        return {cells, 0, outputs, 0, 0, 0, cells, 0, kernel, kernel, 1, 0, 0, cells};
    }

    i64 span() const { return dilation * (kernel - 1) + 1; }
    i64 most_taps() const {
        return dilation == 1 ? std::min(kernel, cells) : std::min(kernel, (cells + dilation - 1) / dilation);
    }

    // Where a sliding window starts, counted from the slab's start. It can lie outside the slab.
    i64 start(i64 output) const { return (first_output + output) * stride - before - origin; }

    bool is_identity() const { return !bins && kernel == 1 && stride == 1 && start(0) == 0 && outputs == cells; }

    bool is_one_window() const {
        const Window only = window(0);
        return outputs == 1 && dilation == 1 && only.taps == cells && only.counted == cells;
    }

    // Become one axis with the next, if neither is pooled and that one fills each step of this one.
    bool absorb(const Axis& next) {
        if (!is_identity() || !next.is_identity() || weight || next.weight || step != next.cells * next.step ||
            out_step != next.cells * next.out_step)
            return false;
        *this = plain(cells * next.cells, 1), step = next.step, out_step = next.out_step;
        return true;
    }

    // The same windows, from output `first` up to `end`.
    Axis part(i64 first, i64 end) const {
        Axis axis = *this;
        axis.first_output += first, axis.outputs = end - first;
        return axis;
    }

    // Leave out the cells before the first window and after the last. Gives how many lay before.
    i64 keep_only_cells_in_reach() {
        const Window last = window(outputs - 1);
        const i64 first = std::clamp<i64>(bins ? window(0).first : start(0), 0, cells - 1);
        const i64 end = std::clamp(bins ? last.first + last.taps : start(outputs - 1) + span(), first + 1, cells);
        origin += first, cells = end - first;
        return first;
    }

    // The run of outputs whose sliding windows have all their taps.
    std::pair<i64, i64> whole_windows() const {
        i64 left = 0, right = bins ? 0 : outputs;
        while (left < right && window(left).taps < kernel) ++left;
        while (left < right && window(right - 1).taps < kernel) --right;
        return {left, right};
    }

    bool has_only_whole_windows() const { return whole_windows() == std::pair(i64(0), outputs); }

    INLINE Window window(i64 output) const {
        i64 from = start(output), count = kernel;
        if (bins) {
            const i64 bin = first_output + output;
            from = bin * length / bins - origin;
            count = ((bin + 1) * length + bins - 1) / bins - origin - from;
        }
        if (from >= 0 && from + (count - 1) * dilation < cells) return {from, count, count};
        // How many taps lie before a position.
        const auto below = [&](i64 position) {
            const i64 distance = std::max<i64>(position - from, 0);
            return std::min(dilation == 1 ? distance : (distance + dilation - 1) / dilation, count);
        };
        const i64 skipped = below(0), taps = below(cells) - skipped;
        return {taps ? from + skipped * dilation : 0, taps, below(counted_high - origin) - below(counted_low - origin)};
    }
};

// The rows of one window on the outer axes, or on all axes but the row's own.
using Rows = std::vector<const char*>;

// Every axis but the last pooled one only chooses rows, so any rank and layout takes the same loops.
struct Grid {
    const char* input;
    char* output;
    std::vector<Axis> outer;
    Axis height, width;
    i64 channels = 1;  // Contiguous values at each position of a row.

    // Larger pixels are better folded as rows of their own. So are smaller ones under a long window on one axis.
    static constexpr i64 kLargestPixel = 2048, kLargestPixelOfRun = 128, kLongRun = 32;
    // A small plane under one window is quicker as one row.
    static constexpr i64 kLargestMergedRow = 4096;

    Grid(const char* input, char* output, std::vector<Axis> axes, i64 item, i64 out_item)
        : input(input), output(output) {
        const auto trivial = [](const Axis& axis) { return axis.cells == 1 && axis.is_identity(); };
        axes.erase(std::remove_if(axes.begin(), axes.end(), trivial), axes.end());
        const auto continues_pixel = [&] {
            if (axes.empty()) return false;
            const Axis& last = axes.back();
            return (last.cells == 1 || last.step == channels * item) &&
                   (last.outputs == 1 || last.out_step == channels * out_item);
        };
        const auto take = [&] {
            const Axis last = axes.back();
            axes.pop_back();
            return last;
        };
        while (continues_pixel() && axes.back().is_identity()) channels *= take().cells;
        const auto is_pooled = [](const Axis& axis) { return !axis.is_identity(); };
        const bool is_run = continues_pixel() && axes.back().most_taps() >= kLongRun &&
                            std::none_of(axes.begin(), axes.end() - 1, is_pooled);
        if (continues_pixel() && channels * item <= (is_run ? kLargestPixelOfRun : kLargestPixel)) {
            width = take();
            while (!axes.empty() && !width.weight && width.is_one_window() && axes.back().is_one_window() &&
                   axes.back().step == width.cells * channels * item &&
                   axes.back().step * axes.back().cells <= kLargestMergedRow) {
                width = Axis::plain(1, take().cells * width.cells);
            }
        } else {
            width = Axis::plain(std::exchange(channels, 1), 1);
        }
        width.step = channels * item, width.out_step = channels * out_item;
        // A batch and its channels become one axis, so that any part of it has its planes back to back.
        for (const Axis& axis : axes) {
            if (outer.empty() || !outer.back().absorb(axis)) outer.push_back(axis);
        }
        if (!outer.empty()) height = outer.back(), outer.pop_back();
    }

    // The outer axes come first, then the height and the width.
    Axis& axis(size_t i) { return i < outer.size() ? outer[i] : i == outer.size() ? height : width; }
    const Axis& axis(size_t i) const { return const_cast<Grid&>(*this).axis(i); }

    // The outputs from `top` and `left` on, up to `bottom` and `right`, of each plane.
    Grid part(i64 top, i64 bottom, i64 left, i64 right) const {
        Grid grid = *this;
        grid.output += top * height.out_step + left * width.out_step;
        grid.height = height.part(top, bottom), grid.width = width.part(left, right);
        return grid;
    }

    // The most taps that a window has on the outer axes.
    i64 planes() const {
        i64 taps = 1;
        for (const Axis& axis : outer) taps *= axis.most_taps();
        return taps;
    }

    bool pools_planes_apart() const {
        return std::all_of(outer.begin(), outer.end(), [](const Axis& axis) { return axis.is_identity(); });
    }

    // How many planes there are, if they are pooled apart and lie back to back, as do their results. Else 0.
    i64 packed_planes(i64 item) const {
        i64 step = width.cells * channels * item, out_step = width.outputs * channels * item, count = 1;
        const auto continues = [&](const Axis& axis) {
            const bool packed =
                (axis.cells == 1 || axis.step == step) && (axis.outputs == 1 || axis.out_step == out_step);
            step *= axis.cells, out_step *= axis.outputs;
            return packed;
        };
        if (!pools_planes_apart() || !continues(height) || !std::all_of(outer.rbegin(), outer.rend(), continues))
            return 0;
        for (const Axis& axis : outer) count *= axis.cells;
        return count;
    }

    // visit(planes, result, counted) for each window on the outer axes, in row-major order.
    // A tap that the window lacks is in the list as null.
    void each_plane(const std::function<void(const Rows&, char*, i64)>& visit) const {
        std::vector<Rows> levels(outer.size() + 1);
        levels[0] = {input};
        descend(0, levels, output, 1, visit);
    }

  private:
    template <class Visit>
    void descend(size_t depth, std::vector<Rows>& levels, char* result, i64 counted, Visit& visit) const {
        if (depth == outer.size()) return visit(levels[depth], result, counted);
        const Axis& axis = outer[depth];
        Rows& planes = levels[depth + 1];
        for (i64 i = 0; i < axis.outputs; ++i) {
            const Window window = axis.window(i);
            const i64 taps = axis.most_taps();
            planes.clear();
            for (const char* base : levels[depth])
                for (i64 tap = 0; tap < taps; ++tap) {
                    const bool real = base && tap < window.taps;
                    planes.push_back(real ? base + (window.first + tap * axis.dilation) * axis.step : nullptr);
                }
            descend(depth + 1, levels, result + i * axis.out_step, counted * window.counted, visit);
        }
    }
};

template <class A> struct Lines {
    A* data;
    i64 pitch;

    const A* line(i64 index) const { return data + index * pitch; }
};

// Scratch memory that starts on a cache line, with room for vectors that run past its end.
template <class T> class Scratch {
  public:
    T* reserve(i64 count) {
        const size_t needed = count + 4 * kLine / sizeof(T);
        if (memory_.size() < needed) memory_.resize(needed);
        return memory_.data() + (-reinterpret_cast<uintptr_t>(memory_.data()) % kLine) / sizeof(T);
    }

  private:
    static constexpr size_t kLine = 64;
    std::vector<T> memory_;
};
