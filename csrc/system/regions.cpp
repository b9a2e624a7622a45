#include "system/regions.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>

#include "system/pages.h"
#include "system/threads.h"

namespace plait {
namespace {

using Address = std::uintptr_t;

constexpr std::size_t region_bytes = 4 * huge_page;  // blocks smaller than a huge page are cut from regions
constexpr std::size_t stretch = 128 << 10;  // pages go back this many at a time, with the last block among them

// The unused ranges of the regions. Neighbours are always merged.
SpinLock lock;
auto& by_address = *new std::map<Address, std::size_t>;
auto& by_size = *new std::set<std::pair<std::size_t, Address>>;

Address align_down(Address address, std::size_t unit) { return address / unit * unit; }
Address align_up(Address address, std::size_t unit) { return align_down(address + unit - 1, unit); }
void* pointer(Address address) { return reinterpret_cast<void*>(address); }

void add_range(Address start, Address end) {
    if (start == end) return;
    by_address.emplace(start, end - start);
    by_size.emplace(end - start, start);
}

// Gives its end.
Address remove_range(Address start) {
    const std::size_t bytes = by_address.extract(start).mapped();
    by_size.erase({bytes, start});
    return start + bytes;
}

}  // namespace

void* from_system(std::size_t bytes, std::size_t alignment) {
    if (bytes >= huge_page) return map_pages(align_up(bytes, stretch));
    std::lock_guard hold(lock);
    const auto best = by_size.lower_bound({bytes + alignment - 64, 0});
    const bool is_new = best == by_size.end();
    const Address start = is_new ? reinterpret_cast<Address>(map_pages(region_bytes)) : best->second;
    const Address end = is_new ? start + region_bytes : remove_range(start);
    const Address block = align_up(start, alignment);
    add_range(start, block);
    add_range(block + bytes, end);
    return pointer(block);
}

void to_system(void* memory, std::size_t bytes) {
    if (bytes >= huge_page) return unmap_pages(memory, align_up(bytes, stretch));
    std::lock_guard hold(lock);
    const auto block = reinterpret_cast<Address>(memory);
    Address start = block, end = block + bytes;
    if (by_address.contains(end)) end = remove_range(end);
    if (auto before = by_address.lower_bound(start); before != by_address.begin()) {
        --before;
        if (before->first + before->second == start) remove_range(start = before->first);
    }
    add_range(start, end);
    const Address first_unused = std::max(align_up(start, stretch), align_down(block, stretch));
    const Address last_unused = std::min(align_down(end, stretch), align_up(block + bytes, stretch));
    if (first_unused < last_unused) discard_pages(pointer(first_unused), last_unused - first_unused);
}

}  // namespace plait
