#include "graph/repeats.h"

#include <bit>
#include <vector>

namespace plait {
namespace {

constexpr Index most_ids = 32;  // a longer list is a sentence, and seldom comes twice

// A hash table with linear probing, which allocates nothing for an entry. It is at most half full.
class Originals {
  public:
    Node* find(std::uint64_t key) const { return entries_[slot_of(key)].node; }

    void add(std::uint64_t key, Node* node) {
        if (2 * (count_ + 1) > entries_.size())
            for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(2 * entries_.size())))
                if (entry.node) entries_[slot_of(entry.key)] = entry;
        entries_[slot_of(key)] = {key, node};
        ++count_;
    }

    // The entries that follow it may have been pushed past it, so they are placed again.
    void remove(std::uint64_t key) {
        std::size_t slot = slot_of(key);
        entries_[slot] = {};
        while (entries_[slot = wrapped(slot + 1)].node) {
            const Entry entry = std::exchange(entries_[slot], {});
            entries_[slot_of(entry.key)] = entry;
        }
        if (--count_ == 0 && entries_.size() > most_kept) entries_ = std::vector<Entry>(fewest);
    }

  private:
    static constexpr std::size_t fewest = 256, most_kept = 1 << 16;
    struct Entry {
        std::uint64_t key;
        Node* node;
    };

    std::size_t wrapped(std::size_t slot) const { return slot & (entries_.size() - 1); }
    std::size_t slot_of(std::uint64_t key) const {
        std::size_t slot = wrapped(key);
        while (entries_[slot].node && entries_[slot].key != key) slot = wrapped(slot + 1);
        return slot;
    }

    std::vector<Entry> entries_ = std::vector<Entry>(fewest);
    std::size_t count_ = 0;
};
auto& originals = *new Originals;

bool is_few_ids(const Value& value) {
    return value.node->kind == Node::leaf && value.type.dtype == DType::integer && value.size <= most_ids;
}

}  // namespace

std::uint64_t repeat_key(const Program& program, std::span<Value* const> inputs, const Index* integers,
                         Recording recording) {
    bool has_rows = program.looks_up;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (program.inputs[i].shared || is_few_ids(*inputs[i])) continue;
        if (!inputs[i]->node->is_lookup) return 0;
        has_rows = true;
    }
    if (!has_rows || !program.pure || !recording.batched) return 0;
    std::uint64_t key = mix(0, program.serial << 1 | recording.gradients);
    key = mix(key, std::hash<std::thread::id>{}(std::this_thread::get_id()));
    for (const Value* input : inputs) {
        if (!is_few_ids(*input))
            key = mix(key, identity(*input) << 1 | input->requires_grad);
        else
            for (const float id : std::span(input->data, input->size)) key = mix(key, std::bit_cast<std::uint32_t>(id));
    }
    for (int i = 1; i <= program.variables; ++i) key = mix(key, std::uint64_t(integers[i]));
    return key;
}

Node* find_original(std::uint64_t key) { return originals.find(key); }

void remember_original(std::uint64_t key, Node& node) {
    originals.add(key, &node);
    node.repeat_key = key;
}

void forget_original(Node& node) { originals.remove(std::exchange(node.repeat_key, 0)); }

}  // namespace plait
