// Max, min, sum and average: fold each window's rows into a line, slide along it, and write the result.
#pragma once

#include "finish.hpp"
#include "slide.hpp"

constexpr i64 kLineBytes = 16 << 10;    // A line, and what is made of it, should stay in the first cache.
constexpr i64 kBandBytes = 4 << 10;     // Short lines are slid together, as one long one.
constexpr i64 kQueueBytes = 512 << 10;  // The lines of a tall window should stay in the second cache.

// How many outputs of a row are made at a time.
inline i64 outputs_per_line(const Axis& width, i64 pixel_bytes, i64 queued_lines) {
    const i64 bytes = std::min(kLineBytes, kQueueBytes / std::max<i64>(queued_lines, 1));
    const i64 halo = std::min(width.span(), 4 * width.cells) - width.stride;
    const i64 most = std::max<i64>(std::max(bytes / pixel_bytes, 8 * halo) / width.stride, 1);
    const i64 pieces = (width.outputs + most - 1) / most;
    return (width.outputs + pieces - 1) / pieces;
}

template <class Op, class A>
void fold(const Grid& grid, i64 item, i64 out_item, Combine<A> read, const Cells<A>& cells, Finisher<A>&& finisher) {
    const Axis width = grid.width, height = grid.height;
    const i64 channels = grid.channels;
    RowFolder<Op, A> folder(height, read, cells);
    Slider<Op, A> slider(width, channels);
    Scratch<A> scratch;
    std::vector<std::pair<char*, i64>> pending;  // For each line of the band, its result and divisor.

    const i64 piece = outputs_per_line(width, channels * sizeof(A), folder.depth());
    for (i64 first = 0; first < width.outputs; first += piece) {
        const i64 count = std::min(piece, width.outputs - first);
        slider.aim(first, count);
        finisher.aim(width, channels, first, count);
        const i64 pitch = slider.pitch();
        const i64 band = std::max<i64>(kBandBytes / sizeof(A) / std::max<i64>(pitch, 1), 1);
        const i64 low = std::clamp<i64>(slider.low, 0, width.cells), high = std::clamp(slider.high, low, width.cells);
        const i64 margin = high > low ? (low - slider.low) * channels : 0;

        // Rows are only ever written between the margins, which so keep this padding.
        A* const lines = scratch.reserve(band * pitch);
        if ((high - low) * channels < pitch) std::fill_n(lines, band * pitch, Op::template identity<A>());
        pending.resize(band);
        i64 rows = 0;
        const auto flush = [&] {
            const Lines<A> slid = slider.slide(lines, rows);
            for (i64 row = 0; row < rows; ++row)
                finisher.write(pending[row].first, slid.data + row * slid.pitch, count * channels, pending[row].second);
            rows = 0;
        };
        grid.each_plane(false, [&](const Rows& planes, char* result, i64 counted) {
            folder.begin(planes, low * channels * item, (high - low) * channels);
            result += first * channels * out_item;
            for (i64 y = 0; y < height.outputs; ++y) {
                const Window window = height.window(y);
                folder.fold(lines + rows * pitch + margin, window);
                pending[rows++] = {result + y * height.out_step, counted * window.counted};
                if (rows == band) flush();
            }
        });
        if (rows) flush();
    }
}
