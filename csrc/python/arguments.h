// Takes the arguments of a call apart into tensors, integers and a signature, as
// plait/_engine/arguments.py does when it traces.
#pragma once

#include <algorithm>
#include <memory>

#include "handle.h"

namespace plait::python {

// A vector that allocates nothing while it is short.
template <class T>
class ShortVector {
  public:
    ShortVector() {}
    ShortVector(const ShortVector&) = delete;

    void resize(std::size_t size) {
        if (size > capacity_) grow(size);
        size_ = size;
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
        auto larger = std::make_unique<T[]>(capacity_ = 2 * size);
        std::copy_n(data_, size_, larger.get());
        data_ = (heap_ = std::move(larger)).get();
    }

    T inline_[32];
    T* data_ = inline_;
    std::size_t size_ = 0, capacity_ = 32;
    std::unique_ptr<T[]> heap_;
};

class Arguments {
  public:
    // `statics` numbers the Python values that are part of a signature.
    explicit Arguments(nb::handle statics) : statics_(statics) { integers.push_back(1); }
    ~Arguments();

    // False if it finds a stand-in.
    bool add(PyObject* argument, int depth = 0) {
        if (!is_handle(argument)) return add_other(argument, depth);
        Value* value = reinterpret_cast<Handle*>(argument)->value;
        if (value) add_tensor(*value);
        return value;
    }
    void add_static(PyObject* argument);
    void add_input(Value& value);

    std::uint64_t signature = 0;
    ShortVector<Value*> inputs;  // each with a reference
    ShortVector<Index> integers;

  private:
    enum Mark : std::uint64_t { integer = 1, real, tuple, list, slice, singleton, other };

    void mark(Mark kind, std::uint64_t detail = 0) { signature = mix(signature, kind | detail << 3); }
    void add_tensor(Value& value);
    bool add_other(PyObject* argument, int depth);
    void add_real(double number);
    bool add_items(Mark kind, PyObject* sequence, int depth);

    nb::handle statics_;
};

// A leaf from a list of small ints, or null if the list holds anything else.
NodeRef ids_from_list(PyObject* list);

}  // namespace plait::python
