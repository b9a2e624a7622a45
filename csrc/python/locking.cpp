#include "python/locking.h"

#include <nanobind/nanobind.h>

#include <chrono>
#include <stdexcept>
#include <thread>

#include "executor/executor.h"
#include "system/threads.h"

namespace nb = nanobind;
using namespace std::chrono_literals;

namespace plait::python {
namespace {

int writing = 0;
thread_local int writing_here = 0;
thread_local PyThreadState* released = nullptr;  // set while this thread computes
thread_local std::chrono::steady_clock::time_point next_signal_check;

// When the interpreter is closing, it ends a daemon thread that asks for the GIL by unwinding its
// stack, which would abort the process. The thread sleeps instead, as it does in Python 3.14.
void take_gil(PyThreadState* state) {
    struct Sleeper {
        bool unwinding = true;
        ~Sleeper() {
            while (unwinding) std::this_thread::sleep_for(1h);
        }
    } sleeper;
    PyEval_RestoreThread(state);
    sleeper.unwinding = false;
}

void check_signals() {
    if (std::chrono::steady_clock::now() < next_signal_check) return;
    FlushDenormals as_python_expects(false);
    take_gil(released);
    const std::exception_ptr cause = PyErr_CheckSignals() ? std::make_exception_ptr(nb::python_error()) : nullptr;
    PyEval_SaveThread();
    next_signal_check = std::chrono::steady_clock::now() + 50ms;
    if (cause) throw Interrupted{cause};
}

}  // namespace

void wait_until(const std::function<bool()>& condition) {
    if (released)
        throw std::runtime_error(
            "plait is in the middle of a computation: a custom op or a signal handler cannot start another");
    while (!condition()) {
        PyThreadState* state = PyEval_SaveThread();
        std::this_thread::sleep_for(50us);
        take_gil(state);
        if (PyErr_CheckSignals()) throw nb::python_error();
    }
}

void wait_for_writers() {
    wait_until([] { return writing == writing_here; });
}

void compute(const std::function<void()>& work) {
    std::exception_ptr error;
    ++threads_computing;
    next_signal_check = std::chrono::steady_clock::now() + 50ms;
    poll_hook = check_signals;
    released = PyEval_SaveThread();
    try {
        FlushDenormals flush;
        work();
    } catch (const Interrupted& interruption) {
        error = interruption.cause;
    } catch (...) {
        error = std::current_exception();
    }
    take_gil(std::exchange(released, nullptr));
    poll_hook = nullptr;
    --threads_computing;
    if (error) std::rethrow_exception(error);
}

Exclusive::Exclusive() {
    wait_for_writers();
    ++writing;
    ++writing_here;
    try {
        wait_until(no_thread_computes);
    } catch (...) {
        --writing;
        --writing_here;
        throw;
    }
}

Exclusive::~Exclusive() {
    --writing;
    --writing_here;
}

void after_fork_in_child() {
    forget_workers();
    threads_computing = released != nullptr;
    writing = writing_here;
}

}  // namespace plait::python
