// Threads for calls that take less than a millisecond, where waking one of Python's would cost a good part of that.
#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "grid.hpp"

class Crew {
  public:
    // work(i) for each i below `count`, on this thread and up to `threads - 1` others. It must not throw.
    static void run(int threads, int count, const std::function<void(int)>& work) {
        Crew* const crew = threads > 1 && count > 1 ? of_this_process() : nullptr;
        if (crew && !crew->is_busy_.exchange(true)) {
            crew->lead(std::min(threads, count) - 1, count, work);
            crew->is_busy_ = false;
        } else {
            for (int i = 0; i < count; ++i) work(i);
        }
    }

  private:
    // A loop of calls finds the helpers awake.
    static constexpr std::chrono::microseconds kAwake{200};

    // A forked child has none of its parent's threads.
    static Crew* of_this_process() {
        static std::atomic<Crew*> shared = nullptr;  // Never freed, since its threads outlive the interpreter.
        Crew* crew = shared;
        if (!crew || crew->process_ != getpid()) shared = crew = new Crew;
        return crew;
    }

    void lead(int helpers, int count, const std::function<void(int)>& work) {
        work_ = &work, unfinished_ = count, last_ = count;
        {
            const std::lock_guard lock(mutex_);
            wanted_ = helpers, waiting_ = count;
        }
        try {
            for (; started_ < helpers; ++started_) std::thread(&Crew::help, this, started_).detach();
        } catch (const std::system_error&) {  // Those that there are do the work.
        }
        wake_.notify_all();
        // The helpers work from the other end. In a loop of calls, each thread so finds its cells in its own cache.
        for (int first = 0; claim(); --unfinished_) work(first++);
        spin_until([&] { return !unfinished_; });
    }

    // True if a piece of work was left, which is then this thread's.
    bool claim() {
        for (int left = waiting_; left > 0;)
            if (waiting_.compare_exchange_weak(left, left - 1)) return true;
        return false;
    }

    // To yield takes a call to the system, which would be noticed if it came between any two looks.
    template <class Condition> static void spin_until(Condition is_met) {
        for (unsigned looks = 1; !is_met(); ++looks)
            if (looks % 256 == 0) std::this_thread::yield();
    }

    void help(int number) {
        const auto has_work = [&] { return waiting_ > 0 && number < wanted_; };
        while (true) {
            const auto until = std::chrono::steady_clock::now() + kAwake;
            spin_until([&] { return has_work() || std::chrono::steady_clock::now() > until; });
            if (!has_work()) {
                std::unique_lock lock(mutex_);
                wake_.wait(lock, has_work);
            }
            for (; claim(); --unfinished_) (*work_)(--last_);
        }
    }

    const pid_t process_ = getpid();
    std::atomic<bool> is_busy_ = false;
    std::atomic<int> waiting_ = 0, unfinished_ = 0, wanted_ = 0, last_ = 0;
    const std::function<void(int)>* work_ = nullptr;
    int started_ = 0;
    std::mutex mutex_;
    std::condition_variable wake_;
};

using Kernel = std::function<int(const Grid&)>;

// work(i) for each i below `count`. Gives the bits that any of them gave.
inline int share_out(int threads, int count, const std::function<int(int)>& work) {
    std::atomic<int> bits = 0;
    std::atomic<bool> has_failed = false;
    Crew::run(threads, count, [&](int i) {
        try {
            bits |= work(i);
        } catch (const std::exception&) {
            has_failed = true;
        }
    });
    if (has_failed) throw std::bad_alloc();
    return bits;
}

// The same for parts of a grid that together have all its results.
inline int spread(const Grid& grid, int threads, const Kernel& kernel) {
    if (threads < 2) return kernel(grid);
    constexpr i64 kShortestRow = 256, kSmallJob = 1 << 20;
    const size_t height = grid.outer.size(), width = height + 1;
    const auto pieces = [&](size_t i) {
        const Axis& axis = grid.axis(i);
        // Neighbouring parts both read the cells that their windows share.
        const i64 shared = axis.bins ? 1 : std::max<i64>(axis.span() / axis.stride / 2, 1);
        const i64 most = std::max<i64>(axis.outputs / shared, 1);
        return i == width ? std::min(most, axis.outputs * grid.channels / kShortestRow) : most;
    };
    // The first axis that has results enough, or else the longest.
    size_t cut = 0;
    for (size_t i = 1; i <= width && pieces(cut) < 4 * threads; ++i)
        if (pieces(i) > pieces(cut)) cut = i;
    const Axis& axis = grid.axis(cut);
    // A large job gets more parts, so that a slow thread holds up less, and a part's results stay in the cache.
    const i64 fewest = axis.cells * std::abs(axis.step) < kSmallJob && cut != width ? threads : 2 * threads;
    const i64 wanted = std::clamp<i64>(axis.outputs * std::abs(axis.out_step) >> 19, fewest, 16 * threads);
    const int parts = std::min(pieces(cut), cut < height ? wanted : fewest);
    return share_out(threads, parts, [&](int i) {
        const i64 first = axis.outputs * i / parts, end = axis.outputs * (i + 1) / parts;
        Grid part = grid;
        Axis& own = part.axis(cut) = axis.part(first, end);
        part.output += first * axis.out_step;
        if (axis.is_identity()) part.input += own.keep_only_cells_in_reach() * axis.step;
        return kernel(part);
    });
}
