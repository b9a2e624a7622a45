// A readers-writer lock on the weights. Any number of threads may compute at once without the GIL; writing to
// weights and moving values wait until none does. All of this is called with the GIL held.
#pragma once

#include <functional>

namespace plait::python {

// Lets other threads run until `condition` holds. Ctrl-C ends the wait.
void wait_until(const std::function<bool()>& condition);

// Waits for other threads' writes. Call it before `compute`, and keep the GIL between the two.
void wait_for_writers();

// Runs `work` without the GIL, with denormals flushed, and lets signal handlers run now and then.
void compute(const std::function<void()>& work);

// While it lasts no other thread computes.
class Exclusive {
  public:
    Exclusive();
    Exclusive(const Exclusive&) = delete;
    ~Exclusive();
};

void after_fork_in_child();

}  // namespace plait::python
