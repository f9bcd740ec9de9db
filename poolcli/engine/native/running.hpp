// Sums, means and deviations of windows that run along one axis, at the same cost for any length (van Herk).
// The axis is cut into blocks of that length, so a window is the end of one block and the start of the next.
// Nothing is ever subtracted. So no sum drifts, and a huge or infinite cell is felt only by its own windows.
#pragma once

#include "series.hpp"

enum class Statistic { sum, mean, deviation };

// Eight series side by side, as doubles. A row of them fills a cache line.
namespace abreast {

constexpr int N = 4, kSeries = 2 * N;
using Numbers = Vector<double, N>;
using Marks = Vector<int64_t, N>;

// This signalling NaN marks a cell that does not count, and a window without any. No arithmetic gives it.
constexpr int64_t kAbsent = 0x7ff0'0000'0000'0001;

INLINE inline Numbers absent() { return Numbers(splat<N>(kAbsent)); }
INLINE inline Marks is_absent(Numbers x) { return Marks(x) == kAbsent; }
INLINE inline Numbers unless(Marks marks, Numbers x) { return Numbers(Marks(x) & ~marks); }

// What is known of some cells of a window. For a deviation, they are measured from a pivot.
template <Statistic statistic> struct Tally {
    Numbers count, sum, squares;

    INLINE void add(Numbers x, Numbers pivot) {
        const Marks is_gone = is_absent(x);
        const Numbers offset = unless(is_gone, statistic == Statistic::deviation ? x - pivot : x);
        count += unless(is_gone, splat<N>(1.0));
        sum += offset;
        if (statistic == Statistic::deviation) squares += offset * offset;
    }

    // The result for these cells and some `later` ones, whose pivot is higher by `shift`.
    INLINE Numbers with(const Tally& later, Numbers shift) const {
        const Numbers cells = count + later.count;
        Numbers result = sum + later.sum;
        if constexpr (statistic == Statistic::mean) result /= cells;
        if constexpr (statistic == Statistic::deviation) {
            shift = unless(count * later.count == 0, shift);
            const Numbers moved = later.count * shift, total = result + moved;
            const Numbers all_squares = squares + later.squares + shift * (moved + 2 * later.sum);
            result = square_root(larger(all_squares * cells - total * total, Numbers{})) / cells;
        }
        return cells == 0 ? absent() : result;
    }
};

// The first cell that counts. As a pivot, it lies in each window that has any of these cells, so few digits cancel.
INLINE inline Numbers first_present(const double* cells, i64 count, i64 step) {
    Numbers found = absent();
    for (i64 i = 0; i < count && any_lane(is_absent(found)); ++i)
        found = is_absent(found) ? load<N>(cells + i * step) : found;
    return found;
}

// Each of the first `outputs` rows becomes the result of the window that starts there. `ends` is scratch for a block.
template <Statistic statistic> void slide(double* rows, i64 outputs, i64 kernel, double* ends) {
    constexpr bool kHasPivot = statistic == Statistic::deviation;
    constexpr int kFields = kHasPivot ? 3 : 2;
    const auto both = [](auto body) INLINE { repeat(0, Constant<2>{}, body); };
    for (i64 first = 0; first < outputs; first += kernel) {
        double *const block = rows + first * kSeries, *const next = block + kernel * kSeries;
        const i64 count = std::min(kernel, outputs - first);
        Numbers pivots[2]{}, next_pivots[2]{};
        if constexpr (kHasPivot) {
            both([&](i64 half) INLINE {
                pivots[half] = first_present(next - kSeries + half * N, kernel, -kSeries);
                next_pivots[half] = first_present(next + half * N, count - 1, kSeries);
            });
        }
        Tally<statistic> end[2]{}, start[2]{};
        for (i64 i = kernel - 1; i >= 0; --i)
            both([&](i64 half) INLINE {
                double* const to = ends + (i * 2 + half) * kFields * N;
                end[half].add(load<N>(block + i * kSeries + half * N), pivots[half]);
                store(to, end[half].count), store(to + N, end[half].sum);
                if (kHasPivot) store(to + 2 * N, end[half].squares);
            });
        for (i64 i = 0; i < count; ++i)
            both([&](i64 half) INLINE {
                const double* const from = ends + (i * 2 + half) * kFields * N;
                const Tally<statistic> own{load<N>(from), load<N>(from + N), load<N>(from + (kFields - 1) * N)};
                if (i) start[half].add(load<N>(next + (i - 1) * kSeries + half * N), next_pivots[half]);
                store(block + i * kSeries + half * N, own.with(start[half], next_pivots[half] - pivots[half]));
            });
    }
}

// Brings pieces of series of T abreast, slides the windows, and writes the results as R.
template <class T, class R> class Runner {
  public:
    // A window without cells gives `blank`. True if a true result came out as that.
    static bool run(const Series& series, const Cells<double>& cells, Statistic statistic, R blank) {
        Runner runner(series.along, {cells, blank}, statistic);
        if (series.across.cells >= kSeries && series.lie_side_by_side(sizeof(T), sizeof(R))) runner.in_strips(series);
        else runner.in_pieces(series);
        return any_lane(runner.codec_.hits);
    }

  private:
    static constexpr i64 kStripBytes = 256 << 10, kRowsOfStrip = 48, kRowsOfPiece = 320, kWidestStrip = 32;

    struct Codec {
        Cells<double> cells;
        R blank;
        Marks hits{};

        // The sum turns a signalling NaN into a plain one.
        INLINE Numbers read(Numbers x) const { return cells.missing(x) ? absent() : x + 0.0; }

        INLINE Vector<R, N> write(Numbers x) {
            const Marks is_empty = is_absent(x);
            hits |= convert<double>(convert<R>(x)) == double(blank);
            return convert<R>(is_empty ? splat<N>(double(blank)) : x);
        }
    };

    // Some outputs of one series.
    struct Piece {
        const char* cells;
        char* results;
        i64 first;
    };

    Runner(const Axis& along, const Codec& codec, Statistic statistic)
        : along_(along), codec_(codec), slide_(statistic == Statistic::sum    ? slide<Statistic::sum>
                                               : statistic == Statistic::mean ? slide<Statistic::mean>
                                                                              : slide<Statistic::deviation>),
          ends_(end_memory_.reserve(3 * kSeries * along.kernel)) {}

    // The outputs of a piece: whole blocks, and at least so many.
    i64 outputs_for(i64 least) const {
        return std::min((least + along_.kernel - 1) / along_.kernel * along_.kernel, along_.outputs);
    }

    // Padding that the window counts is zero.
    Numbers outside(i64 position) const {
        position += along_.origin;
        return position >= along_.counted_low && position < along_.counted_high ? Numbers{} : absent();
    }

    // Neighbouring series are abreast already. A strip has several groups of eight, so that it reads long runs.
    void in_strips(const Series& series) {
        const Axis along = along_;
        const i64 piece = outputs_for(kRowsOfStrip), lanes = series.across.cells;
        const i64 pitch = ((piece + along.kernel) | 1) * kSeries;  // Odd, lest the groups share sets of the cache.
        const i64 strip = std::clamp<i64>(kStripBytes / sizeof(double) / pitch, 1, kWidestStrip) * kSeries;
        double* const groups = memory_.reserve(strip / kSeries * pitch);
        series.each_row([&](const char* cells, char* results) {
            Codec codec = codec_;
            for (i64 left = 0; left < lanes; left += strip) {
                const i64 right = std::min(left + strip, lanes);
                // body(lane, place) for each vector of a row. The last group overlaps the one before it.
                const auto each_vector = [&](i64 row, auto body) INLINE {
                    double* place = groups + row * kSeries;
                    for (i64 next = left; next < right; next += kSeries, place += pitch) {
                        const i64 lane = std::min(next, lanes - kSeries);
                        body(lane, place), body(lane + N, place + N);
                    }
                };
                for (i64 first = 0; first < along.outputs; first += piece) {
                    const i64 outputs = std::min(piece, along.outputs - first);
                    for (i64 row = 0; row < outputs + along.kernel - 1; ++row) {
                        const i64 at = along.start(first) + row;
                        if (at < 0 || at >= along.cells) {
                            each_vector(row, [&](i64, double* to) INLINE { store(to, outside(at)); });
                            continue;
                        }
                        const T* const from = reinterpret_cast<const T*>(cells + at * along.step);
                        each_vector(row, [&](i64 lane, double* to) INLINE {
                            prefetch_beyond(from + lane, 8 * along.step);
                            store(to, codec.read(load_as<double, N>(from + lane)));
                        });
                    }
                    for (i64 group = 0; left + group * kSeries < right; ++group)
                        slide_(groups + group * pitch, outputs, along.kernel, ends_);
                    for (i64 row = 0; row < outputs; ++row) {
                        R* const to = reinterpret_cast<R*>(results + (first + row) * along.out_step);
                        each_vector(row, [&](i64 lane, const double* from) INLINE {
                            prefetch_beyond(to + lane, 8 * along.out_step);
                            store(to + lane, codec.write(load<N>(from)));
                        });
                    }
                }
            }
            codec_.hits = codec.hits;
        });
    }

    // Any other series are cut into pieces, of which eight at a time are turned on their side.
    void in_pieces(const Series& series) {
        const i64 outputs = outputs_for(kRowsOfPiece);
        double* const rows = memory_.reserve((outputs + along_.kernel) * kSeries);
        Piece pieces[kSeries];
        i64 count = 0;
        const auto flush = [&] {
            std::fill(pieces + count, pieces + kSeries, pieces[0]);
            for (int half = 0; half < 2; ++half) read(pieces + half * N, rows + half * N, outputs + along_.kernel - 1);
            slide_(rows, outputs, along_.kernel, ends_);
            for (int half = 0; half < 2; ++half) write(pieces + half * N, rows + half * N, outputs);
            count = 0;
        };
        series.each([&](const char* cells, char* results) {
            for (i64 next = 0; next < along_.outputs; next += outputs) {  // The last overlaps the one before it.
                pieces[count++] = {cells, results, std::min(next, along_.outputs - outputs)};
                if (count == kSeries) flush();
            }
        });
        if (count) flush();
    }

    void read(const Piece* pieces, double* to, i64 rows) const {
        const Codec codec = codec_;
        const i64 step = along_.step, length = along_.cells, ahead = kSeries * (rows - along_.kernel + 1) * step;
        i64 starts[N], first = 0, end = step == sizeof(T) ? rows : 0;  // Between these, all have a run of cells.
        const char* from[N];
        repeat(0, Constant<N>{}, [&](i64 i) INLINE {
            starts[i] = along_.start(pieces[i].first);
            from[i] = pieces[i].cells;
            first = std::max(first, -starts[i]), end = std::min(end, length - starts[i]);
        });
        for (i64 row = 0; row < rows; ++row) {
            for (; row >= first && row + N <= end; row += N) {
                Numbers square[N];
                repeat(0, Constant<N>{}, [&](i64 i) INLINE {
                    const T* const cells = reinterpret_cast<const T*>(from[i]) + (starts[i] + row);
                    prefetch_beyond(cells, ahead);
                    square[i] = codec.read(load_as<double, N>(cells));
                });
                transpose(square);
                repeat(0, Constant<N>{}, [&](i64 i) INLINE { store(to + (row + i) * kSeries, square[i]); });
            }
            for (i64 i = 0; i < N && row < rows; ++i) {
                const i64 at = starts[i] + row;
                const bool is_real = at >= 0 && at < length;
                const Numbers cell =
                    is_real ? codec.read(splat<N>(double(*reinterpret_cast<const T*>(from[i] + at * step))))
                            : outside(at);
                std::memcpy(to + row * kSeries + i, &cell, sizeof(double));
            }
        }
    }

    void write(const Piece* pieces, const double* from, i64 rows) {
        Codec codec = codec_;
        const i64 step = along_.out_step, ahead = kSeries * rows * step;
        char* to[N];
        repeat(0, Constant<N>{}, [&](i64 i) INLINE { to[i] = pieces[i].results + pieces[i].first * step; });
        i64 row = 0;
        for (; step == sizeof(R) && row + N <= rows; row += N) {
            Numbers square[N];
            repeat(0, Constant<N>{}, [&](i64 i) INLINE { square[i] = load<N>(from + (row + i) * kSeries); });
            transpose(square);
            repeat(0, Constant<N>{}, [&](i64 i) INLINE {
                prefetch_beyond(reinterpret_cast<R*>(to[i]) + row, ahead);
                store(reinterpret_cast<R*>(to[i]) + row, codec.write(square[i]));
            });
        }
        for (; row < rows; ++row) {
            const auto results = codec.write(load<N>(from + row * kSeries));
            repeat(0, Constant<N>{}, [&](i64 i) INLINE { *reinterpret_cast<R*>(to[i] + row * step) = results[i]; });
        }
        codec_.hits = codec.hits;
    }

    const Axis along_;
    Codec codec_;
    decltype(&slide<Statistic::sum>) const slide_;
    Scratch<double> memory_, end_memory_;
    double* const ends_;
};

}  // namespace abreast
