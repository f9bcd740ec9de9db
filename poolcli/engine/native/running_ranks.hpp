// Medians and percentiles of long windows that run along one axis, at the same cost for any length.
// A piece of a series is sorted once. A window is then a set of places in that order, with a bit for each, and the
// wanted place moves by a bit or two from one window to the next.
#pragma once

#include "histograms.hpp"
#include "series.hpp"

template <class K> class RunningRanks {
  public:
    // False, with nothing done, if the windows are of another kind, or so short that sorting each is quicker.
    static bool run(const Grid& grid, const Picks<K>& picks) {
        const auto series = Series::of(grid);
        if (!series || picks.is_mode || series->along.most_taps() < kShortest || series->along.outputs < kFewest)
            return false;
        const Axis& along = series->along;
        const i64 most = std::max(kLeastPiece, 6 * along.most_taps());
        const i64 pieces = (along.outputs + most - 1) / most;
        RunningRanks ranks(picks);
        series->each([&](const char* cells, char* results) {
            for (i64 i = 0; i < pieces; ++i) {
                const i64 first = along.outputs * i / pieces, end = along.outputs * (i + 1) / pieces;
                ranks.slide(along.part(first, end), cells, results + first * along.out_step);
            }
        });
        return true;
    }

  private:
    static constexpr i64 kShortest = 20, kFewest = 8, kLeastPiece = 1024;
    static constexpr int kDigits = std::min<int>(sizeof(K), 4);  // The bytes of a key that the first sort goes by.
    static constexpr int32_t kMissing = -1, kNan = -2;           // In place of a cell's place.

    struct Entry {
        uint32_t digits;
        int32_t cell;
    };

    explicit RunningRanks(const Picks<K>& picks) : picks_(picks) {}

    // They rise with the key.
    INLINE static uint32_t digits_of(K key) {
        using Unsigned = std::make_unsigned_t<Bits<K>>;
        constexpr Unsigned kSign = Unsigned(1) << (8 * sizeof(K) - 1);
        Unsigned bits;
        std::memcpy(&bits, &key, sizeof bits);
        if (kIsFloat<K>) bits ^= Unsigned(Bits<K>(bits) >> (8 * sizeof(K) - 1)) | kSign;
        else if (std::is_signed_v<K>) bits ^= kSign;
        return bits >> 8 * (sizeof(K) - kDigits);
    }

    // Fills `sorted_` and `places_`, from so many cells.
    void sort(const char* cells, i64 step, int32_t length) {
        const Cells<K> rule = picks_.cells;
        K* const keys = key_memory_.reserve(2 * length);
        Entry *entries = entry_memory_.reserve(2 * length), *spare = entries + length;
        int32_t* const places = places_ = place_memory_.reserve(length);
        int32_t count = 0, starts[kDigits][256] = {};
        for (int32_t cell = 0; cell < length; ++cell) {
            const K key = keys[cell] = rule.flipped(*reinterpret_cast<const K*>(cells + cell * step));
            if (key != key || (rule.has_nodata && key == rule.nodata)) {
                places[cell] = key != key && !rule.skip_nan ? kNan : kMissing;
                continue;
            }
            const uint32_t digits = digits_of(key);
            entries[count++] = {digits, cell};
            repeat(0, Constant<kDigits>{}, [&](i64 digit) INLINE { ++starts[digit][digits >> 8 * digit & 255]; });
        }
        for (int digit = 0; digit < kDigits; ++digit, std::swap(entries, spare)) {
            int32_t* const start = starts[digit];
            for (int32_t value = 0, before = 0; value < 256; ++value) before += std::exchange(start[value], before);
            for (int32_t i = 0; i < count; ++i) spare[start[entries[i].digits >> 8 * digit & 255]++] = entries[i];
        }
        for (int32_t first = 0, end; sizeof(K) > kDigits && first < count; first = end) {
            for (end = first + 1; end < count && entries[end].digits == entries[first].digits;) ++end;
            if (end - first > 1)
                std::sort(entries + first, entries + end,
                          [&](Entry a, Entry b) { return keys[a.cell] < keys[b.cell]; });
        }
        K* const sorted = sorted_ = keys + length;
        for (int32_t place = 0; place < count; ++place) {
            places[entries[place].cell] = place;
            sorted[place] = keys[entries[place].cell];
        }
    }

    // The first place from this one on that the window has. There must be one.
    INLINE static int32_t next(const uint64_t* bits, int32_t place) {
        uint64_t word = bits[place >> 6] >> (place & 63);
        for (; !word; word = bits[place >> 6]) place = (place | 63) + 1;
        return place + __builtin_ctzll(word);
    }

    // The last from this one back.
    INLINE static int32_t previous(const uint64_t* bits, int32_t place) {
        uint64_t word = bits[place >> 6] << (63 - (place & 63));
        for (; !word; word = bits[place >> 6]) place = (place & ~63) - 1;
        return place - __builtin_clzll(word);
    }

    void slide(const Axis along, const char* cells, char* results) {
        const i64 low = along.window(0).first;
        const i64 length = std::min(along.start(along.outputs - 1) + along.kernel, along.cells) - low;
        sort(cells + low * along.step, along.step, length);
        bits_.assign(length / 64 + 1, 0);
        uint64_t* const bits = bits_.data();
        const int32_t* const places = places_;
        const K* const sorted = sorted_;
        Picks<K> picks = picks_;
        int32_t count = 0, nans = 0, at = 0, below = 0;  // `below` of the window's cells lie before the place `at`.
        const auto change = [&](i64 cell, int32_t sign) INLINE {
            const int32_t place = places[cell];
            if (place < 0) return void(nans += sign * (place == kNan));
            bits[place >> 6] ^= uint64_t(1) << (place & 63);
            count += sign, below += sign * (place < at);
        };
        const auto key_of = [&](int32_t rank) INLINE {
            for (; below > rank; --below) at = previous(bits, at - 1);
            for (at = next(bits, at); below < rank; ++below) at = next(bits, at + 1);
            return sorted[at];
        };
        const i64 start = along.start(0) - low;
        for (i64 cell = 0; cell < std::min(start + along.kernel - 1, length); ++cell) change(cell, 1);
        for (i64 i = 0; i < along.outputs; ++i) {
            if (const i64 last = start + i + along.kernel - 1; last < length) change(last, 1);
            K* const to = reinterpret_cast<K*>(results + i * along.out_step);
            if (count && !nans) picks.write(to, count, key_of);
            else
                *to = *picks.second(to) =
                    nans ? std::numeric_limits<K>::quiet_NaN() : picks.cells.flipped(picks.cells.absent());
            if (start + i >= 0) change(start + i, -1);
        }
    }

    const Picks<K> picks_;
    Scratch<K> key_memory_;
    Scratch<Entry> entry_memory_;
    Scratch<int32_t> place_memory_;
    std::vector<uint64_t> bits_;
    K* sorted_ = nullptr;
    int32_t* places_ = nullptr;  // Of each cell in `sorted_`.
};
