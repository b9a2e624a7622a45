#include "system/pages.h"

#include <cstdint>
#include <new>

#if defined(_WIN32)
#include <windows.h>
#else
#include <sys/mman.h>
#endif

namespace plait {

#if defined(_WIN32)

namespace {

void* allocated(void* start, std::size_t bytes, DWORD how) {
    if (void* memory = VirtualAlloc(start, bytes, how, PAGE_READWRITE)) return memory;
    throw std::bad_alloc();
}

}  // namespace

void* map_pages(std::size_t bytes) { return allocated(nullptr, bytes, MEM_RESERVE | MEM_COMMIT); }
void unmap_pages(void* start, std::size_t) { VirtualFree(start, 0, MEM_RELEASE); }

// Unlocking pages that are not locked takes them out of the working set.
void discard_pages(void* start, std::size_t bytes) {
    if (VirtualAlloc(start, bytes, MEM_RESET, PAGE_READWRITE)) VirtualUnlock(start, bytes);
}

void* reserve_pages(std::size_t bytes) { return allocated(nullptr, bytes, MEM_RESERVE); }
void commit_pages(void* start, std::size_t bytes) { allocated(start, bytes, MEM_COMMIT); }

#else

namespace {

char* mapped(std::size_t bytes, int flags) {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    return static_cast<char*>(memory);
}

}  // namespace

// Only what starts on a multiple of the huge page's size can be given one.
void* map_pages(std::size_t bytes) {
    char* memory = mapped(bytes + huge_page, 0);
    const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(memory) % huge_page;
    char* start = memory + skipped;
    if (skipped) munmap(memory, skipped);
    munmap(start + bytes, huge_page - skipped);
#if defined(MADV_HUGEPAGE)
    madvise(start, bytes, MADV_HUGEPAGE);
#endif
    return start;
}

void unmap_pages(void* start, std::size_t bytes) { munmap(start, bytes); }
void discard_pages(void* start, std::size_t bytes) { madvise(start, bytes, MADV_DONTNEED); }
void* reserve_pages(std::size_t bytes) { return mapped(bytes, MAP_NORESERVE); }
void commit_pages(void*, std::size_t) {}

#endif

}  // namespace plait
