// Whole pages of memory, as each operating system gives them.
#pragma once

#include <cstddef>

namespace plait {

constexpr std::size_t huge_page = 2 << 20;

// Memory in huge pages, where the system has them. `bytes` is a whole number of ordinary pages.
void* map_pages(std::size_t bytes);
void unmap_pages(void* start, std::size_t bytes);

// Lets the system have the memory behind some pages, until they are next written.
void discard_pages(void* start, std::size_t bytes);

// Addresses with no memory behind them, until `commit_pages`. They go back by `unmap_pages` too.
void* reserve_pages(std::size_t bytes);
void commit_pages(void* start, std::size_t bytes);

}  // namespace plait
