#include "system/slabs.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <new>

#include "system/counting.h"
#include "system/regions.h"
#include "system/threads.h"

namespace plait {
namespace {

constexpr std::size_t line = 64, slab_bytes = 64 << 10, most_spare_slabs = 256;

// The head of a stretch of memory that is aligned to its size, and cut into blocks of one size.
struct alignas(line) Slab {
    Slab *previous, *next;  // among those with room
    std::uint32_t block_bytes, capacity, used;
    std::uint32_t first_word;                       // no word of `is_free` before it has a bit set
    std::uint64_t is_free[slab_bytes / line / 64];  // a bit for the line at which each free block starts
};

SpinLock lock;
Slab* with_room[largest_slab_block / line + 1];  // a list for each size of block
Slab* spare;
std::size_t spare_count, bytes_taken;

std::unique_lock<SpinLock> hold_lock() {
    return no_thread_computes() ? std::unique_lock<SpinLock>() : std::unique_lock(lock);
}

void link(Slab* slab) {
    Slab*& first = with_room[slab->block_bytes / line];
    slab->previous = nullptr;
    slab->next = std::exchange(first, slab);
    if (slab->next) slab->next->previous = slab;
}

void unlink(Slab* slab) {
    Slab*& incoming = slab->previous ? slab->previous->next : with_room[slab->block_bytes / line];
    incoming = slab->next;
    if (slab->next) slab->next->previous = slab->previous;
}

void mark_free(Slab& slab, std::size_t offset) {
    const auto word = std::uint32_t(offset / line / 64);
    slab.is_free[word] |= std::uint64_t(1) << (offset / line % 64);
    slab.first_word = std::min(slab.first_word, word);
}

void add_slab(std::size_t block_bytes) {
    void* memory = spare;
    if (spare) {
        spare = spare->next;
        --spare_count;
    } else {
        memory = from_system(slab_bytes, slab_bytes);
    }
    Slab* slab = new (memory) Slab{.block_bytes = std::uint32_t(block_bytes)};
    for (std::size_t offset = sizeof(Slab); offset + block_bytes <= slab_bytes; offset += block_bytes) {
        mark_free(*slab, offset);
        ++slab->capacity;
    }
    link(slab);
}

}  // namespace

void* slab_allocate(std::size_t bytes) {
    const auto hold = hold_lock();
    if (!with_room[bytes / line]) add_slab(bytes);
    Slab* slab = with_room[bytes / line];
    while (!slab->is_free[slab->first_word]) ++slab->first_word;
    std::uint64_t& word = slab->is_free[slab->first_word];
    const std::size_t offset = (slab->first_word * 64 + std::countr_zero(word)) * line;
    word &= word - 1;
    if (++slab->used == slab->capacity) unlink(slab);
    bytes_taken += bytes;
    char* block = reinterpret_cast<char*>(slab) + offset;
    for (std::size_t at = 0; at < bytes; at += line)
        __builtin_prefetch(block + 2 * bytes + at, 1);  // one soon to be taken
    return block;
}

void slab_free(void* block) {
    const auto hold = hold_lock();
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(block) % slab_bytes;
    Slab* slab = reinterpret_cast<Slab*>(static_cast<char*>(block) - offset);
    mark_free(*slab, offset);
    bytes_taken -= slab->block_bytes;
    if (slab->used-- == slab->capacity) link(slab);
    if (slab->used || (!slab->previous && !slab->next)) return;
    unlink(slab);
    if (spare_count == most_spare_slabs) return to_system(slab, slab_bytes);
    slab->next = std::exchange(spare, slab);
    ++spare_count;
}

std::size_t slab_bytes_in_use() {
    const auto hold = hold_lock();
    return bytes_taken;
}

}  // namespace plait
