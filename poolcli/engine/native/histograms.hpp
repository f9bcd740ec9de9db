// Medians, percentiles and modes of large sliding windows of 8- or 16-bit keys, from histograms that follow the window.
#pragma once

#include "median.hpp"

// Which cells of a window are wanted, and where they go.
template <class K> struct Picks {
    Cells<K> cells;
    Midpoint<K> midpoint;
    Share share;
    uintptr_t to_highs;  // In bytes, from a result to that of the higher cell. If it is 0, their midpoint is written.
    bool is_mode;

    // key_of(rank) gives the key of that rank among `count` cells.
    template <class KeyOf> INLINE void write(K* to, int32_t count, KeyOf key_of) {
        if (count != known_count) {
            const i64 place = (count - 1) * share.numerator;
            known_count = count, low_rank = place / share.denominator, is_between = place % share.denominator;
        }
        const K low = key_of(low_rank), high = is_between ? key_of(low_rank + 1) : low;
        *to = to_highs ? cells.flipped(low) : midpoint(low, high);
        if (to_highs) *second(to) = cells.flipped(high);
    }

    INLINE K* second(K* to) const { return reinterpret_cast<K*>(reinterpret_cast<uintptr_t>(to) + to_highs); }

    int32_t known_count = 0, low_rank = 0;
    bool is_between = false;
};

// For bytes, in a time that does not depend on the window (Perreault and Hebert). Each column has a histogram that
// moves down with the row, and the window's is the sum of its columns'. The upper four bits pick one of 16 fine
// histograms, which is brought up to date only when the wanted cell lies in it. All hold running totals.
class ByteRanks {
  public:
    static bool suits(const Grid& grid, const Cells<uint8_t>& cells) {
        return !cells.has_nodata && grid.pools_planes_apart() && !grid.height.bins && grid.height.dilation == 1 &&
               grid.height.most_taps() * grid.width.most_taps() <= INT16_MAX;
    }

    static void run(const Grid& grid, const Picks<uint8_t>& picks) {
        const i64 strip = std::max<i64>(kStrip, 2 * grid.width.most_taps());
        for (i64 first = 0; first < grid.width.outputs; first += strip) {
            const Grid part = grid.part(0, grid.height.outputs, first, std::min(first + strip, grid.width.outputs));
            ByteRanks ranks(part, picks.cells);
            part.each_plane([&](const Rows& planes, char* result, i64) {
                for (i64 c = 0; c < grid.channels; ++c) ranks.plane(planes[0] + c, result + c, picks);
            });
        }
    }

  private:
    static constexpr i64 kStrip = 512;  // Columns whose histograms stay in the second cache.
    using Totals = Vector<int16_t, 16>;

    ByteRanks(const Grid& grid, const Cells<uint8_t>& cells)
        : width_(grid.width), height_(grid.height), channels_(grid.channels), cells_(cells),
          left_(width_.window(0).first),
          columns_(std::min(width_.start(width_.outputs - 1) + width_.kernel, width_.cells) - left_), coarse_(columns_),
          fine_(16 * columns_) {
        for (int16_t bin = 0; bin < 16; ++bin) from_bin_[bin] = -(lane_numbers<int16_t, 16>() >= bin);
    }

    template <int16_t Sign> INLINE void count_row(const char* row) {
        const i64 columns = columns_, channels = channels_;
        Totals *const coarse = coarse_.data(), *const fine = fine_.data();
        const uint8_t flip = cells_.flip;
        for (i64 x = 0; x < columns; ++x) {
            const uint8_t key = row[(left_ + x) * channels] ^ flip;
            coarse[x] += Sign * from_bin_[key >> 4];
            fine[(key >> 4) * columns + x] += Sign * from_bin_[key & 15];
        }
    }

    // The bin that holds the cell of this rank.
    INLINE static int bin_of(Totals totals, int16_t rank) {
#ifdef __AVX2__
        return __builtin_ctz(_mm256_movemask_epi8(__m256i(totals > rank))) / 2;
#else
        return 16 + across<Sum>(totals > rank);
#endif
    }

    // The sum of some columns' histograms, which can only move to the right.
    struct Span {
        Totals totals;
        i64 first, end;

        INLINE void move(const Totals* columns, i64 new_first, i64 new_end) {
            Totals sum = totals;
            if (2 * new_first >= first + end) sum = Totals{}, first = end = new_first;
            for (i64 x = first; x < new_first; ++x) sum -= columns[x];
            for (i64 x = end; x < new_end; ++x) sum += columns[x];
            totals = sum, first = new_first, end = new_end;
        }
    };

    void plane(const char* input, char* result, Picks<uint8_t> picks) {
        std::fill(coarse_.begin(), coarse_.end(), Totals{});
        std::fill(fine_.begin(), fine_.end(), Totals{});
        i64 top = height_.window(0).first, bottom = top;
        for (i64 y = 0; y < height_.outputs; ++y, result += height_.out_step) {
            const Window down = height_.window(y);
            for (; bottom < down.first + down.taps; ++bottom) count_row<1>(input + bottom * height_.step);
            for (; top < down.first; ++top) count_row<-1>(input + top * height_.step);
            const Totals *const coarse_columns = coarse_.data(), *const fine_columns = fine_.data();
            const i64 start = width_.start(0) - left_, kernel = width_.kernel, columns = columns_, channels = channels_;
            Span coarse{}, fine[16]{};
            for (i64 x = 0, outputs = width_.outputs; x < outputs; ++x) {
                const i64 first = std::max<i64>(start + x, 0), end = std::min(start + x + kernel, columns);
                coarse.move(coarse_columns, first, end);
                int16_t below[17] = {};
                store(below + 1, coarse.totals);
                const auto key_of = [&](int16_t rank) INLINE {
                    const int upper = bin_of(coarse.totals, rank);
                    fine[upper].move(fine_columns + upper * columns, first, end);
                    return uint8_t(16 * upper + bin_of(fine[upper].totals, rank - below[upper]));
                };
                picks.write(reinterpret_cast<uint8_t*>(result) + x * channels, down.taps * (end - first), key_of);
            }
        }
    }

    const Axis width_, height_;
    const i64 channels_;
    const Cells<uint8_t> cells_;
    const i64 left_, columns_;
    std::vector<Totals> coarse_, fine_;
    Totals from_bin_[16];  // What one cell in each bin adds to running totals.
};

// For any other window and for 16 bits, in a time that grows with the window's side and not with its area (Huang).
// One histogram takes in a column and lets go of another, and the search moves on from where it was.
template <class K> class SlidingRanks {
  public:
    static void run(const Grid& grid, const Picks<K>& picks) {
        const Axis &width = grid.width, &height = grid.height;
        SlidingRanks ranks(picks.cells);
        grid.each_plane([&](const Rows& planes, char* result, i64) {
            for (i64 y = 0; y < height.outputs; ++y) {
                const Window down = height.window(y);
                ranks.rows_.clear();
                for (const char* plane : planes)
                    for (i64 i = 0; plane && i < down.taps; ++i)
                        ranks.rows_.push_back(plane + (down.first + i * height.dilation) * height.step);
                K* const to = reinterpret_cast<K*>(result + y * height.out_step);
                for (i64 c = 0; c < grid.channels; ++c) ranks.row(width, grid.channels, c, to, picks);
            }
        });
    }

  private:
    static constexpr int kBins = 1 << 8 * sizeof(K), kBlock = 16, kRange = 256;

    explicit SlidingRanks(const Cells<K>& cells)
        : cells_(cells), bins_(kBins), blocks_(kBins / kBlock), ranges_(kBins / kRange) {}

    template <int Sign> INLINE void count_column(i64 offset) {
        const Cells<K> cells = cells_;
        int32_t *const bins = bins_.data(), *const blocks = blocks_.data(), *const ranges = ranges_.data();
        int32_t below = 0, counted = 0;
        const int at = at_;
        for (const char* row : rows_) {
            const K key = cells.flipped(reinterpret_cast<const K*>(row)[offset]);
            if (cells.has_nodata && key == cells.nodata) continue;
            const unsigned bin = key - kLowest<K>;
            bins[bin] += Sign, blocks[bin / kBlock] += Sign;
            if (kBins > kRange) ranges[bin / kRange] += Sign;
            below += int(bin) < at, ++counted;
        }
        below_ += Sign * below, count_ += Sign * counted;
        if (kBins == kRange) ranges[0] = count_;
    }

    INLINE K key_of(int32_t rank) {
        unsigned at = at_;
        int32_t below = below_;
        // Go back to the start of ever larger runs of bins, and then on in the largest steps that stay short of it.
        const auto back = [&](const std::vector<int32_t>& counts, unsigned size, unsigned larger) INLINE {
            while (below > rank && at % larger) at -= size, below -= counts[at / size];
        };
        const auto on = [&](const std::vector<int32_t>& counts, unsigned size, unsigned larger) INLINE {
            while (at % size == 0 && at % larger && below + counts[at / size] <= rank)
                below += counts[at / size], at += size;
        };
        const auto within = [&](const std::vector<int32_t>& counts, unsigned size) INLINE {
            while (at % size == 0 && below + counts[at / size] <= rank) below += counts[at / size], at += size;
        };
        back(bins_, 1, kBlock), back(blocks_, kBlock, kRange), back(ranges_, kRange, kBins);
        on(bins_, 1, kBlock), on(blocks_, kBlock, kRange);
        if (kBins > kRange) within(ranges_, kRange);
        within(blocks_, kBlock), within(bins_, 1);
        at_ = at, below_ = below;
        return K(at + kLowest<K>);
    }

    // The least of the most frequent keys. Runs of bins with fewer cells than the last mode has now are passed over.
    K mode() {
        int32_t most = std::max(bins_[mode_] - 1, 0);
        for (int32_t range = 0, left = count_; left > most; left -= ranges_[range++]) {
            constexpr int kBlocks = kRange / kBlock;
            for (int block = range * kBlocks; ranges_[range] > most && block < (range + 1) * kBlocks; ++block)
                for (int bin = block * kBlock; blocks_[block] > most && bin < (block + 1) * kBlock; ++bin)
                    if (bins_[bin] > most) most = bins_[mode_ = bin];
        }
        return K(mode_ + kLowest<K>);
    }

    void row(const Axis& width, i64 channels, i64 channel, K* to, Picks<K> picks) {
        i64 first = width.window(0).first, end = first;
        for (i64 x = 0; x < width.outputs; ++x) {
            const Window window = width.window(x);
            for (; end < window.first + window.taps; ++end) count_column<1>(end * channels + channel);
            for (; first < window.first; ++first) count_column<-1>(first * channels + channel);
            K* const result = to + x * channels + channel;
            if (!count_) *result = *picks.second(result) = cells_.flipped(cells_.nodata);
            else if (picks.is_mode) *result = cells_.flipped(mode());
            else picks.write(result, count_, [&](int32_t rank) INLINE { return key_of(rank); });
        }
        for (; first < end; ++first) count_column<-1>(first * channels + channel);
    }

    const Cells<K> cells_;
    std::vector<int32_t> bins_, blocks_, ranges_;  // Each counts runs of the one before.
    Rows rows_;
    int32_t count_ = 0, at_ = 0, below_ = 0;  // `below_` cells lie in the bins before `at_`.
    int32_t mode_ = 0;
};

// False, with nothing done, if the windows overlap too little to share their work, or are quicker to sort.
template <class K> bool slide_histograms(const Grid& grid, const Picks<K>& picks) {
    const Axis& width = grid.width;
    if (width.bins || width.dilation > 1 || 4 * width.stride > width.kernel + 1) return false;
    const i64 taps = grid.planes() * grid.height.most_taps() * width.most_taps();
    if constexpr (sizeof(K) == 1) {
        if (width.stride == 1 && taps > 25 && !picks.is_mode && ByteRanks::suits(grid, picks.cells))
            return ByteRanks::run(grid, picks), true;
    }
    if (taps <= 128) return false;  // Sorting is quicker. engine/taps.py has this number too.
    SlidingRanks<K>::run(grid, picks);
    return true;
}
