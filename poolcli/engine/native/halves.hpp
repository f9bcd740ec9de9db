// float16. A block of cells at a time is widened in the cache, pooled by any kernel for float32, and narrowed again.
#pragma once

#include <cfenv>

#include "crew.hpp"

using Half = int16_t;  // Its bits.

// float32 has 13 more bits of fraction, and the bias of its exponent is larger by 112.
constexpr int32_t kMoreBits = 13, kMoreBias = 112 << 23, kInfiniteHalf = 0x7c00, kInfiniteFloat = 0x7f800000;

template <int N> INLINE inline Vector<float, N> widened(const Half* from) {
#ifdef __F16C__
    if constexpr (N == 8) return _mm256_cvtph_ps(__m128i(load<N>(from)));
#endif
    const auto bits = load_as<int32_t, N>(from), size = bits & 0x7fff;
    const auto tiny = decltype(size)(convert<float>(size) * 0x1p-24f);
    const auto usual = (size << kMoreBits) + kMoreBias;
    const auto wide = size < 0x400 ? tiny : size < kInfiniteHalf ? usual : usual | kInfiniteFloat;
    return Vector<float, N>(wide | (bits & INT32_MIN));
}

// Ties go to the even side. A number that becomes infinite raises the flag for an overflow.
template <int N> INLINE inline Vector<Half, N> narrowed(const float* from) {
#ifdef __F16C__
    if constexpr (N == 8) return Vector<Half, N>(_mm256_cvtps_ph(load<N>(from), 0));
#endif
    using Integers = Vector<int32_t, N>;
    const Integers bits = Integers(load<N>(from)), size = bits & INT32_MAX;
    // Beside 0.5, the last bit of a float32 is worth that of the smallest float16.
    const Integers tiny = Integers(Vector<float, N>(size) + 0.5f) - Integers(splat<N>(0.5f));
    const Integers usual = (size - kMoreBias + 0xfff + (size >> kMoreBits & 1)) >> kMoreBits;
    if (any_lane((usual >= kInfiniteHalf) & (size < kInfiniteFloat))) std::feraiseexcept(FE_OVERFLOW);
    const Integers number = usual < 0x400 ? tiny : smaller(usual, splat<N>(kInfiniteHalf));
    return convert<Half>((size > kInfiniteFloat ? splat<N>(0x7e00) : number) | (bits >> 16 & ~0x7fff));
}

inline void widen(const Half* from, float* to, i64 n) {
    fill_by_vectors<kLanes<float>>(to, n, [=](auto width, i64 i) INLINE {
        prefetch_beyond(from + i);
        return widened<width>(from + i);
    });
}

inline void narrow(const float* from, Half* to, i64 n) {
    fill_by_vectors<kLanes<float>>(to, n, [=](auto width, i64 i) INLINE { return narrowed<width>(from + i); });
}

// A contiguous grid of float16, cut along one axis into blocks that are contiguous too.
class HalfBlocks {
  public:
    explicit HalfBlocks(const Grid& grid)
        : input_(reinterpret_cast<const Half*>(grid.input)), output_(reinterpret_cast<Half*>(grid.output)),
          wide_(grid) {
        const size_t width = grid.outer.size() + 1;
        cells_ = results_ = grid.channels;
        for (size_t i = 0; i <= width; ++i) {
            Axis& axis = wide_.axis(i);
            axis.step *= 2, axis.out_step *= 2;
            cells_ *= axis.cells, results_ *= axis.outputs;
        }
        for (;; ++cut_) {
            Axis& axis = wide_.axis(cut_);
            cells_ /= axis.cells, results_ /= axis.outputs;
            if (cut_ == width || !axis.is_identity() || (axis.cells > 1 && cells_ <= kCells)) break;
            items_ *= std::exchange(axis, Axis{}).cells;
        }
        const Axis& axis = wide_.axis(cut_);
        const i64 stride = axis.bins ? axis.span() : axis.stride;
        // Neighbouring blocks both widen the cells that their windows share.
        const i64 least = std::max<i64>(kShare * (axis.span() - stride) / stride, 1);
        outputs_ = std::min(std::max(kCells / (cells_ * stride), least), axis.outputs);
        each_item_ = (axis.outputs + outputs_ - 1) / outputs_;
        is_small_ = std::min(outputs_ * stride + axis.span(), axis.cells) * cells_ <= kMostCells;
    }

    i64 count() const { return items_ * each_item_; }
    bool are_small() const { return is_small_; }

    // kernel(grid) for the blocks from `block` up to `end`. Gives the bits that any of them gave.
    int pool(i64 block, i64 end, const Kernel& kernel) const {
        Scratch<float> cells, results;
        Grid part = wide_;
        const Axis axis = part.axis(cut_);
        int bits = 0;
        for (; block < end; ++block) {
            const i64 item = block / each_item_, first = block % each_item_ * outputs_;
            Axis& own = part.axis(cut_) = axis.part(first, std::min(first + outputs_, axis.outputs));
            const i64 skipped = own.keep_only_cells_in_reach();
            const i64 reads = own.cells * cells_, writes = own.outputs * results_;
            float* const input = cells.reserve(reads);
            float* const output = results.reserve(writes);
            part.input = reinterpret_cast<char*>(input), part.output = reinterpret_cast<char*>(output);
            widen(input_ + (item * axis.cells + skipped) * cells_, input, reads);
            bits |= kernel(part);
            narrow(output, output_ + (item * axis.outputs + first) * results_, writes);
        }
        return bits;
    }

  private:
    static constexpr i64 kCells = 16 << 10, kMostCells = 4 << 20, kShare = 8;

    const Half* const input_;
    Half* const output_;
    Grid wide_;                // With the steps of float32, and one cell on each axis before the cut.
    size_t cut_ = 0;           // The axis.
    i64 items_ = 1;            // The cells of the axes before it, which are not pooled.
    i64 cells_, results_;      // The values at each of its positions.
    i64 outputs_, each_item_;  // How long a block is on it, and how many blocks there are along it.
    bool is_small_;
};
