// Memory from the system, in huge pages where it has them. A step reads more small pages than the processor keeps the
// addresses of, and a matrix that is spread over them at random does not use all the sets of the cache.
#pragma once

#include <cstddef>

namespace plait {

// `bytes` is a whole number of cache lines, and `alignment` a power of two.
void* from_system(std::size_t bytes, std::size_t alignment = 64);
void to_system(void* memory, std::size_t bytes);

}  // namespace plait
