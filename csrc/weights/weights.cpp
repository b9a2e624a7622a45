#include "weights/weights.h"

#include <algorithm>
#include <mutex>

#include "instructions/arithmetic.h"

namespace plait {
namespace {

constexpr Index worth_packing = 48;  // rows: fewer read the weights only a few times
constexpr std::size_t most_packings = 64;
constexpr Index work_of_a_call = 256;  // however little it adds

}  // namespace

void Weights::multiply_by(const Product& p) {
    if (frozen) return frozen->multiply_by(p);
    if (Packed* matrix = packed(p)) return multiply_packed(p, matrix->panels());
    if (can_read_in_place(p)) return multiply_packed(p, nullptr);
    multiply(p);
}

// Null if it is not worth keeping packed.
Packed* Weights::packed(const Product& p) {
    if (is_as_good_as_packed(p)) return nullptr;
    std::lock_guard hold(packing_);
    for (Packed& known : packed_) {
        if (!known.is_of(p)) continue;
        known.is_used = true;
        return &known;
    }
    if (packed_.size() == most_packings || (can_read_in_place(p) && p.m < worth_packing)) return nullptr;
    return &packed_.emplace_back(p);
}

void Weights::changed() {
    forget_packings();
    changed_at_ = next_serial();
}

std::list<Packed>& Weights::begin_update() {
    std::list<Packed> kept = std::exchange(packed_, {});
    changed();
    kept.remove_if([&](const Packed& copy) { return !copy.is_used || !copy.can_follow(value_.data, row_size()); });
    for (Packed& copy : kept) copy.is_used = false;
    packed_ = std::move(kept);
    return packed_;
}

void Weights::open_shards(int count) {
    if (shards_.empty()) shards_.emplace_back().terms = earlier_terms_;
    if (int(shards_.size()) < count) shards_.resize(count);
}

float* Weights::shard_gradient(int shard) {
    Block& own = shards_[shard].gradient;
    if (!own.data()) {
        own = Block(value_.size);
        std::fill_n(own.data(), value_.size, 0.f);
    }
    return own.data();
}

void Weights::expect_terms(int shard, Index terms, Index work) {
    shards_[shard].waiting.wait_for_worker();
    count_terms(shard, terms, work);
}

void Weights::count_terms(int shard, Index terms, Index work) {
    Shard& own = shards_[shard];
    own.work += work + work_of_a_call;
    // Setting aside is a pass over the whole gradient, so it waits until there has been more work than that.
    if (own.terms && own.terms + terms > longest_product_chain && own.work > value_.size) {
        own.waiting.wait_for_worker();
        own.subtotals.set_aside(shard ? own.gradient.data() : value_.gradient, value_.size);
        own.terms = 0;
        own.work = 0;
    }
    own.terms += terms;
    own.all_terms += terms;
}

void Weights::expect_row(int shard, Index row, float* sum, Index count) {
    touch_row(row);
    Shard& own = shards_[shard];
    own.waiting.wait_for_worker();
    ++own.all_terms;
    const bool is_long_already = earlier_terms_ > longest_product_chain && !own.subtotals.holds(sum, count);
    if (own.subtotals.is_due() || is_long_already) own.subtotals.set_aside(sum, count);
}

void Weights::add_product(int shard, const Product& p) {
    count_terms(shard, p.k, p.m * p.n * p.k);
    WaitingProducts& waiting = shards_[shard].waiting;
    const bool skips_zeros = is_sparse(p);
    if (!skips_zeros && waiting.add(p)) return;
    waiting.wait_for_worker();
    skips_zeros ? multiply_sparse(p) : multiply(p);
}

void Weights::close_shards() {
    for (Shard& shard : std::exchange(shards_, {})) {
        shard.waiting.finish();
        shard.subtotals.restore_all();
        if (has_gradient()) earlier_terms_ += shard.all_terms;
        if (shard.gradient.data()) add_into(value_.gradient, shard.gradient.data(), value_.size);
    }
}

void Weights::touch_no_rows() {
    if (!leaf_gradient_) {
        // calloc's pages take no memory until they are written, which suits a large embedding.
        leaf_gradient_.reset(std::calloc(std::size_t(value_.size + cache_line_floats), sizeof(float)));
        if (!leaf_gradient_) throw std::bad_alloc();
        value_.gradient = reinterpret_cast<float*>(round_up(reinterpret_cast<Index>(leaf_gradient_.get()), 64));
    }
    if (touched_ == Touched::nothing) touched_ = Touched::rows;
}

void Weights::touch_whole() {
    touch_no_rows();
    touched_ = Touched::whole;
}

void Weights::touch_row(Index row) {
    if (touched_ != Touched::rows) return;
    is_touched_.resize(std::size_t(value_.type.shape[0]));
    if (is_touched_[row]) return;
    rows_.push_back(std::int32_t(row));
    is_touched_[row] = true;
}

void Weights::clear_gradient() {
    if (touched_ == Touched::whole) std::fill_n(value_.gradient, value_.size, 0.f);
    if (touched_ == Touched::rows)
        for (Index row : rows_) std::fill_n(value_.gradient + row * row_size(), row_size(), 0.f);
    forget_gradient();
}

void Weights::forget_gradient() {
    for (Index row : rows_) is_touched_[row] = false;
    rows_.clear();
    touched_ = Touched::nothing;
    earlier_terms_ = 0;
    value_.additions = 0;
}

void Weights::swap_gradient(Weights& other) {
    std::swap(value_.gradient, other.value_.gradient);
    std::swap(value_.additions, other.value_.additions);
    std::swap(leaf_gradient_, other.leaf_gradient_);
    std::swap(touched_, other.touched_);
    std::swap(rows_, other.rows_);
    std::swap(is_touched_, other.is_touched_);
    std::swap(earlier_terms_, other.earlier_terms_);
}

}  // namespace plait
