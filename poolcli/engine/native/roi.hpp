// Regions of interest. Python lists each bin's taps and weights per axis; these loops run across channels.
#pragma once

#include "grid.hpp"

// mean: the sum of all terms over a divisor. term: the largest term. sample: the largest sum of
// the four terms of one sample. pool: the largest cell.
enum class Rule { mean, term, sample, pool };

// The taps of bin i of box b are starts[b * bins + i] up to the next start.
struct TapTable {
    const i64 *starts, *cells;
    const double* weights;
    i64 bins, origin;
};

struct RoiJob {
    const char* input;
    i64 channels, height, width;
    i64 steps[3];  // In bytes, for channel, row and column.
    char* output;
    i64 out_steps[4];  // The same, after the step between boxes.
    const i64* boxes;
    i64 box_count;
    const double* divisors;
    TapTable rows, columns;
};

// The taps of the job's boxes on one axis, with offsets in bytes.
template <class W> struct Taps {
    struct Tap {
        i64 offset;
        W weight;
    };
    std::vector<Tap> taps;
    std::vector<size_t> starts{0};

    // With `merge`, samples that share a cell share one tap.
    Taps(const RoiJob& job, const TapTable& table, i64 step, bool merge) {
        for (i64 box = 0; box < job.box_count; ++box)
            for (i64 i = 0, bin = job.boxes[box] * table.bins; i < table.bins; ++i, ++bin) {
                for (i64 at = table.starts[bin]; at < table.starts[bin + 1]; ++at)
                    add({(table.cells[at] - table.origin) * step, W(table.weights[at])}, merge);
                starts.push_back(taps.size());
            }
    }

    const Tap* begin(i64 bin) const { return taps.data() + starts[bin]; }

  private:
    void add(Tap tap, bool merge) {
        // Samples come in order, so a cell can only repeat one of the last few.
        for (size_t i = taps.size(); merge && i > starts.back() && i + 3 > taps.size(); --i)
            if (taps[i - 1].offset == tap.offset) {
                taps[i - 1].weight += tap.weight;
                return;
            }
        taps.push_back(tap);
    }
};

template <Rule rule, class T> class RoiKernel {
  public:
    using W = std::conditional_t<std::is_same_v<T, float>, float, double>;
    using A = std::conditional_t<rule == Rule::pool, T, W>;

    static void run(const RoiJob& job) {
        if (job.steps[0] != sizeof(T) && worth_packing(job)) return RoiKernel(job, kGroup * sizeof(T)).packed();
        RoiKernel(job, 0).in_place();
    }

  private:
    using Tap = typename Taps<W>::Tap;
    static constexpr int N = kLanes<A>, kGroup = 2 * N, kWide = rule == Rule::mean || rule == Rule::pool ? 8 : 2;

    // `pixel` is the size of a packed pixel, or 0 to read the input where it is.
    RoiKernel(const RoiJob& job, i64 pixel)
        : job_(job), rows_(job, job.rows, pixel ? pixel * job.width : job.steps[1], rule == Rule::mean),
          columns_(job, job.columns, pixel ? pixel : job.steps[2], rule == Rule::mean) {}

    static bool worth_packing(const RoiJob& job) {
        double reads = 0;
        for (i64 i = 0; i < job.box_count; ++i) {
            const auto taps = [box = job.boxes[i]](const TapTable& table) {
                return double(table.starts[(box + 1) * table.bins] - table.starts[box * table.bins]);
            };
            reads += taps(job.rows) * taps(job.columns);
        }
        return job.channels >= kGroup / 2 && reads > double(job.height) * job.width;
    }

    void in_place() const {
        const bool contiguous = job_.steps[0] == sizeof(T);
        each_bin([&](i64 box, i64 row_bin, i64 column_bin, char* to) INLINE {
            i64 c = 0;
            const auto take = [&](auto width, auto vectors) INLINE {
                for (; c + width * vectors <= job_.channels; c += width * vectors)
                    pool_bin(width, vectors, job_.input + c * job_.steps[0], box, row_bin, column_bin,
                             to + c * job_.out_steps[1], width * vectors);
            };
            if (contiguous) take(Constant<N>{}, Constant<kWide>{}), take(Constant<N>{}, Constant<1>{});
            take(Constant<1>{}, Constant<1>{});
        });
    }

    // Planes are interleaved a few channels at a time, into a buffer that stays in the cache.
    void packed() const {
        Scratch<T> scratch;
        T* const pixels = scratch.reserve(job_.height * job_.width * kGroup);
        for (i64 first = 0; first < job_.channels; first += kGroup) {
            const i64 count = std::min<i64>(kGroup, job_.channels - first), width = job_.width, step = job_.steps[2];
            for (i64 y = 0; y < job_.height; ++y)
                for (i64 c = 0; c < count; ++c) {
                    const char* from = job_.input + (first + c) * job_.steps[0] + y * job_.steps[1];
                    T* to = pixels + y * width * kGroup + c;
                    for (i64 x = 0; x < width; ++x) to[x * kGroup] = *reinterpret_cast<const T*>(from + x * step);
                }
            each_bin([&](i64 box, i64 row_bin, i64 column_bin, char* to) INLINE {
                pool_bin(Constant<N>{}, Constant<2>{}, reinterpret_cast<char*>(pixels), box, row_bin, column_bin,
                         to + first * job_.out_steps[1], count);
            });
        }
    }

    template <class Visit> INLINE void each_bin(Visit visit) const {
        const i64 tall = job_.rows.bins, wide = job_.columns.bins;
        for (i64 box = 0; box < job_.box_count; ++box) {
            char* const crop = job_.output + job_.boxes[box] * job_.out_steps[0];
            for (i64 y = 0; y < tall; ++y)
                for (i64 x = 0; x < wide; ++x)
                    visit(box, box * tall + y, box * wide + x, crop + y * job_.out_steps[2] + x * job_.out_steps[3]);
        }
    }

    // One bin, for some vectors of channels, of which the first `count` channels are written.
    template <int width, int vectors>
    INLINE void pool_bin(Constant<width>, Constant<vectors> all, const char* pixels, i64 box, i64 row_bin,
                         i64 column_bin, char* to, i64 count) const {
        constexpr int kTogether = rule == Rule::sample ? 2 : 1;
        const auto cell = [&](const Tap* y, const Tap* x, i64 v) INLINE {
            return load_as<A, width>(reinterpret_cast<const T*>(pixels + y->offset + x->offset) + v * width);
        };
        Vector<A, width> result[vectors];
        repeat(0, all, [&](i64 v) INLINE { result[v] = splat<width>(rule == Rule::mean ? A(0) : kLowest<A>); });
        const Tap *const left = columns_.begin(column_bin), *const right = columns_.begin(column_bin + 1);
        for (const Tap *y = rows_.begin(row_bin), *bottom = rows_.begin(row_bin + 1); y < bottom; y += kTogether)
            for (const Tap* x = left; x < right; x += kTogether)
                repeat(0, all, [&](i64 v) INLINE {
                    if constexpr (rule == Rule::pool) {
                        result[v] = Max::apply(result[v], cell(y, x, v));
                    } else {
                        auto value = y->weight * x->weight * cell(y, x, v);
                        repeat(1, Constant<kTogether * kTogether>{}, [&](i64 i) INLINE {
                            value += y[i / 2].weight * x[i % 2].weight * cell(y + i / 2, x + i % 2, v);
                        });
                        result[v] = rule == Rule::mean ? result[v] + value : Max::apply(result[v], value);
                    }
                });
        const i64 step = job_.out_steps[1];
        const bool together = step == sizeof(A) && count == width * vectors;
        A values[width * vectors];
        repeat(0, all, [&](i64 v) INLINE {
            if constexpr (rule == Rule::mean) result[v] /= W(job_.divisors[job_.boxes[box]]);
            store((together ? reinterpret_cast<A*>(to) : values) + v * width, result[v]);
        });
        for (i64 c = 0; c < count && !together; ++c) *reinterpret_cast<A*>(to + c * step) = values[c];
    }

    const RoiJob& job_;
    const Taps<W> rows_, columns_;
};
