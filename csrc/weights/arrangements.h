// Copies of some weights in the forms that products over windows read. Each is made at most once for each change.
#pragma once

#include <array>
#include <map>
#include <mutex>

#include "system/memory.h"
#include "system/threads.h"

namespace plait {

class Arrangements {
  public:
    using Key = std::pair<const float*, std::array<Index, 6>>;  // where the weights are, and what is made of them

    // If there is no such copy yet, `fill(memory)` makes it.
    template <class Fill>
    float* get(const Key& key, Index floats, Fill fill) {
        std::lock_guard hold(lock_);
        if (const auto known = copies_.find(key); known != copies_.end()) return known->second.data();
        Block copy(floats);
        fill(copy.data());
        return copies_.emplace(key, std::move(copy)).first->second.data();
    }

    void clear() { copies_.clear(); }

  private:
    SpinLock lock_;
    std::map<Key, Block> copies_;
};

}  // namespace plait
