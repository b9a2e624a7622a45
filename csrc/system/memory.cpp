#include "system/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>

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
constexpr std::size_t most_spare = 128 << 20;   // what the pool may add to the peak of memory in use
constexpr std::size_t mapped_from = 128 << 10;  // malloc would keep or return blocks this large at its whim
constexpr std::size_t huge_page = 2 << 20;
constexpr std::size_t largest = std::size_t(1) << 44;

// Sizes go up by four steps to each doubling.
int class_of(std::size_t bytes) {
    const std::size_t last_line = (bytes - 1) / 64;
    const int shift = int(std::bit_width(last_line)) - 3;
    return 4 * shift + int(last_line >> shift);
}

std::size_t size_of(int size_class) { return (std::size_t(size_class % 4 + 5) << (size_class / 4 - 1)) * 64; }

struct FreeBlock {
    FreeBlock* next;
};

struct Shelf {
    FreeBlock* blocks = nullptr;
    std::uint64_t last_wanted = 0;
};

SpinLock lock;
Shelf shelves[160];
MemoryUse use;
std::uint64_t requests = 0;

void* from_system(std::size_t bytes) {
    void* memory = nullptr;
    if (bytes < mapped_from || !pooling) {
        if (posix_memalign(&memory, 64, bytes)) throw std::bad_alloc();
        return memory;
    }
    memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
#if defined(MADV_HUGEPAGE)
    if (bytes >= huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

void to_system(void* memory, std::size_t bytes) {
    if (bytes < mapped_from || !pooling)
        std::free(memory);
    else
        munmap(memory, bytes);
}

// The sizes that were wanted longest ago go first.
void trim_pool(std::size_t most) {
    while (use.pooled > most) {
        Shelf* stalest = nullptr;
        for (Shelf& shelf : shelves)
            if (shelf.blocks && (!stalest || shelf.last_wanted < stalest->last_wanted)) stalest = &shelf;
        const std::size_t bytes = size_of(int(stalest - shelves));
        while (stalest->blocks && use.pooled > most) {
            to_system(std::exchange(stalest->blocks, stalest->blocks->next), bytes);
            use.pooled -= bytes;
        }
    }
}

}  // namespace

void* take(std::size_t& bytes) {
    if (pooling && bytes <= largest_slab_block) return take_from_slab(bytes = round_up(Index(bytes + !bytes), 64));
    if (bytes > largest) throw std::bad_alloc();
    if (pooling) {
        const int wanted = class_of(bytes);
        // Batches differ in size, so a large request makes do with a block up to twice as big.
        const int roomiest = bytes < 4096 ? wanted : wanted + 4;
        std::lock_guard hold(lock);
        for (int size_class = wanted; size_class <= roomiest; ++size_class) {
            Shelf& shelf = shelves[size_class];
            if (!shelf.blocks) continue;
            shelf.last_wanted = ++requests;
            bytes = size_of(size_class);
            use.pooled -= bytes;
            use.in_use += bytes;
            return std::exchange(shelf.blocks, shelf.blocks->next);
        }
        shelves[wanted].last_wanted = ++requests;
        bytes = size_of(wanted);
        trim_pool(std::max(most_spare + bytes, use.pooled) - bytes);
    }
    void* memory = from_system(bytes);
    std::lock_guard hold(lock);
    use.in_use += bytes;
    return memory;
}

void give_back(void* memory, std::size_t bytes) {
    if (pooling && bytes <= largest_slab_block) return give_back_to_slab(memory);
    std::lock_guard hold(lock);
    use.in_use -= bytes;
    if (!pooling || bytes > pool_cap) return to_system(memory, bytes);
    Shelf& shelf = shelves[class_of(bytes)];
    shelf.blocks = new (memory) FreeBlock{shelf.blocks};
    use.pooled += bytes;
    if (use.pooled > pool_cap) trim_pool(pool_cap - pool_cap / 16);
}

MemoryUse memory_use() {
    const std::size_t small = bytes_taken_from_slabs();
    std::lock_guard hold(lock);
    return {use.in_use + small, use.pooled};
}

Scratch::Stack& Scratch::this_threads_stack() {
    thread_local Stack stack;
    return stack;
}

Scratch::Scratch() : stack_(this_threads_stack()), mark_(stack_.used) {}

}  // namespace plait
