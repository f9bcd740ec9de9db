// Max, min, sum and average: fold each window's rows into a line, slide along it, and write the result.
#pragma once

#include <optional>

#include "finish.hpp"
#include "slide.hpp"

constexpr i64 kLineBytes = 16 << 10;    // A line, and what is made of it, should stay in the first cache.
constexpr i64 kBandBytes = 4 << 10;     // Short lines are slid together, as one long one.
constexpr i64 kQueueBytes = 512 << 10;  // The lines of a tall window should stay in the second cache.
constexpr i64 kBandRows = 8 << 10;      // Bounds the list of a band's rows, however tall its windows are.

// How many outputs of a row are made at a time.
inline i64 outputs_per_line(const Axis& width, i64 pixel_bytes, i64 queued_lines) {
    const i64 bytes = std::min(kLineBytes, kQueueBytes / std::max<i64>(queued_lines, 1));
    const i64 halo = std::min(width.span(), 4 * width.cells) - width.stride;
    const i64 most = std::max<i64>(std::max(bytes / pixel_bytes, 8 * halo) / width.stride, 1);
    const i64 pieces = (width.outputs + most - 1) / most;
    return (width.outputs + pieces - 1) / pieces;
}

// Windows that are far wider than tall are wound around a short line, one at a time. Its length in pixels, or else 0.
inline i64 pixels_per_lap(const Grid& grid, i64 pixel_bytes) {
    const Axis& width = grid.width;
    const bool are_apart = width.bins || width.outputs <= 2 || width.kernel <= 2 * width.stride;
    const bool are_wide = width.most_taps() * pixel_bytes > kLineBytes * grid.planes() * grid.height.most_taps();
    return width.dilation == 1 && are_apart && are_wide ? std::max<i64>(kBandBytes / pixel_bytes, 1) : 0;
}

template <class A> bool has_nan(const A* values, i64 n) {
    constexpr int N = kLanes<A>;
    if (n < 2 * N) return std::any_of(values, values + n, [](A value) { return value != value; });
    const auto is_nan = [=](i64 i) INLINE { return unordered(load<N>(values + i), load<N>(values + i + N)); };
    auto nan = is_nan(n - 2 * N);
    for (i64 i = 0; i < n - 2 * N; i += 2 * N) nan |= is_nan(i);
    return any_lane(nan);
}

// The vertical and the horizontal step for one way of reading the cells.
template <class Op, class A> class Pipeline {
  public:
    RowFolder<Op, A> folder;
    const i64 lap;

    Pipeline(const Grid& grid, const Reader<A>& reader)
        : folder(grid, reader), lap(folder.is_direct() ? pixels_per_lap(grid, grid.channels * sizeof(A)) : 0),
          grid_(grid), item_(reader.item), slider_(lap ? Axis::plain(1, lap) : grid.width, grid.channels),
          quick_(lap ? Axis::plain(1, lap) : grid.width, grid.channels) {}

    // Prepare for a run of outputs along the width. Gives how many rows make a band.
    i64 aim(i64 first, i64 count) {
        slider_.aim(lap ? 0 : first, count);
        if (kMindsNan) quick_.aim(lap ? 0 : first, count);
        const i64 channels = grid_.channels, cells = grid_.width.cells, pitch = slider_.pitch();
        const i64 fitting = kBandBytes / sizeof(A) / std::max<i64>(pitch, 1);
        const i64 band = std::max<i64>(std::min(fitting, kBandRows / (grid_.planes() * grid_.height.most_taps())), 1);
        i64 low = std::clamp<i64>(slider_.low, 0, cells), pixels = std::clamp(slider_.high, low, cells) - low;
        const i64 margin = pixels ? (low - slider_.low) * channels : 0;
        if (lap) low = grid_.width.window(first).first, pixels = grid_.width.window(first).taps;
        const i64 n = (lap ? std::min(pixels, lap) : pixels) * channels;
        // Rows are only ever written between the margins, which so keep this padding.
        lines_ = scratch_.reserve(band * pitch);
        if (n < pitch) std::fill_n(lines_, band * pitch, Op::template identity<A>());
        folder.aim(low * channels * item_, pixels * channels, n, lines_ + margin, pitch, band);
        return band;
    }

    // The windows of the rows that were added to the folder.
    Lines<A> flush(i64 rows) {
        folder.flush();
        if (kMindsNan && !has_nan(lines_, rows * slider_.pitch())) return quick_.slide(lines_, rows);
        return slider_.slide(lines_, rows);
    }

  private:
    static constexpr bool kMindsNan = std::is_same_v<Op, Max> && std::is_same_v<A, float>;

    const Grid& grid_;
    const i64 item_;
    Slider<Op, A> slider_;
    Slider<std::conditional_t<kMindsNan, MaxOfNumbers, Op>, A> quick_;
    Scratch<A> scratch_;
    A* lines_ = nullptr;
};

// With a `counter`, the finisher also gets the number of cells in each sum. Where the reader cannot count as it goes,
// the counter reads the same rows again.
template <class Op, class A>
void fold(const Grid& grid, const Reader<A>& reader, i64 out_item, Finisher<A>& finisher,
          const Reader<A>* counter = nullptr) {
    const Axis width = grid.width, height = grid.height;
    const i64 channels = grid.channels;
    Pipeline<Op, A> values(grid, reader);
    std::optional<Pipeline<Op, A>> counts;
    if (counter) counts.emplace(grid, *counter);
    const bool counts_at_once = counter && values.folder.is_direct() && !values.lap;
    std::vector<Destination> pending;
    std::vector<Window> bins;  // Finding one takes two divisions.
    for (i64 y = 0; height.bins && y < height.outputs; ++y) bins.push_back(height.window(y));

    const i64 piece = values.lap ? 1 : outputs_per_line(width, channels * sizeof(A), values.folder.depth());
    for (i64 first = 0; first < width.outputs; first += piece) {
        const i64 count = std::min(piece, width.outputs - first), band = values.aim(first, count);
        if (counts) counts->aim(first, count);
        if (counts_at_once) values.folder.count_into(counts->folder.lines());
        finisher.aim(width, channels, first, count);
        pending.resize(band);

        i64 rows = 0;
        const auto flush = [&] {
            finisher.write({pending.data(), values.flush(rows), counts ? counts->flush(rows) : Lines<A>{}, rows,
                            count * channels});
            rows = 0;
        };
        grid.each_plane([&](const Rows& planes, char* result, i64 counted) {
            result += first * channels * out_item;
            const i64 real_planes = planes.size() - std::count(planes.begin(), planes.end(), nullptr);
            for (i64 y = 0; y < height.outputs; ++y) {
                const Window window = height.bins ? bins[y] : height.window(y);
                values.folder.add(planes, y, window);
                if (counts && !counts_at_once) counts->folder.add(planes, y, window);
                pending[rows++] = {result + y * height.out_step, counted * window.counted, real_planes * window.taps};
                if (rows == band) flush();
            }
        });
        if (rows) flush();
    }
}
