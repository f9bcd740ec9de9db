// The vertical step: many rows of the input become one line of accumulators.
#pragma once

#include "grid.hpp"

// How cells are read: as they are, as keys, with the missing ones left out, or as 1 for each that is present.
enum class Reading { plain, keys, masked, presence };

// to = seed (if any) combined with each row. `to` may be `seed`.
template <class A>
using Combine = void (*)(A* to, const A* seed, const char* const* rows, i64 count, i64 n, const Cells<A>& cells);

// More streams than this defeat the prefetcher.
constexpr i64 kRowsPerPass = 8;

template <class Op, class T, class A, Reading reading>
void combine(A* to, const A* seed, const char* const* rows, i64 count, i64 n, const Cells<A>& shared) {
    const Cells<A> cells = shared;
    const auto read = [&](auto width, const char* row, i64 i) INLINE {
        auto x = load_as<A, width>(reinterpret_cast<const T*>(row) + i);
        if constexpr (reading != Reading::plain && std::is_same_v<Op, Max>) x = cells.flipped(x);
        if constexpr (reading == Reading::plain || reading == Reading::keys) return x;
        const auto kept = reading == Reading::masked ? x : splat<width>(A(1));
        return cells.missing(x) ? splat<width>(Op::template identity<A>()) : kept;
    };
    const auto pass = [&](auto taken, auto seeded) INLINE {
        const char* local[kRowsPerPass] = {};  // Stores through `to` cannot alias these.
        for (i64 r = 0; r < taken; ++r) local[r] = rows[r];
        fill_by_vectors<kLanes<A>>(to, n, [&](auto width, i64 i) INLINE {
            auto result = read(width, local[0], i);
            for (i64 r = 1; r < taken; ++r) result = Op::apply(result, read(width, local[r], i));
            return seeded ? Op::apply(result, load<width>(seed + i)) : result;
        });
    };
    if (count == 0) std::fill_n(to, n, Op::template identity<A>());
    if constexpr (reading == Reading::plain || reading == Reading::keys) {
        if (count == 1 && seed) return pass(Constant<1>{}, std::true_type{});
        if (count == 2 && !seed) return pass(Constant<2>{}, std::false_type{});
        if (count == 3 && !seed) return pass(Constant<3>{}, std::false_type{});
    }
    for (; count > 0; count -= kRowsPerPass, rows += kRowsPerPass, seed = to)
        pass(std::min(count, kRowsPerPass), seed != nullptr);
}

// Folds the rows of one window after another, down a plane.
template <class Op, class A> class RowFolder {
  public:
    RowFolder(const Axis& height, Combine<A> read, const Cells<A>& cells)
        : height_(height), read_(read), cells_(cells),
          queued_(height.dilation == 1 && height.outputs > 2 && height.most_taps() > 4 * height.stride + 3) {}

    // How many lines of scratch it needs.
    i64 depth() const { return queued_ ? height_.most_taps() + 1 : 0; }

    // Begin a plane, of which n values are read at `offset` bytes into each row.
    void begin(const Rows& planes, i64 offset, i64 n) {
        planes_ = &planes, offset_ = offset, n_ = n;
        middle_ = end_ = 0;
        rows_.resize(planes.size() * height_.most_taps());
        pitch_ = (n + kLanes<A> - 1) / kLanes<A> * kLanes<A>;
        if (queued_) lines_ = scratch_.reserve(depth() * pitch_);
    }

    INLINE void fold(A* to, const Window& window) {
        if (queued_ && window.taps && !planes_->empty()) fold_queued(to, window.first, window.first + window.taps);
        else read_rows(to, nullptr, window.first, window.taps);
    }

  private:
    INLINE void read_rows(A* to, const A* seed, i64 first, i64 taps) {
        const char** row = rows_.data();
        const i64 step = height_.dilation * height_.step, start = offset_ + first * height_.step;
        for (const char* plane : *planes_)
            for (i64 tap = 0; tap < taps; ++tap) *row++ = plane + start + tap * step;
        read_(to, seed, rows_.data(), row - rows_.data(), n_, cells_);
    }

    // Tall windows that overlap (van Herk; Gil and Werman). Each is a stored suffix of the rows before
    // `middle_` plus the running prefix of those after it: three passes, whatever the height.
    // Nothing is ever subtracted, so float sums do not drift and an infinity spoils only its own windows.
    void fold_queued(A* to, i64 first, i64 end) {
        A* const prefix = lines_;
        const auto suffix = [&](i64 row) { return lines_ + (middle_ - row) * pitch_; };
        if (first >= middle_) {
            middle_ = end_ = end;
            for (i64 row = end - 1; row >= first; --row)
                read_rows(suffix(row), row + 1 < end ? suffix(row + 1) : nullptr, row, 1);
        } else if (end > end_) {
            read_rows(prefix, end_ > middle_ ? prefix : nullptr, end_, end - end_);
            end_ = end;
        }
        const char* halves[] = {reinterpret_cast<char*>(suffix(first)), reinterpret_cast<char*>(prefix)};
        combine<Op, A, A, Reading::plain>(to, nullptr, halves, end_ > middle_ ? 2 : 1, n_, cells_);
    }

    const Axis height_;
    const Combine<A> read_;
    const Cells<A> cells_;
    const bool queued_;
    const Rows* planes_ = nullptr;
    Rows rows_;
    Scratch<A> scratch_;
    A* lines_ = nullptr;
    i64 offset_ = 0, n_ = 0, pitch_ = 0, middle_ = 0, end_ = 0;
};
