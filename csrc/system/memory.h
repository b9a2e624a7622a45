// Where memory comes from: a capped pool, so that each batch reuses the pages of the last.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/kernels.h"

namespace plait {

constexpr Index round_up(Index size, Index unit) { return (size + unit - 1) / unit * unit; }
constexpr Index cache_line_floats = 16;

// Asks for floats that will soon be needed. Past the first few lines, the processor sees the pattern itself.
inline void prefetch(const float* from, Index count, Index most = 2048) {
    for (Index i = 0; i < std::min(count, most); i += cache_line_floats) __builtin_prefetch(from + i, 0, 2);
}

// At least `bytes`, aligned to a cache line. `bytes` becomes the true size, which `pool_free` needs.
void* pool_allocate(std::size_t& bytes);
void pool_free(void* memory, std::size_t bytes);

struct MemoryUse {
    std::size_t in_use, pooled;
};
MemoryUse memory_use();

// Floats from the pool, uninitialised.
class Block {
  public:
    Block() = default;
    explicit Block(Index floats) : bytes_(std::size_t(floats) * sizeof(float)), data_(pool_allocate(bytes_)) {}
    Block(Block&& other) noexcept { *this = std::move(other); }
    Block& operator=(Block&& other) noexcept {
        std::swap(bytes_, other.bytes_);
        std::swap(data_, other.data_);
        return *this;
    }
    ~Block() {
        if (data_) pool_free(data_, bytes_);
    }
    float* data() const { return static_cast<float*>(data_); }

  private:
    std::size_t bytes_ = 0;
    void* data_ = nullptr;
};

// Uninitialised memory that lasts until the end of a scope. It comes off a stack that each thread
// has, so it is usually still in the cache. Only a thread's newest Scratch may be used.
class Scratch {
  public:
    Scratch();
    Scratch(const Scratch&) = delete;
    ~Scratch() { stack_.used = mark_; }

    template <class T>
    T* array(Index count) {
        const Index floats = round_up((count * Index(sizeof(T)) + 3) / 4, cache_line_floats);
        if (stack_.used + floats > Stack::capacity) return reinterpret_cast<T*>(large_.emplace_back(floats).data());
        float* start = stack_.block.data() + stack_.used;
        stack_.used += floats;
        return reinterpret_cast<T*>(start);
    }

  private:
    struct Stack {
#if defined(PLAIT_SANITIZE)
        static constexpr Index capacity = 0;  // each array gets bounds of its own
#else
        static constexpr Index capacity = 384 * 1024;
#endif
        Block block{capacity};
        Index used = 0;
    };
    static Stack& this_threads_stack();

    Stack& stack_;
    Index mark_;
    std::vector<Block> large_;
};

}  // namespace plait
