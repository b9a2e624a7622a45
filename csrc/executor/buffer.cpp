#include "executor/buffer.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "system/threads.h"
#include "weights/weights.h"

namespace plait {
namespace {

constexpr std::size_t least_worth_moving = 2048;
constexpr Index least_spare_rows = 8, most_spare_floats = 1 << 17;  // of an array that grows, while it is short

SpinLock lock;
auto& fragmented = *new std::unordered_set<Buffer*>;
std::atomic<std::size_t> fragmented_total{0};

Buffer* allocate(Index floats, std::size_t owners, Index references) {
    const std::size_t head = round_up(sizeof(Buffer) + owners * sizeof(Node*), 64);
    std::size_t bytes = head + std::size_t(floats) * sizeof(float);
    char* memory = static_cast<char*>(pool_allocate(bytes));
    Node** owner_list = reinterpret_cast<Node**>(memory + sizeof(Buffer));
    return new (memory) Buffer{Count(references),    references, bytes, reinterpret_cast<float*>(memory + head),
                               {owner_list, owners}, false};
}

void note_fragmented(Buffer* buffer) {
    std::lock_guard hold(lock);
    if (buffer->fragmented.exchange(true)) return;
    fragmented.insert(buffer);
    fragmented_total += buffer->bytes;
}

void drop_references(Buffer* buffer, Index references) {
    if (buffer->references.add(-references) != 0) return;
    if (buffer->fragmented) {
        std::lock_guard hold(lock);
        fragmented.erase(buffer);
        fragmented_total -= buffer->bytes;
    }
    pool_free(buffer, buffer->bytes);
}

void move_to_own_buffer(Node& node) {
    Buffer* old = node.buffer;
    const std::int32_t owner_index = node.owner_index;
    std::vector<const float*> arrays;
    for (int k = 0; k < node.kept_count(); ++k) arrays.push_back(node.kept(k));
    Node* const only[] = {&node};
    allocate_arrays(only);
    for (int k = 0; k < node.kept_count(); ++k) std::copy_n(arrays[k], node.kept_size(k), node.kept(k));
    for (Value& output : node.outputs)
        if (output.weights) output.weights->forget_packings();  // they know the matrix by its address
    old->owners[owner_index] = nullptr;
    drop_references(old, 1 + node.floats);
}

}  // namespace

void allocate_arrays(std::span<Node* const> nodes) {
    const int kinds = nodes[0]->kept_count();
    Index floats = 0;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        look_ahead(nodes, i);
        Node* node = nodes[i];
        node->floats = 0;
        for (int k = 0; k < kinds; ++k) node->floats += node->kept_size(k);
        floats += node->floats;
    }
    // Each kind starts on a cache line, and a spare line at the end lets kernels read whole vectors.
    Buffer* buffer = allocate(floats + kinds * cache_line_floats, nodes.size(), floats + Index(nodes.size()));
    Index used = 0;
    for (int k = 0; k < kinds; ++k) {
        used = round_up(used, cache_line_floats);
        for (Node* node : nodes) {
            node->kept(k) = buffer->data + used;
            used += node->kept_size(k);
        }
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        buffer->owners[i] = nodes[i];
        nodes[i]->buffer = buffer;
        nodes[i]->owner_index = std::int32_t(i);
    }
}

bool allocate_growing(Node& node) {
    const Value& first = *node.inputs[0];
    Value& whole = node.outputs[0];
    Buffer* buffer = first.node->buffer;
    Index end = first.size;
    const bool is_in_place =
        buffer && whole.size < buffer->capacity && buffer->filled.compare_exchange_strong(end, whole.size);
    if (is_in_place) {
        buffer->references.add(1);
    } else {
        const Index row = whole.size / std::max(1, whole.type.shape[0]);
        const Index capacity =
            whole.size + std::max(whole.size / 4, std::min(least_spare_rows * row, most_spare_floats)) + 1;
        buffer = allocate(capacity + cache_line_floats, 0, 1);
        buffer->capacity = capacity;
        buffer->filled = whole.size;
    }
    node.buffer = buffer;
    whole.data = buffer->data;
    return is_in_place;
}

void release_arrays(Node& node) {
    Buffer* buffer = std::exchange(node.buffer, nullptr);
    if (!buffer) return;
    if (buffer->capacity) return drop_references(buffer, 1);
    buffer->owners[node.owner_index] = nullptr;
    const Index left = buffer->references.get() - 1 - node.floats;
    if (left > 0 && left < buffer->full / 4 && buffer->bytes >= least_worth_moving && !buffer->fragmented)
        note_fragmented(buffer);
    drop_references(buffer, 1 + node.floats);
}

Buffer* make_buffer(Index floats) { return allocate(floats, 0, 1); }

std::size_t fragmented_bytes() { return fragmented_total; }

void compact_buffers() {
    for (Buffer* buffer : std::vector(fragmented.begin(), fragmented.end()))
        for (Node* node : std::vector(buffer->owners.begin(), buffer->owners.end()))
            if (node) move_to_own_buffer(*node);
}

}  // namespace plait
