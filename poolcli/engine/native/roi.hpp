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

// The rows of one matrix become the columns of another. The steps between rows count values.
template <class T> void copy_transposed(const T* from, i64 from_step, T* to, i64 to_step, i64 rows, i64 columns) {
    if (rows < 4 || columns < 4) {
        for (i64 y = 0; y < rows; ++y)
            for (i64 x = 0; x < columns; ++x) to[x * to_step + y] = from[y * from_step + x];
        return;
    }
    // The last square of a row or column overlaps the one before it.
    for (i64 left = 0; left < columns; left += 4)
        for (i64 top = 0; top < rows; top += 4) {
            const i64 x = std::min(left, columns - 4), y = std::min(top, rows - 4);
            Vector<T, 4> square[4];
            repeat(0, Constant<4>{}, [&](i64 i) INLINE { square[i] = load<4>(from + (y + i) * from_step + x); });
            transpose(square);
            repeat(0, Constant<4>{}, [&](i64 i) INLINE { store(to + (x + i) * to_step + y, square[i]); });
        }
}

template <Rule rule, class T> class RoiKernel {
  public:
    using W = std::conditional_t<std::is_same_v<T, float>, float, double>;
    using A = std::conditional_t<rule == Rule::pool, T, W>;

    static void run(const RoiJob& job) {
        if (has_planes(job) && worth_packing(job)) return RoiKernel(job, kGroup * sizeof(T)).packed();
        RoiKernel(job, 0).in_place();
    }

  private:
    using Tap = typename Taps<W>::Tap;
    static constexpr int N = kLanes<A>, kGroup = 2 * N, kWide = rule == Rule::mean || rule == Rule::pool ? 8 : 2;

    struct Bin {
        const Tap *top, *bottom, *left, *right;
        W divisor;
    };

    // `pixel` is the size of a packed pixel, or 0 to read the input where it is.
    RoiKernel(const RoiJob& job, i64 pixel)
        : job_(job), rows_(job, job.rows, pixel ? pixel * job.width : job.steps[1], rule == Rule::mean),
          columns_(job, job.columns, pixel ? pixel : job.steps[2], rule == Rule::mean) {}

    // Whether the cells of a row lie side by side, and so do the bins of a crop.
    static bool has_planes(const RoiJob& job) {
        return job.steps[0] != sizeof(T) && job.steps[2] == sizeof(T) && job.out_steps[3] == sizeof(A) &&
               job.out_steps[2] == job.columns.bins * job.out_steps[3];
    }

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
        const i64* const steps = job_.out_steps;
        for (i64 box = 0; box < job_.box_count; ++box)
            each_bin(box, [&](i64 y, i64 x, const Bin& bin) INLINE {
                char* const to = crop_of(box) + y * steps[2] + x * steps[3];
                i64 c = 0;
                const auto take = [&](auto width, auto vectors) INLINE {
                    for (; c + width * vectors <= job_.channels; c += width * vectors)
                        pool_bin(width, vectors, job_.input + c * job_.steps[0], bin, to + c * steps[1], steps[1]);
                };
                if (contiguous) take(Constant<N>{}, Constant<kWide>{}), take(Constant<N>{}, Constant<1>{});
                take(Constant<1>{}, Constant<1>{});
            });
    }

    // A few planes at a time are interleaved in a buffer that stays in the cache, and so are the bins of one crop.
    void packed() const {
        const i64 width = job_.width, wide = job_.columns.bins, bins = job_.rows.bins * wide;
        const i64 plane = job_.steps[0] / i64(sizeof(T)), out_plane = job_.out_steps[1] / i64(sizeof(A));
        Scratch<T> pixel_memory;
        Scratch<A> crop_memory;
        T* const pixels = pixel_memory.reserve(job_.height * width * kGroup);
        A* const crop = crop_memory.reserve(bins * kGroup);
        for (i64 first = 0; first < job_.channels; first += kGroup) {
            const i64 count = std::min<i64>(kGroup, job_.channels - first);
            for (i64 y = 0; y < job_.height; ++y) {
                const T* const row = reinterpret_cast<const T*>(job_.input + y * job_.steps[1]) + first * plane;
                copy_transposed(row, plane, pixels + y * width * kGroup, kGroup, count, width);
            }
            for (i64 box = 0; box < job_.box_count; ++box) {
                each_bin(box, [&](i64 y, i64 x, const Bin& bin) INLINE {
                    char* const to = reinterpret_cast<char*>(crop + (y * wide + x) * kGroup);
                    pool_bin(Constant<N>{}, Constant<2>{}, reinterpret_cast<char*>(pixels), bin, to, sizeof(A));
                });
                A* const to = reinterpret_cast<A*>(crop_of(box)) + first * out_plane;
                copy_transposed(crop, kGroup, to, out_plane, bins, count);
            }
        }
    }

    char* crop_of(i64 box) const { return job_.output + job_.boxes[box] * job_.out_steps[0]; }

    // visit(y, x, bin) for each of one box.
    template <class Visit> INLINE void each_bin(i64 box, Visit visit) const {
        const i64 tall = job_.rows.bins, wide = job_.columns.bins;
        const W divisor = job_.divisors[job_.boxes[box]];
        for (i64 y = 0, row = box * tall; y < tall; ++y, ++row)
            for (i64 x = 0, column = box * wide; x < wide; ++x, ++column)
                visit(y, x,
                      {rows_.begin(row), rows_.begin(row + 1), columns_.begin(column), columns_.begin(column + 1),
                       divisor});
    }

    // One bin, for some vectors of channels whose results are `step` bytes apart.
    template <int width, int vectors>
    INLINE void pool_bin(Constant<width>, Constant<vectors> all, const char* pixels, const Bin& bin, char* to,
                         i64 step) const {
        constexpr int kTogether = rule == Rule::sample ? 2 : 1;
        const auto cell = [&](const Tap* y, const Tap* x, i64 v) INLINE {
            return load_as<A, width>(reinterpret_cast<const T*>(pixels + y->offset + x->offset) + v * width);
        };
        Vector<A, width> result[vectors];
        repeat(0, all, [&](i64 v) INLINE { result[v] = splat<width>(rule == Rule::mean ? A(0) : kLowest<A>); });
        for (const Tap* y = bin.top; y < bin.bottom; y += kTogether)
            for (const Tap* x = bin.left; x < bin.right; x += kTogether)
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
        const bool together = step == sizeof(A);
        A values[width * vectors];
        repeat(0, all, [&](i64 v) INLINE {
            if constexpr (rule == Rule::mean) result[v] /= bin.divisor;
            store((together ? reinterpret_cast<A*>(to) : values) + v * width, result[v]);
        });
        for (i64 c = 0; c < width * vectors && !together; ++c) *reinterpret_cast<A*>(to + c * step) = values[c];
    }

    const RoiJob& job_;
    const Taps<W> rows_, columns_;
};
