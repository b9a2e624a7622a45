// A vector that allocates nothing while it is short.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

namespace plait {

template <class T, std::size_t room = 32>
class ShortVector {
  public:
    ShortVector() {}
    ShortVector(const ShortVector&) = delete;

    void resize(std::size_t size) {
        reserve(size);
        size_ = size;
    }
    void reserve(std::size_t size) {
        if (size > capacity_) grow(size);
    }
    void push_back(T item) {
        if (size_ == capacity_) grow(size_);
        data_[size_++] = item;
    }
    std::size_t size() const { return size_; }
    T& operator[](std::size_t i) { return data_[i]; }
    T* data() { return data_; }
    std::span<T> span() { return {data_, size_}; }

  private:
    [[gnu::cold]] void grow(std::size_t size) {
        capacity_ = 2 * size;
        auto larger = std::make_unique<T[]>(capacity_);
        std::copy_n(data_, size_, larger.get());
        heap_ = std::move(larger);
        data_ = heap_.get();
    }

    T inline_[room];
    T* data_ = inline_;
    std::size_t size_ = 0, capacity_ = room;
    std::unique_ptr<T[]> heap_;
};

}  // namespace plait
