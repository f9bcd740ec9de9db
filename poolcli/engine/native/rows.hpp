// The vertical step: many rows of the input become one line of accumulators.
#pragma once

#include "grid.hpp"

// How cells are read: from scratch lines, as they are, as keys, with the missing ones left out, or as 1 for each that
// is present.
enum class Reading { scratch, plain, keys, masked, presence };

// Lines to make, each from `count` rows of n values and, if there is one, a seed. `to` may be the seed.
template <class A> struct Combination {
    A* to;
    const A* seed;
    const char* const* rows;
    i64 count, n;
    i64 lines = 1, pitch = 0;
    i64 ahead = kPrefetchBytes;  // How far it is to the cells that are read next.
    A* counts = nullptr;         // Lines like those at `to`, for how many cells went into each sum.
};

template <class A> using Combine = void (*)(Combination<A>, Cells<A>);

// More streams than this defeat the cache.
constexpr i64 kRowsPerPass = 8;

template <class Op, class T, class A, Reading reading>
void combine(const Combination<A> job, const Cells<A> cells = {}) {
    const auto read = [&](auto width, const char* row, i64 i) INLINE {
        const T* const from = reinterpret_cast<const T*>(row) + i;
        if constexpr (reading != Reading::scratch && reading != Reading::presence) prefetch_beyond(from, job.ahead);
        auto x = load_as<A, width>(from);
        if constexpr (reading > Reading::plain && std::is_same_v<Op, Max>) x = cells.flipped(x);
        if constexpr (reading < Reading::masked) return x;
        const auto kept = reading == Reading::masked ? x : splat<width>(A(1));
        if constexpr (std::is_same_v<Op, Sum>) {
            if (cells.mask) {
                if constexpr (reading == Reading::masked) prefetch_beyond(cells.mask.at(from));
                return load_as<Bits<A>, width>(cells.mask.at(from)) == 0 ? kept : decltype(x){};
            }
        }
        return cells.missing(x) ? splat<width>(Op::template identity<A>()) : kept;
    };
    const auto pass = [&](i64 first, auto taken, const A* seed) INLINE {
        for (i64 line = 0; line < job.lines; ++line) {
            const char* const* const rows = job.rows + line * job.count + first;
            const char* local[kRowsPerPass];  // No store can alias these, so they stay in registers.
            constexpr bool kFixed = !std::is_same_v<decltype(taken), i64>;
            if constexpr (kFixed) repeat(0, taken, [&](i64 r) INLINE { local[r] = rows[r]; });
            const char* const* const from = kFixed ? local : rows;
            const i64 offset = line * job.pitch;
            const auto make = [&](auto width, i64 i) INLINE {
                auto result = read(width, from[0], i);
                repeat(1, taken, [&](i64 r) INLINE { result = Op::apply(result, read(width, from[r], i)); });
                return seed ? Op::apply(result, load<width>(seed + offset + i)) : result;
            };
            if constexpr (kFixed) fill_by_whole_vectors<kLanes<A>>(job.to + offset, job.n, make);
            else fill_by_vectors<kLanes<A>>(job.to + offset, job.n, make);
        }
    };
    // Only large windows need sums that are much wider than their cells.
    constexpr bool kIsSmall = sizeof(A) <= (kIsFloat<T> ? 1 : 2) * sizeof(T), kIsPlain = reading <= Reading::keys;
    if (job.n >= kLanes<A>) {
        if constexpr (kIsPlain) {
            if (job.count == 1) return pass(0, Constant<1>{}, job.seed);
        }
        if constexpr (kIsSmall) {
            if (job.count == 2 && !job.seed) return pass(0, Constant<2>{}, nullptr);
        }
        if constexpr (kIsSmall && kIsPlain) {
            if (job.count == 3 && !job.seed) return pass(0, Constant<3>{}, nullptr);
            if (job.count == 4 && !job.seed) return pass(0, Constant<4>{}, nullptr);
            if (job.count == 5 && !job.seed) return pass(0, Constant<5>{}, nullptr);
        }
    }
    const i64 passes = (job.count + kRowsPerPass - 1) / kRowsPerPass;
    const i64 most = passes > 1 ? (job.count + passes - 1) / passes : kRowsPerPass;
    for (i64 first = 0; first < job.count; first += most)
        pass(first, std::min(job.count - first, most), first ? job.to : job.seed);
}

// Sums of the cells that are not missing. If their counts are wanted too, one reading gives both.
template <class T, class A> void combine_present(const Combination<A> job, const Cells<A> cells) {
    if (!job.counts) return combine<Sum, T, A, Reading::masked>(job, cells);
    const auto pass = [&](i64 line, i64 first, auto taken, auto has_mask) INLINE {
        const T* rows[kRowsPerPass];
        const uint8_t* marks[kRowsPerPass];
        repeat(0, taken, [&](i64 r) INLINE {
            rows[r] = reinterpret_cast<const T*>(job.rows[line * job.count + first + r]);
            if (has_mask) marks[r] = cells.mask.of_row(rows[r]);
        });
        A *const sums = job.to + line * job.pitch, *const counts = job.counts + line * job.pitch;
        const auto make = [&](auto width, i64 i) INLINE {
            Vector<A, width> sum{};
            Vector<Bits<A>, width> count{};
            count += Bits<A>(taken);
            repeat(0, taken, [&](i64 r) INLINE {
                const auto x = load_as<A, width>(rows[r] + i);
                auto is_gone = cells.missing(x);
                if constexpr (has_mask) {
                    is_gone = marks[r] ? load_as<Bits<A>, width>(marks[r] + i) > 0 : ~decltype(is_gone){};
                    prefetch_beyond(marks[r], i + job.ahead / sizeof(T));
                }
                prefetch_beyond(rows[r] + i, job.ahead);
                sum += decltype(sum)(decltype(is_gone)(x) & ~is_gone), count += is_gone;
            });
            const auto present = convert<A>(convert<std::conditional_t<sizeof(A) == 8, int32_t, Bits<A>>>(count));
            store(sums + i, first ? sum + load<width>(sums + i) : sum);
            store(counts + i, first ? present + load<width>(counts + i) : present);
        };
        i64 i = 0;
        for (; i + kLanes<A> <= job.n; i += kLanes<A>) make(Constant<kLanes<A>>{}, i);
        for (; i < job.n; ++i) make(Constant<1>{}, i);
    };
    const auto each_pass = [&](auto has_mask) INLINE {
        for (i64 line = 0; line < job.lines; ++line) {
            if (job.count == 2) pass(line, 0, Constant<2>{}, has_mask);
            else if (job.count == 3) pass(line, 0, Constant<3>{}, has_mask);
            else
                for (i64 first = 0; first < job.count; first += kRowsPerPass)
                    pass(line, first, std::min(job.count - first, kRowsPerPass), has_mask);
        }
    };
    if (cells.mask) each_pass(std::true_type{});
    else each_pass(std::false_type{});
}

// Sums of very many rows of bytes. Each pair of bytes is added up as one 16-bit number, and so is its upper byte
// alone. The sum of the lower bytes follows from those two, so nothing is widened until the end.
template <class A> void combine_bytes(const Combination<A> job, Cells<A> cells) {
    constexpr int N = kLanes<uint16_t>;
    constexpr i64 kRows = 256;
    if (job.count < kRows / 2 || job.n < 2 * N || job.lines > 1 || job.seed)
        return combine<Sum, uint8_t, A, Reading::plain>(job, cells);
    const i64 vectors = (job.n + 2 * N - 1) / (2 * N);
    const auto start = [n = job.n](i64 vector) INLINE { return std::min(2 * N * vector, n - 2 * N); };
    const std::vector<char> zeros(job.n);
    const i64 ahead = 4 * (job.rows[1] - job.rows[0]);  // To the rows of the next pass.
    std::fill_n(job.to, job.n, 0);
    for (i64 first = 0; first < job.count; first += kRows) {
        std::vector<Vector<uint16_t, N>> totals(2 * vectors);
        for (i64 row = first; row < std::min(first + kRows, job.count); row += 4) {
            const char* rows[4];
            repeat(0, Constant<4>{},
                   [&](i64 r) INLINE { rows[r] = row + r < job.count ? job.rows[row + r] : zeros.data(); });
            Vector<uint16_t, N>* total = totals.data();
            for (i64 vector = 0; vector < vectors; ++vector, total += 2) {
                auto pairs = total[0], uppers = total[1];
                repeat(0, Constant<4>{}, [&](i64 r) INLINE {
                    prefetch_beyond(rows[r] + start(vector), ahead);
                    const auto x = Vector<uint16_t, N>(load<2 * N>(rows[r] + start(vector)));
                    pairs += x, uppers += x >> 8;
                });
                total[0] = pairs, total[1] = uppers;
            }
        }
        for (i64 vector = 0; vector < vectors; ++vector) {
            const auto uppers = totals[2 * vector + 1], lowers = totals[2 * vector] - (uppers << 8);
            uint16_t sums[2][N];
            store(sums[0], lowers), store(sums[1], uppers);
            A* const to = job.to + start(vector);
            for (size_t i = 2 * N * vector - start(vector); i < 2 * N; ++i) to[i] += sums[i % 2][i / 2];
        }
    }
}

// Sums of integers are exact, so a window's line is that of the last one, with one row taken out and one put in.
template <class T, class A> void exchange_row(A* to, const A* last, const char* out, const char* in, i64 n, i64 ahead) {
    fill_by_vectors<kLanes<A>>(to, n, [=](auto width, i64 i) INLINE {
        const auto read = [&](const char* row)
                              INLINE { return load_as<A, width>(reinterpret_cast<const T*>(row) + i); };
        prefetch_beyond(in + i * sizeof(T), ahead);
        return load<width>(last + i) - read(out) + read(in);
    });
}

// How the rows of an input are read.
template <class A> struct Reader {
    Combine<A> combine;
    decltype(&exchange_row<A, A>) exchange = nullptr;
    Cells<A> cells;
    i64 item;
    char neutral[8] = {};  // A cell that changes no window.

    template <class T>
    Reader(Combine<A> combine, Cells<A> cells, T cell) : combine(combine), cells(cells), item(sizeof cell) {
        std::memcpy(neutral, &cell, sizeof cell);
    }
};

// Folds the rows of one window after another into the lines of a band.
template <class Op, class A> class RowFolder {
  public:
    RowFolder(const Grid& grid, const Reader<A>& reader)
        : height_(grid.height), reader_(reader), tall_(height_.most_taps()), planes_(grid.planes()),
          running_(reader.exchange && planes_ == 1 && height_.stride == 1 && !height_.bins && overlaps(4)),
          queued_(!running_ && overlaps(4 * height_.stride + 3)),
          absent_(reader.neutral, reader.neutral + reader.item) {}

    // How many lines of scratch it needs.
    i64 depth() const { return queued_ ? tall_ + 1 : 0; }

    // Whether each line is made from its window's rows alone.
    bool is_direct() const { return !queued_ && !running_; }

    // From now on, `total` values at `offset` bytes into each row go to these lines, in laps of n.
    // Only a direct folder can take more than one lap.
    void aim(i64 offset, i64 total, i64 n, A* lines, i64 pitch, i64 band) {
        offset_ = offset, total_ = total;
        job_ = {lines, nullptr, nullptr, planes_ * tall_, n, 0, pitch};
        if (planes_ == 1 && !height_.bins && height_.dilation == 1) {
            const i64 rows = height_.outputs > 1 ? std::min(height_.stride, kRowsPerPass) : kRowsPerPass;
            job_.ahead = std::max<i64>(rows * height_.step, kPrefetchBytes);
        }
        rows_.resize(job_.count * (is_direct() ? band : 1));
        // A row of these stands in for each that a window lacks, so that all lines take one loop.
        while (i64(absent_.size()) < n * reader_.item) {
            absent_.resize(2 * absent_.size());
            std::copy_n(absent_.begin(), absent_.size() / 2, absent_.begin() + absent_.size() / 2);
        }
        queue_pitch_ = (n + kLanes<A> - 1) / kLanes<A> * kLanes<A>;
        if (queued_) queue_ = scratch_.reserve(depth() * queue_pitch_);
    }

    // From now on, a direct folder of one lap also writes how many cells went into each sum.
    void count_into(A* lines) { job_.counts = lines; }

    A* lines() const { return job_.to; }

    // The windows of a plane must come in order, from y = 0.
    INLINE void add(const Rows& planes, i64 y, const Window& window) {
        if (running_) fold_running(planes, y == 0, window.first, window.first + window.taps);
        else if (queued_) fold_queued(planes, y == 0, window.first, window.first + window.taps);
        else list_rows(rows_.data() + job_.lines * job_.count, planes, window.first, window.taps, tall_);
        ++job_.lines;
    }

    // Complete the lines that were added, and begin again at the first.
    void flush() {
        job_.rows = rows_.data();
        if (is_direct()) reader_.combine(job_, reader_.cells);
        for (i64 done = job_.n; done < total_; done += job_.n) {
            for (i64 i = 0; i < job_.lines * job_.count; ++i)
                if (rows_[i] != absent_.data()) rows_[i] += job_.n * reader_.item;
            Combination<A> lap = job_;
            lap.seed = lap.to, lap.n = std::min(job_.n, total_ - done), lap.ahead = kPrefetchBytes;
            reader_.combine(lap, reader_.cells);
        }
        job_.lines = 0;
    }

  private:
    bool overlaps(i64 taps) const { return height_.dilation == 1 && height_.outputs > 2 && tall_ > taps; }

    void fold_running(const Rows& planes, bool is_new_plane, i64 first, i64 end) {
        A* const to = job_.to + job_.lines * job_.pitch;
        if (is_new_plane || !planes[0] || first == end || first_ == end_) {
            list_rows(rows_.data(), planes, first, end - first, tall_);
            reader_.combine({to, nullptr, rows_.data(), tall_, job_.n}, reader_.cells);
        } else {
            const auto row = [&](i64 at, i64 stop) {
                return at < stop ? planes[0] + offset_ + at * height_.step : absent_.data();
            };
            reader_.exchange(to, last_, row(first_, first), row(end_, end), job_.n,
                             std::max<i64>(height_.step, kPrefetchBytes));
        }
        last_ = to, first_ = first, end_ = end;
    }

    INLINE void list_rows(const char** row, const Rows& planes, i64 first, i64 taps, i64 slots) const {
        const i64 step = height_.dilation * height_.step, start = offset_ + first * height_.step;
        const char* const absent = absent_.data();
        for (const char* plane : planes) {
            const char** const end = row + slots;
            for (i64 tap = 0; plane && tap < taps; ++tap) *row++ = plane + start + tap * step;
            while (row < end) *row++ = absent;
        }
    }

    // Tall windows that overlap (van Herk; Gil and Werman). Each is a stored suffix of the rows before
    // `middle_` plus the running prefix of those after it: three passes, whatever the height.
    // Nothing is ever subtracted, so float sums do not drift and an infinity spoils only its own windows.
    void fold_queued(const Rows& planes, bool is_new_plane, i64 first, i64 end) {
        A *const to = job_.to + job_.lines * job_.pitch, *const prefix = queue_;
        const auto suffix = [&](i64 row) { return queue_ + (middle_ - row) * queue_pitch_; };
        const auto read = [&](A* line, const A* seed, i64 from, i64 taps) {
            list_rows(rows_.data(), planes, from, taps, taps);
            reader_.combine({line, seed, rows_.data(), planes_ * taps, job_.n}, reader_.cells);
        };
        if (is_new_plane) middle_ = end_ = 0;
        if (first == end) {
            std::fill_n(to, job_.n, Op::template identity<A>());
            return;
        }
        if (first >= middle_) {
            middle_ = end_ = end;
            for (i64 row = end - 1; row >= first; --row)
                read(suffix(row), row + 1 < end ? suffix(row + 1) : nullptr, row, 1);
        } else if (end > end_) {
            read(prefix, end_ > middle_ ? prefix : nullptr, end_, end - end_);
            end_ = end;
        }
        const char* halves[] = {reinterpret_cast<char*>(suffix(first)), reinterpret_cast<char*>(prefix)};
        combine<Op, A, A, Reading::scratch>({to, nullptr, halves, end_ > middle_ ? 2 : 1, job_.n});
    }

    const Axis height_;
    const Reader<A> reader_;
    const i64 tall_, planes_;
    const bool running_, queued_;
    Combination<A> job_{};
    Rows rows_;
    std::vector<char> absent_;
    Scratch<A> scratch_;
    A *queue_ = nullptr, *last_ = nullptr;
    i64 offset_ = 0, total_ = 0, queue_pitch_ = 0, first_ = 0, middle_ = 0, end_ = 0;
};
