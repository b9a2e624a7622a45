// The worker threads, and what a thread that is computing must do: flush denormals, and notice Ctrl-C.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>

#include "kernels/kernels.h"

namespace plait {

constexpr int max_threads = 256;
constexpr double work_of_moving_a_float = 8;  // in multiply-adds

void set_threads(int count);
int thread_count();

// How many tasks `in_parallel` should be given for `work`, counted in multiply-adds: one if the work
// is too small to repay sharing, or if this thread is already running a task.
int tasks_for(double work);
bool is_in_task();

// Runs task(0) ... task(count - 1), and rethrows what the first of them threw. Each but the first is offered to a
// worker. Those that no worker takes in time run here, with the same result.
void in_parallel(int count, const std::function<void(int)>& task);

// Work that a worker does, if one is idle, while this thread goes on. A task that is offered comes first.
class Job {
  public:
    explicit Job(std::function<void()> work);
    Job(const Job&) = delete;
    ~Job();  // it is withdrawn, or waited for

    // Waits for it, or does it if nobody has begun, and rethrows what it threw.
    void finish();

  private:
    friend class JobQueue;
    void wait() const;

    const std::function<void()> work_;
    std::exception_ptr error_;
    std::atomic<bool> done_{false};
};

// Task `task` of `count` gets [begin, end) of `size` things, cut at multiples of `unit`.
struct Share {
    Index begin, end;
};
Share share_of(Index size, Index unit, int task, int count);

// A forked child has no workers; this makes it start its own.
void forget_workers();

// Long computations call `poll` between pieces of work. It runs this thread's hook, which may throw.
extern thread_local void (*poll_hook)();
inline void poll() {
    if (poll_hook) poll_hook();
}

// Treats denormal floats as zero, or stops doing so, until the end of a scope. They are a hundred
// times slower, and vanishing gradients are full of them.
class FlushDenormals {
  public:
    explicit FlushDenormals(bool flush = true);
    FlushDenormals(const FlushDenormals&) = delete;
    ~FlushDenormals();

  private:
    std::uint64_t before_;
};

// For locks that are held for a few instructions.
class SpinLock {
  public:
    void lock() {
        while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    }
    void unlock() { held_.store(false, std::memory_order_release); }

  private:
    std::atomic<bool> held_{false};
};

}  // namespace plait
