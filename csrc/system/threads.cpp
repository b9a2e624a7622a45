#include "system/threads.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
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

constexpr double least_work_a_task = 100'000;  // two or three microseconds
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

template <class Task>
std::exception_ptr attempt(Task task) {
    std::exception_ptr error;
    const bool was_in_task = std::exchange(in_task, true);
    try {
        task();
    } catch (...) {
        error = std::current_exception();
    }
    in_task = was_in_task;
    return error;
}

// Tells the processor that this is a wait, so that it favours the other thread of its core.
void relax() {
#if defined(__SSE2__)
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

// Groups follow each other within microseconds, so it pays to spin for a moment. False if that was not enough.
template <class Condition>
bool spin_until(Condition condition) {
    if (condition()) return true;
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    do {
        for (int spin = 0; spin < 1000; ++spin, relax())
            if (condition()) return true;
        std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
    return false;
}

// Where a thread waits for a condition on atomic variables.
class Signal {
  public:
    template <class Condition>
    void wait_until(Condition condition) {
        if (spin_until(condition)) return;
        std::unique_lock hold(mutex_);
        ++sleepers_;
        changed_.wait(hold, condition);
        --sleepers_;
    }

    void notify() {
        if (sleepers_ == 0) return;
        std::lock_guard hold(mutex_);
        changed_.notify_all();
    }

  private:
    std::atomic<int> sleepers_{0};
    std::mutex mutex_;
    std::condition_variable changed_;
};

}  // namespace

// The jobs that nobody has begun, oldest first.
class JobQueue {
  public:
    std::size_t size() const { return size_; }

    void add(Job& job) {
        std::lock_guard hold(lock_);
        jobs_.push_back(&job);
        ++size_;
    }

    // False if it has been begun.
    bool withdraw(Job& job) {
        std::lock_guard hold(lock_);
        const bool found = std::erase(jobs_, &job);
        size_ -= found;
        return found;
    }

    // False if there is none.
    bool run_oldest() {
        std::unique_lock hold(lock_);
        if (jobs_.empty()) return false;
        Job& job = *jobs_.front();
        jobs_.pop_front();
        --size_;
        hold.unlock();
        job.error_ = attempt(std::ref(job.work_));
        job.done_ = true;
        job_done.notify();
        return true;
    }

    Signal job_done;

  private:
    SpinLock lock_;
    std::deque<Job*> jobs_;
    std::atomic<std::size_t> size_{0};
};

namespace {

// One thread, which takes the task that it is offered, or else a job.
class alignas(128) Worker {
  public:
    Worker(int number, JobQueue& jobs) : number_(number), jobs_(jobs) {
        std::thread([this] { serve(); }).detach();
    }

    void offer(const std::function<void(int)>& task) {
        task_ = &task;
        state_ = offered;
        wake();
    }
    void wake() { signal_.notify(); }

    // Waits for the task, or does it if the worker has not begun.
    std::exception_ptr finish() {
        if (leave_offered(idle)) return run_task();
        signal_.wait_until([&] { return state_ == idle; });
        return std::exchange(error_, nullptr);
    }

  private:
    enum State { idle, offered, running };

    [[noreturn]] void serve() {
        FlushDenormals flush;
        for (;;) {
            signal_.wait_until([&] { return state_ == offered || has_job(); });
            if (leave_offered(running)) {
                error_ = run_task();
                state_ = idle;
                signal_.notify();
            } else if (has_job()) {
                jobs_.run_oldest();
            }
        }
    }

    bool has_job() const { return jobs_.size() && number_ < wanted_threads; }
    bool leave_offered(State next) {
        State expected = offered;
        return state_.compare_exchange_strong(expected, next);
    }
    std::exception_ptr run_task() {
        return attempt([&] { (*task_)(number_); });
    }

    const int number_;
    JobQueue& jobs_;
    const std::function<void(int)>* task_ = nullptr;
    std::exception_ptr error_;
    std::atomic<State> state_{idle};
    Signal signal_;
};

// Never destroyed: the workers sleep until the process ends.
struct ThreadPool {
    std::mutex in_use;  // by one thread at a time, which may then start workers and offer them tasks
    std::vector<std::unique_ptr<Worker>> workers;
    alignas(128) JobQueue jobs;

    void start_workers(int count) {
        while (int(workers.size()) < count) workers.push_back(std::make_unique<Worker>(int(workers.size()) + 1, jobs));
    }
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

bool is_in_task() { return in_task; }

void in_parallel(int count, const std::function<void(int)>& task) {
    if (count == 1) return task(0);
    const auto run_here = [&](int number) { return attempt([&] { task(number); }); };
    const std::unique_lock hold(pool->in_use, std::try_to_lock);
    const int others = hold ? count - 1 : 0;
    if (hold) pool->start_workers(others);
    for (int i = 0; i < others; ++i) pool->workers[i]->offer(task);
    std::exception_ptr error = run_here(0);
    for (int number = 1; number < count; ++number) {
        const std::exception_ptr next = hold ? pool->workers[number - 1]->finish() : run_here(number);
        if (!error) error = next;
    }
    if (error) std::rethrow_exception(error);
}

Job::Job(std::function<void()> work) : work_(std::move(work)) {
    const std::unique_lock hold(pool->in_use, std::try_to_lock);
    const int wanted = hold ? std::min(int(pool->jobs.size()) + 1, wanted_threads - 1) : 0;
    if (hold) pool->start_workers(wanted);
    pool->jobs.add(*this);
    for (int i = 0; i < wanted; ++i) pool->workers[i]->wake();
}

Job::~Job() {
    if (!done_ && !pool->jobs.withdraw(*this)) wait();
}

void Job::finish() {
    if (!done_ && pool->jobs.withdraw(*this)) {
        done_ = true;
        return work_();
    }
    while (!done_ && pool->jobs.run_oldest()) continue;  // rather than stand idle
    wait();
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void Job::wait() const {
    pool->jobs.job_done.wait_until([&] { return done_.load(); });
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
