// Global max and mean of float32, where each window is one run of memory.
// Blocks of a run are combined apart, which is quicker and rounds less.
#pragma once

#include <optional>

#include "crew.hpp"

struct Runs {
    i64 count, length, channels;
};

// Nothing, unless the windows are runs of whole pixels that lie back to back, as do their results.
inline std::optional<Runs> runs_of(const Grid& grid) {
    Runs runs{1, 1, grid.channels};
    const auto take = [&](const Axis& axis) {
        const i64 out_step = runs.count * runs.channels * sizeof(float);
        if (axis.cells > 1 && axis.step != out_step * runs.length) return false;
        if (axis.outputs > 1 && axis.out_step != out_step) return false;
        if (axis.is_identity()) (runs.length == 1 ? runs.channels : runs.count) *= axis.cells;
        else if (axis.is_one_window() && runs.count == 1) runs.length *= axis.cells;
        else return false;
        return true;
    };
    if (take(grid.width) && take(grid.height) && std::all_of(grid.outer.rbegin(), grid.outer.rend(), take)) return runs;
    return {};
}

// Runs of one channel. Their blocks are added up as A.
template <class Op, class A> void pool_runs(const float* from, float* to, i64 runs, i64 length) {
    constexpr int N = kLanes<float>, kBlock = 8;
    const auto is_new = lane_numbers<int32_t, N>() >= int32_t(-length & (N - 1));
    const auto widened = [](Vector<float, N> block) INLINE {
        float lanes[N];
        store(lanes, block);
        if constexpr (std::is_same_v<A, float>) return block;
        else return load_as<A, N / 2>(lanes) + load_as<A, N / 2>(lanes + N / 2);
    };
    const auto finish = [=](A total) INLINE { return std::is_same_v<Op, Max> ? total : total / A(length); };
    if (length < N) {
        for (i64 run = 0; run < runs; ++run, from += length) {
            auto total = load<1>(from);
            for (i64 i = 1; i < length; ++i) total = Op::apply(total, load<1>(from + i));
            to[run] = finish(total[0]);
        }
        return;
    }
    for (i64 run = 0; run < runs; ++run, from += length) {
        const i64 rest = (length - 1) / (kBlock * N) * (kBlock * N);
        auto end = is_new ? load<N>(from + length - N) : splat<N>(Op::template identity<float>());
        for (i64 i = rest; i < length - N; i += N) end = Op::apply(end, load<N>(from + i));
        auto total = widened(end);
        for (i64 i = 0; i < rest; i += kBlock * N) {
            auto block = load<N>(from + i);
            repeat(1, Constant<kBlock>{}, [&](i64 j) INLINE {
                if (j % 2) prefetch_beyond(from + i + j * N);
                block = Op::apply(block, load<N>(from + i + j * N));
            });
            total = Op::apply(total, widened(block));
        }
        to[run] = finish(across<Op>(total));
    }
}

// Runs of pixels, with vectors across their channels. The last vector overlaps the one before it.
template <class Op> class PixelRunPooler {
  public:
    // False if the windows are of another kind, or if a result is not finite, which the general method then settles.
    // `kept` may have a byte for each pixel, which is 0 for those to leave out.
    static bool run(const Grid& grid, int threads, const uint8_t* kept = nullptr) {
        const auto runs = runs_of(grid);
        if (!runs || runs->channels < N || runs->channels > kMostChannels) return false;
        if (!kept && runs->length <= kBlock + 1) return false;
        const i64 count = runs->count, length = runs->length, channels = runs->channels;
        const float* const input = reinterpret_cast<const float*>(grid.input);
        float* const output = reinterpret_cast<float*>(grid.output);
        threads = std::clamp<i64>(count * length * channels / kLeastShare, 1, threads);
        const int parts = count < 2 * threads ? threads : std::min<i64>(count, 4 * threads);
        std::vector<PixelRunPooler> poolers;
        for (int i = 0; i < parts; ++i) poolers.push_back({input, channels, kept});
        if (count < 2 * threads) {  // Each thread takes some blocks of each run.
            const i64 share = ((length - 1) / (kBlock * parts) + 1) * kBlock;
            for (i64 run = 0; run < count; ++run) {
                Crew::run(threads, parts, [&](int i) {
                    const i64 first = std::min(i * share, length);
                    poolers[i].fold(run * length + first, std::min(share, length - first));
                });
                for (int i = 1; i < parts; ++i) poolers[0].merge(poolers[i]);
                poolers[0].finish(output + run * channels);
            }
        } else {
            Crew::run(threads, parts, [&](int i) {
                for (i64 run = count * i / parts; run < count * (i + 1) / parts; ++run) {
                    poolers[i].fold(run * length, length);
                    poolers[i].finish(output + run * channels);
                }
            });
        }
        return std::all_of(poolers.begin(), poolers.end(), [](const auto& pooler) { return pooler.are_finite_; });
    }

  private:
    static constexpr bool kIsMax = std::is_same_v<Op, Max>;
    using A = std::conditional_t<kIsMax, float, double>;
    static constexpr int N = kLanes<float>, M = kLanes<A>, kBlock = 8, kMostChannels = 4096, kLeastShare = 48 << 10;
    static constexpr int kLongPixel = 512;  // From this many channels on, the hardware's prefetcher follows each pixel.

    PixelRunPooler(const float* input, i64 channels, const uint8_t* kept)
        : input_(input), kept_(kept), channels_(channels), totals_((channels + N - 1) / N * N / M) {}

    // Begin anew, with so many pixels from this one on.
    void fold(i64 first, i64 length) {
        std::fill(totals_.begin(), totals_.end(), splat<M>(Op::template identity<A>()));
        pixels_ = 0;
        if (!kept_) return take(first, length);
        for (const uint8_t *at = kept_ + first, *const end = at + length, *gap; at < end; at = gap) {
            at = std::find_if(at, end, [](uint8_t is_kept) { return is_kept; });
            gap = std::find(at, end, 0);
            take(at - kept_, gap - at);
        }
    }

    void take(i64 first, i64 length) {
        const i64 channels = channels_, ahead = std::max<i64>(kBlock * channels * sizeof(float), kPrefetchBytes);
        const float* from = input_ + first * channels;
        pixels_ += length;
        const auto add = [&](auto pixels) INLINE {
            Vector<A, M>* total = totals_.data();
            for (i64 next = 0; next < channels; next += N) {
                const float* const cells = from + std::min(next, channels - N);
                auto block = load<N>(cells);
                repeat(1, pixels, [&](i64 i) INLINE { block = Op::apply(block, load<N>(cells + i * channels)); });
                if (channels < kLongPixel)
                    repeat(0, Constant<kBlock / 2>{},
                           [&](i64 i) INLINE { prefetch_beyond(from + next * kBlock + 2 * i * N, ahead); });
                float lanes[N];
                store(lanes, block);
                for (int i = 0; i < N; i += M, ++total) *total = Op::apply(*total, load_as<A, M>(lanes + i));
            }
        };
        for (; length >= kBlock; length -= kBlock, from += kBlock * channels) add(Constant<kBlock>{});
        if (length) add(length);
    }

    void merge(const PixelRunPooler& other) {
        for (size_t i = 0; i < totals_.size(); ++i) totals_[i] = Op::apply(totals_[i], other.totals_[i]);
        pixels_ += other.pixels_;
    }

    void finish(float* to) {
        const Vector<A, M>* total = totals_.data();
        Vector<Bits<A>, M> is_odd{};
        for (i64 next = 0; next < channels_; next += N)
            for (int i = 0; i < N; i += M, ++total) {
                is_odd |= *total * 0 != 0;  // An infinity or NaN times 0 is NaN.
                store(to + std::min(next, channels_ - N) + i, convert<float>(kIsMax ? *total : *total / A(pixels_)));
            }
        are_finite_ &= pixels_ && !any_lane(is_odd);
    }

    const float* const input_;
    const uint8_t* const kept_;
    const i64 channels_;
    i64 pixels_ = 0;
    std::vector<Vector<A, M>> totals_;
    bool are_finite_ = true;
};
