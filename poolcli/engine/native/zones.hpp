// The count, sum, extremes and spread of the cells of each label.
#pragma once

#include <vector>

#include "simd.hpp"

// Gives each label a row, in the order in which they are met.
class LabelRows {
  public:
    i64 count() const { return count_; }

    i64 of(uint64_t label) {
        if (2 * count_ >= i64(slots_.size())) grow();
        Slot& slot = find(label);
        if (slot.row < 0) slot = {label, count_++};
        return slot.row;
    }

  private:
    struct Slot {
        uint64_t label = 0;
        i64 row = -1;
    };

    Slot& find(uint64_t label) {
        size_t at = (label * 0x9E3779B97F4A7C15ull) >> (64 - bits_);
        while (slots_[at].row >= 0 && slots_[at].label != label) at = (at + 1) & (slots_.size() - 1);
        return slots_[at];
    }

    void grow() {
        const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(size_t(1) << (bits_ += 2)));
        for (const Slot& slot : old)
            if (slot.row >= 0) find(slot.label) = slot;
    }

    std::vector<Slot> slots_;
    int bits_ = 8;
    i64 count_ = 0;
};

// Labels come in runs, so a row is looked up only once for each. The columns have room for a row for each cell.
template <class L, class T> struct Zones {
    using Total = std::conditional_t<kIsFloat<T>, double, i64>;

    const L* labels;
    const T* values;
    const uint8_t* missing;  // It may be null.
    i64 cells;
    L* names;
    i64* counts;
    Total* sums;
    T *lows, *highs;
    double *above, *squares;  // The mean's distance from the least, and the squared distances from the mean. Or null.

    template <class Body> INLINE void each_run(Body body) const {
        for (i64 start = 0, end; start < cells; start = end) {
            const L label = labels[start];
            for (end = start + 1; end < cells && labels[end] == label;) ++end;
            body(label, start, end);
        }
    }

    // Gives the number of rows.
    i64 run() const {
        LabelRows rows;
        each_run([&](L label, i64 start, i64 end) {
            const i64 known = rows.count(), row = rows.of(label);
            if (row == known)
                names[row] = label, counts[row] = 0, sums[row] = 0, lows[row] = kHighest<T>, highs[row] = kLowest<T>;
            i64 count = 0;
            Total sum = 0;
            T low = lows[row], high = highs[row];
            for (i64 i = start; i < end; ++i) {
                if (missing && missing[i]) continue;
                const T value = values[i];
                ++count, sum += value, low = std::min(low, value), high = std::max(high, value);
                if (value != value) low = high = value;
            }
            counts[row] += count, sums[row] += sum, lows[row] = low, highs[row] = high;
        });
        if (squares) spread(rows);
        return rows.count();
    }

    // Distances from a rough mean stay accurate far from zero, and their own sum corrects that mean.
    void spread(LabelRows& rows) const {
        std::fill_n(above, rows.count(), 0), std::fill_n(squares, rows.count(), 0);
        const auto rough_mean = [&](i64 row) { return double(sums[row]) / std::max<i64>(counts[row], 1); };
        each_run([&](L label, i64 start, i64 end) {
            const i64 row = rows.of(label);
            const double mean = rough_mean(row);
            double total = 0, squared = 0;
            for (i64 i = start; i < end; ++i) {
                const double distance = missing && missing[i] ? 0 : values[i] - mean;
                total += distance, squared += distance * distance;
            }
            above[row] += total, squares[row] += squared;
        });
        for (i64 row = 0; row < rows.count(); ++row) {
            const double correction = above[row] / std::max<i64>(counts[row], 1);
            squares[row] -= correction * above[row];
            above[row] = counts[row] ? rough_mean(row) - lows[row] + correction : 0;
        }
    }
};
