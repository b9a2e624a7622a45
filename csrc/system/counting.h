// Reference counts that are atomic only when they have to be.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace plait {

// The threads that are at work without the GIL. It changes only with the GIL held.
inline std::atomic<int> threads_computing{0};

// If none is, the caller holds the GIL and no other thread can touch a node. An atomic instruction would
// then do nothing but make the processor wait for one cache miss after another.
inline bool no_thread_computes() { return threads_computing.load(std::memory_order_relaxed) == 0; }

class Count {
  public:
    explicit Count(std::int64_t start = 0) : count_(start) {}

    std::int64_t get() const { return count_.load(std::memory_order_relaxed); }

    // Both give the new count.
    std::int64_t add(std::int64_t amount) {
        return no_thread_computes() ? add_nonatomic(amount)
                                    : count_.fetch_add(amount, std::memory_order_acq_rel) + amount;
    }
    std::int64_t add_nonatomic(std::int64_t amount) {
        const std::int64_t sum = get() + amount;
        count_.store(sum, std::memory_order_relaxed);
        return sum;
    }

  private:
    std::atomic<std::int64_t> count_;
};

// Like std::shared_ptr<const T>, with such a count.
template <class T>
class Shared {
  public:
    Shared() = default;
    explicit Shared(T item) : box_(new Box{Count(1), std::move(item)}) {}
    Shared(const Shared& other) : box_(other.box_) {
        if (box_) box_->references.add(1);
    }
    Shared(Shared&& other) noexcept : box_(std::exchange(other.box_, nullptr)) {}
    Shared& operator=(Shared other) noexcept {
        std::swap(box_, other.box_);
        return *this;
    }
    ~Shared() {
        if (box_ && box_->references.add(-1) == 0) delete box_;
    }

    explicit operator bool() const { return box_; }
    const T& operator*() const { return box_->item; }
    const T* operator->() const { return &box_->item; }

  private:
    struct Box {
        Count references;
        const T item;
    };
    Box* box_ = nullptr;
};

}  // namespace plait
