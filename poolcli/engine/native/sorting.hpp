// Batcher's merge sort, on many lists at once. Each list lies in one lane of some vectors.
#pragma once

#include "grid.hpp"

// exchange(i, j) for each comparison that merges sorted runs of `run` values, n in all, from this gap down.
template <class Exchange> constexpr void merging_network(int n, int run, int gap, Exchange exchange) {
    for (; gap >= 1; gap /= 2)
        for (int start = gap % run; start + gap < n; start += 2 * gap)
            for (int i = start; i < start + gap && i + gap < n; ++i)
                if (i / (2 * run) == (i + gap) / (2 * run)) exchange(i, i + gap);
}

template <int n> struct FixedNetwork {
    int size = 0, low[n * n] = {}, high[n * n] = {};
    constexpr explicit FixedNetwork(int run) {
        for (; run < n; run *= 2)
            merging_network(n, run, run, [this](int i, int j) { low[size] = i, high[size++] = j; });
    }
};

// Runs of `Run` keys are sorted already.
template <int Run = 1, int n, class V> INLINE inline void sort_lanes(V (&keys)[n]) {
    static constexpr FixedNetwork<n> kNetwork(Run);
#pragma GCC unroll 256
    for (int step = 0; step < kNetwork.size; ++step) {
        const V a = keys[kNetwork.low[step]], b = keys[kNetwork.high[step]];
        keys[kNetwork.low[step]] = smaller(a, b), keys[kNetwork.high[step]] = larger(b, a);
    }
}

// Sorts the columns of rows in memory. Most comparisons fall into groups of 16 rows, which are made in registers.
template <class T> class RowSorter {
  public:
    RowSorter(T* first, i64 pitch, int count) : highest_(pitch, kHighest<T>) {
        const auto add = [&](Pass pass, int rows, int from, int step) {
            passes_.push_back({pass, rows_.size()});
            for (int i = 0, row = from; i < rows; ++i, row += step)
                rows_.push_back(row < count ? first + row * pitch : highest_.data());
        };
        const auto exchange = [&](int i, int j) { add(sort_rows<2, 1>, 2, i, j - i); };
        int run = 1;
        if (count > kGroup / 2) {
            for (int from = 0; from < count; from += kGroup) add(sort_rows<kGroup, 1>, kGroup, from, 1);
            run = kGroup;
        }
        for (; run < count; run *= 2) {
            // The comparisons across this gap or more merge the rows that lie so far apart, each such group by itself.
            const int gap = 2 * run / kGroup;
            for (int start = 0; start + run < count; start += 2 * run)
                for (int i = 0; i < gap; ++i) add(sort_rows<kGroup, kGroup / 2>, kGroup, start + i, gap);
            merging_network(count, run, gap ? gap / 2 : run, exchange);
        }
    }

    // Whole vectors are sorted, so it may go past the n-th column.
    void sort(i64 n) const {
        for (const auto& [pass, rows] : passes_) pass(&rows_[rows], n);
    }

  private:
    static constexpr int kGroup = 16, N = kLanes<T>;
    using Pass = void (*)(T* const* rows, i64 n);

    template <int Count, int Run> static void sort_rows(T* const* shared, i64 n) {
        T* rows[Count];  // No store can alias these.
        std::copy_n(shared, Count, rows);
        for (i64 i = 0; i < n; i += N) {
            Vector<T, N> keys[Count];
            repeat(0, Constant<Count>{}, [&](i64 r) INLINE { keys[r] = load<N>(rows[r] + i); });
            sort_lanes<Run>(keys);
            repeat(0, Constant<Count>{}, [&](i64 r) INLINE { store(rows[r] + i, keys[r]); });
        }
    }

    std::vector<T> highest_;  // Stands in for each row after the last.
    std::vector<T*> rows_;
    std::vector<std::pair<Pass, size_t>> passes_;  // Each with the place of its rows.
};
