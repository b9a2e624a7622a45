#include "system/memory.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <new>

#include "system/regions.h"
#include "system/slabs.h"
#include "system/threads.h"

namespace plait {
namespace {

#if defined(PLAIT_SANITIZE)
constexpr bool pooling = false;
#else
constexpr bool pooling = true;
#endif
constexpr std::size_t pool_cap = 384 << 20;
constexpr std::size_t most_spare = 128 << 20;  // what the pool may add to the peak of memory in use
constexpr std::size_t largest = std::size_t(1) << 44;

// Sizes go up by four classes to each doubling.
int class_of(std::size_t bytes) {
    const std::size_t last_line = (bytes - 1) / 64;
    const int shift = int(std::bit_width(last_line)) - 3;
    return 4 * shift + int(last_line >> shift);
}

std::size_t size_of(int size_class) { return (std::size_t(size_class % 4 + 5) << (size_class / 4 - 1)) * 64; }

struct FreeBlock {
    FreeBlock* next;
};

struct FreeList {
    FreeBlock* blocks = nullptr;
    std::uint64_t last_wanted = 0;
};

SpinLock lock;
FreeList free_lists[160];
MemoryUse use;
std::uint64_t requests = 0;

// Under a sanitizer, so that each block has bounds of its own.
void* from_heap(std::size_t bytes) {
    if (void* memory = operator new(bytes, std::align_val_t(64), std::nothrow)) return memory;
    throw std::bad_alloc();
}

// The sizes that were wanted longest ago go first.
void trim_pool(std::size_t most) {
    while (use.pooled > most) {
        FreeList* stalest = nullptr;
        for (FreeList& list : free_lists)
            if (list.blocks && (!stalest || list.last_wanted < stalest->last_wanted)) stalest = &list;
        const std::size_t bytes = size_of(int(stalest - free_lists));
        while (stalest->blocks && use.pooled > most) {
            to_system(std::exchange(stalest->blocks, stalest->blocks->next), bytes);
            use.pooled -= bytes;
        }
    }
}

}  // namespace

void* pool_allocate(std::size_t& bytes) {
    if (pooling && bytes <= largest_slab_block) {
        bytes = round_up(Index(std::max<std::size_t>(bytes, 1)), 64);
        return slab_allocate(bytes);
    }
    if (bytes > largest) throw std::bad_alloc();
    if (pooling) {
        const int wanted = class_of(bytes);
        // Batches differ in size, so a large request makes do with a block up to twice as big.
        const int roomiest = bytes < 4096 ? wanted : wanted + 4;
        std::lock_guard hold(lock);
        for (int size_class = wanted; size_class <= roomiest; ++size_class) {
            FreeList& list = free_lists[size_class];
            if (!list.blocks) continue;
            list.last_wanted = ++requests;
            bytes = size_of(size_class);
            use.pooled -= bytes;
            use.in_use += bytes;
            return std::exchange(list.blocks, list.blocks->next);
        }
        free_lists[wanted].last_wanted = ++requests;
        bytes = size_of(wanted);
        trim_pool(std::max(most_spare + bytes, use.pooled) - bytes);
    }
    void* memory = pooling ? from_system(bytes) : from_heap(bytes);
    std::lock_guard hold(lock);
    use.in_use += bytes;
    return memory;
}

void pool_free(void* memory, std::size_t bytes) {
    if (pooling && bytes <= largest_slab_block) return slab_free(memory);
    std::lock_guard hold(lock);
    use.in_use -= bytes;
    if (!pooling) return operator delete(memory, std::align_val_t(64));
    if (bytes > pool_cap) return to_system(memory, bytes);
    FreeList& list = free_lists[class_of(bytes)];
    list.blocks = new (memory) FreeBlock{list.blocks};
    use.pooled += bytes;
    if (use.pooled > pool_cap) trim_pool(pool_cap - pool_cap / 16);
}

MemoryUse memory_use() {
    const std::size_t small = slab_bytes_in_use();
    std::lock_guard hold(lock);
    return {use.in_use + small, use.pooled};
}

Scratch::Stack& Scratch::this_threads_stack() {
    thread_local Stack stack;
    return stack;
}

Scratch::Scratch() : stack_(this_threads_stack()), mark_(stack_.used) {}

}  // namespace plait
