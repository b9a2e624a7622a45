#include "executor/buffer.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "system/threads.h"
#include "weights/weights.h"

namespace plait {
namespace {

constexpr std::size_t least_worth_moving = 2048;

SpinLock lock;
auto& thinned = *new std::unordered_set<Buffer*>;
std::atomic<std::size_t> thinned_total{0};

Buffer* allocate(Index floats, std::size_t owners, Index claims) {
    const std::size_t head = round_up(sizeof(Buffer) + owners * sizeof(Node*), 64);
    std::size_t bytes = head + std::size_t(floats) * sizeof(float);
    char* memory = static_cast<char*>(take(bytes));
    Node** seats = reinterpret_cast<Node**>(memory + sizeof(Buffer));
    return new (memory)
        Buffer{Count(claims), claims, bytes, reinterpret_cast<float*>(memory + head), {seats, owners}, false};
}

void note_thinned(Buffer* buffer) {
    std::lock_guard hold(lock);
    if (buffer->thinned.exchange(true)) return;
    thinned.insert(buffer);
    thinned_total += buffer->bytes;
}

void give_up(Buffer* buffer, Index claims) {
    if (buffer->claims.add(-claims) != 0) return;
    if (buffer->thinned) {
        std::lock_guard hold(lock);
        thinned.erase(buffer);
        thinned_total -= buffer->bytes;
    }
    give_back(buffer, buffer->bytes);
}

void rehouse(Node& node) {
    Buffer* old = node.buffer;
    const std::int32_t seat = node.seat;
    std::vector<const float*> arrays;
    for (int k = 0; k < node.kept_count(); ++k) arrays.push_back(node.kept(k));
    Node* const only[] = {&node};
    house(only);
    for (int k = 0; k < node.kept_count(); ++k) std::copy_n(arrays[k], node.kept_size(k), node.kept(k));
    for (Value& output : node.outputs)
        if (output.weights) output.weights->forget_packings();  // they know the matrix by its address
    old->owners[seat] = nullptr;
    give_up(old, 1 + node.floats);
}

}  // namespace

void house(std::span<Node* const> nodes) {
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
        nodes[i]->seat = std::int32_t(i);
    }
}

void vacate(Node& node) {
    Buffer* buffer = std::exchange(node.buffer, nullptr);
    if (!buffer) return;
    buffer->owners[node.seat] = nullptr;
    const Index left = buffer->claims.get() - 1 - node.floats;
    if (left > 0 && left < buffer->full / 4 && buffer->bytes >= least_worth_moving && !buffer->thinned)
        note_thinned(buffer);
    give_up(buffer, 1 + node.floats);
}

Buffer* make_buffer(Index floats) { return allocate(floats, 0, 1); }

std::size_t thinned_bytes() { return thinned_total; }

void rehouse_survivors() {
    for (Buffer* buffer : std::vector(thinned.begin(), thinned.end()))
        for (Node* node : std::vector(buffer->owners.begin(), buffer->owners.end()))
            if (node) rehouse(*node);
}

}  // namespace plait
