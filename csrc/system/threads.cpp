#include "system/threads.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace plait {

thread_local void (*poll_hook)() = nullptr;

namespace {

constexpr double least_work_a_task = 400'000;  // about ten microseconds
constexpr auto spin_time = std::chrono::microseconds(300);

#if defined(__SSE2__)
constexpr std::uint64_t flush_bits = 0x8040;
std::uint64_t float_controls() { return _mm_getcsr(); }
void set_float_controls(std::uint64_t bits) { _mm_setcsr(unsigned(bits)); }
#elif defined(__aarch64__)
constexpr std::uint64_t flush_bits = 1 << 24;
std::uint64_t float_controls() {
    std::uint64_t bits;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
}
void set_float_controls(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
constexpr std::uint64_t flush_bits = 0;
std::uint64_t float_controls() { return 0; }
void set_float_controls(std::uint64_t) {}
#endif

std::atomic<int> wanted_threads{1};
thread_local bool in_task = false;

std::exception_ptr attempt(const std::function<void(int)>& task, int number) {
    std::exception_ptr error;
    const bool was_in_task = std::exchange(in_task, true);
    try {
        task(number);
    } catch (...) {
        error = std::current_exception();
    }
    in_task = was_in_task;
    return error;
}

// One thread, which is handed one task at a time.
class alignas(128) Worker {
  public:
    explicit Worker(int number) : number_(number) {
        std::thread([this] { serve(); }).detach();
    }

    void start(const std::function<void(int)>& task) {
        task_ = &task;
        set_busy(true);
    }

    std::exception_ptr finish() {
        wait_until_busy(false);
        return std::exchange(error_, nullptr);
    }

  private:
    [[noreturn]] void serve() {
        FlushDenormals flush;
        for (;;) {
            wait_until_busy(true);
            error_ = attempt(*task_, number_);
            set_busy(false);
        }
    }

    void set_busy(bool busy) {
        busy_ = busy;
        if (sleepers_ == 0) return;
        std::lock_guard hold(mutex_);
        changed_.notify_all();
    }

    // Groups follow each other within microseconds, so it pays to spin for a moment before sleeping.
    void wait_until_busy(bool busy) {
        const auto deadline = std::chrono::steady_clock::now() + spin_time;
        do {
            for (int spin = 0; spin < 2000; ++spin)
                if (busy_ == busy) return;
            std::this_thread::yield();
        } while (std::chrono::steady_clock::now() < deadline);
        std::unique_lock hold(mutex_);
        ++sleepers_;
        changed_.wait(hold, [&] { return busy_ == busy; });
        --sleepers_;
    }

    const int number_;
    const std::function<void(int)>* task_ = nullptr;
    std::exception_ptr error_;
    std::atomic<bool> busy_{false};
    std::atomic<int> sleepers_{0};
    std::mutex mutex_;
    std::condition_variable changed_;
};

// Never destroyed: the workers sleep until the process ends.
struct ThreadPool {
    std::mutex in_use;
    std::vector<std::unique_ptr<Worker>> workers;
};
ThreadPool* pool = new ThreadPool;

}  // namespace

void set_threads(int count) { wanted_threads = std::clamp(count, 1, max_threads); }
int thread_count() { return wanted_threads; }
void forget_workers() { pool = new ThreadPool; }

int tasks_for(double work) {
    if (work < 2 * least_work_a_task || in_task) return 1;
    return int(std::min(work / least_work_a_task, double(wanted_threads)));
}

void in_parallel(int count, const std::function<void(int)>& task) {
    if (count == 1) return task(0);
    std::unique_lock hold(pool->in_use, std::try_to_lock);
    const int others = hold ? count - 1 : 0;
    auto& workers = pool->workers;
    while (hold && int(workers.size()) < others) workers.push_back(std::make_unique<Worker>(int(workers.size()) + 1));
    for (int i = 0; i < others; ++i) workers[i]->start(task);
    std::exception_ptr error = attempt(task, 0);
    for (int number = 1; number < count; ++number) {
        const std::exception_ptr next = hold ? workers[number - 1]->finish() : attempt(task, number);
        if (!error) error = next;
    }
    if (error) std::rethrow_exception(error);
}

Share share_of(Index size, Index unit, int task, int count) {
    const auto cut = [&](int i) {
        return i == count ? size : std::min(size, (size * i / count + unit / 2) / unit * unit);
    };
    return {cut(task), cut(task + 1)};
}

FlushDenormals::FlushDenormals(bool flush) : before_(float_controls()) {
    set_float_controls(flush ? before_ | flush_bits : before_ & ~flush_bits);
}

FlushDenormals::~FlushDenormals() { set_float_controls(before_); }

}  // namespace plait
