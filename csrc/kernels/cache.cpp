#include "cache.h"

#include <algorithm>

#if defined(_WIN32)
#include <windows.h>

#include <vector>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#else
#include <unistd.h>
#endif

namespace plait {
namespace {

// In bytes; zero or less where the system does not say.
struct CacheSizes {
    Index first, second;
};

CacheSizes cache_bytes() {
    CacheSizes bytes{};
#if defined(_WIN32)
    DWORD size = 0;
    GetLogicalProcessorInformation(nullptr, &size);
    std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(size / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
    GetLogicalProcessorInformation(parts.data(), &size);
    for (const auto& part : parts)
        if (part.Relationship == RelationCache && part.Cache.Type != CacheInstruction && part.Cache.Level <= 2)
            (part.Cache.Level == 1 ? bytes.first : bytes.second) = part.Cache.Size;
#elif defined(__APPLE__)
    std::size_t size = sizeof(Index);
    sysctlbyname("hw.l1dcachesize", &bytes.first, &size, nullptr, 0);
    sysctlbyname("hw.l2cachesize", &bytes.second, &size, nullptr, 0);
#elif defined(_SC_LEVEL2_CACHE_SIZE)
    bytes = {sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)};
#endif
    return bytes;
}

// A cache of more than the limit is shared by several cores.
Index floats_in(Index bytes, Index usual_kilobytes, Index most_kilobytes) {
    const Index kilobytes = bytes > 0 ? bytes / 1024 : usual_kilobytes;
    return std::clamp(kilobytes, usual_kilobytes / 2, most_kilobytes) * 1024 / Index(sizeof(float));
}

struct Queue {
    static constexpr Index capacity = 1024;

    const float* pieces[capacity];
    Prefetches waiting{pieces, pieces};
};

// Inlined, the address would be looked up again at each use.
[[gnu::noinline]] Queue& this_threads_queue() {
    thread_local Queue queue;
    return queue;
}

}  // namespace

const ProductBlocks product_blocks = {floats_in(cache_bytes().first, 32, deepest_slice / 16) / 16,
                                      floats_in(cache_bytes().second, 512, 2048) / 2};

Index slice_depth(Index k) {
    if (k <= product_blocks.depth) return k + k % 2;
    const Index slices = (k + product_blocks.depth - 1) / product_blocks.depth;
    return (k + 2 * slices - 1) / (2 * slices) * 2;
}

// Each block costs a pass over the other operand, so a matrix that nearly fits is not cut.
Index block_width(Index n, Index depth, Index panel) {
    const Index panels = (n + panel - 1) / panel;
    if (n * depth <= product_blocks.floats + product_blocks.floats / 4) return panels * panel;
    const Index most = std::max<Index>(1, product_blocks.floats / depth / panel), blocks = (panels + most - 1) / most;
    return (panels + blocks - 1) / blocks * panel;
}

Prefetches& queued_prefetches() { return this_threads_queue().waiting; }

void queue_prefetch(const float* from, Index count) {
    Queue& queue = this_threads_queue();
    const Index length = queue.waiting.end - queue.pieces;
    const Index added =
        std::min((count + Prefetches::piece_floats - 1) / Prefetches::piece_floats, Queue::capacity - length);
    for (Index i = 0; i < added; ++i) queue.pieces[length + i] = from + i * Prefetches::piece_floats;
    queue.waiting.end += added;
}

void clear_prefetches() {
    Queue& queue = this_threads_queue();
    queue.waiting = {queue.pieces, queue.pieces};
}

}  // namespace plait
