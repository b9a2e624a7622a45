#include "instructions/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "instructions/arithmetic.h"
#include "system/memory.h"
#include "system/threads.h"

namespace plait {
namespace {

constexpr Index most_rows = 96, most_keys = 512;  // their scores stay in the second cache
constexpr Index few_rows = 12;                    // for which packing the values does not pay
constexpr std::size_t most_sharing = 8;           // blocks of queries, for which one head is packed once
constexpr Index fewest_rounded = 192;             // queries, and keys, for which rounding to int8 pays

struct Range {
    Index begin, end;

    Index size() const { return end - begin; }
};

Index sharing(const Attention& a) { return a.heads / a.key_heads; }
Index queries_in_a_block(const Attention& a) { return std::max<Index>(1, most_rows / sharing(a)); }

// The last query stands at the place of the last key.
Range keys_seen(const Attention& a, Index query) {
    const Index place = a.key_count - a.query_count + query;
    const Index end = a.causal ? place + 1 : a.window ? place + a.window : a.key_count;
    const auto clamped = [&](Index key) { return std::clamp<Index>(key, 0, a.key_count); };
    return {clamped(a.window ? place - a.window + 1 : 0), clamped(end)};
}

Matrix key_columns(const Attention& a, Index head, Index first) {
    return {a.keys.at(first, head), 1, a.keys.row_stride};
}
Matrix value_rows(const Attention& a, Index head, Index first) {
    return {a.values.at(first, head), a.values.row_stride, 1};
}

bool rounds(const Attention& a) {
    return a.may_round && !a.causal && !a.window && a.size % group_size == 0 &&
           std::min(a.query_count, a.key_count) >= fewest_rounded;
}

// A head's keys and values, packed a block at a time, for queries that see all of them.
class PackedHead {
  public:
    PackedHead(const Attention& a, Index head)
        : is_rounded_(rounds(a)),
          key_floats_(a.size),
          value_floats_(round_up(a.value_size, kernels->lanes)),
          keys_(scratch_.array<float>(round_up(a.key_count, widest_vector) * key_floats_)),
          values_(scratch_.array<float>(round_up(a.key_count, group_size) * value_floats_)) {
        const auto pack = is_rounded_ ? pack_in_int8 : kernels->pack;
        Scratch scratch;
        Matrix columns = key_columns(a, head, 0);
        if (is_rounded_) columns = centred(columns, a.size, a.key_count, scratch);
        for (Index first = 0; first < a.key_count; first += most_keys) {
            const Index count = std::min(most_keys, a.key_count - first);
            pack(columns, a.size, count, keys_ + first * key_floats_);
            pack(value_rows(a, head, first), count, a.value_size, values_ + first * value_floats_);
            columns.data += count * columns.column_stride;
        }
    }

    void multiply_by_keys(const Product& p, Index first) const { multiply_by(p, keys_ + first * key_floats_); }
    void multiply_by_values(const Product& p, Index first) const { multiply_by(p, values_ + first * value_floats_); }

  private:
    // What the keys have in common changes no softmax, but it would coarsen their rounding.
    static Matrix centred(Matrix keys, Index size, Index count, Scratch& scratch) {
        float *mean = scratch.array<float>(size), *rest = scratch.array<float>(count * size);
        std::fill_n(mean, size, 0.f);
        for (Index key = 0; key < count; ++key)
            std::transform(mean, mean + size, keys.data + key * keys.column_stride, mean, std::plus());
        for (float& sum : std::span(mean, size)) sum /= float(count);
        for (Index key = 0; key < count; ++key) {
            const float* own = keys.data + key * keys.column_stride;
            std::transform(own, own + size, mean, rest + key * size, std::minus());
        }
        return {rest, 1, size};
    }

    void multiply_by(const Product& p, const float* panels) const {
        is_rounded_ ? multiply_in_int8(p, panels) : multiply_packed(p, panels);
    }

    const bool is_rounded_;
    const Index key_floats_, value_floats_;
    Scratch scratch_;
    float *const keys_, *const values_;
};

// Some queries, with a row for each of their heads that share one head of the keys.
class QueryBlock {
  public:
    QueryBlock(const Attention& a, Index key_head, Index first, const PackedHead* packed = nullptr)
        : a_(a),
          packed_(packed),
          key_head_(key_head),
          first_(first),
          rows_(std::min(queries_in_a_block(a), a.query_count - first) * sharing(a)),
          stride_(round_up(std::min(most_keys, a.key_count), widest_vector)),
          queries_(gathered(a.queries, a.size)),
          scores_(scratch_.array<float>(rows_ * stride_)),
          sums_(scratch_.array<float>(rows_ * a.value_size)),
          softmaxes_(scratch_.array<RunningSoftmax>(rows_)) {
        std::fill_n(sums_, rows_ * a.value_size, 0.f);
        std::fill_n(softmaxes_, rows_, RunningSoftmax{-INFINITY, 0});
        each_block_of_keys([&](Range keys) { add_values(keys); });
    }

    void write_results() const {
        for (Index row = 0; row < rows_; ++row) {
            const float scale = share_of_one(row), *sums = sums_ + row * a_.value_size;
            float* out = a_.out + (query_of(row) * a_.heads + head_of(row)) * a_.value_size;
            std::transform(sums, sums + a_.value_size, out, [=](float sum) { return sum * scale; });
        }
    }

    // With weights P and their gradient dP = G V', that of the scores is P (dP - the row's P . dP).
    void add_slopes() {
        const Index size = a_.size, value_size = a_.value_size;
        float* of_keys = a_.out + a_.query_count * a_.heads * size;
        float* of_values = of_keys + a_.key_count * a_.key_heads * size;
        float* of_bias = of_values + a_.key_count * a_.key_heads * value_size;
        const float* g = gathered(a_.gradient, value_size);
        float *slopes = scratch_.array<float>(rows_ * stride_), *of_queries = scratch_.array<float>(rows_ * size);
        std::fill_n(of_queries, rows_ * size, 0.f);
        const auto add_for_keys = [&](Range keys, const float* weights, const float* rows, Index width, float* all) {
            float* to = all + (keys.begin * a_.key_heads + key_head_) * width;
            const Index stride = a_.key_heads * width;
            multiply({keys.size(), width, rows_, {weights, 1, stride_}, {rows, width, 1}, to, stride, to, stride});
        };
        each_block_of_keys([&](Range keys) {
            score(keys);
            const Matrix values{a_.values.at(keys.begin, key_head_), 1, a_.values.row_stride};
            multiply({rows_, keys.size(), value_size, {g, value_size, 1}, values, slopes, stride_});
            for (Index row = 0; row < rows_; ++row) {
                float *weights = scores_ + row * stride_, *own = slopes + row * stride_;
                RunningSoftmax finished = softmaxes_[row];
                kernels->exponentiate(finished, weights, round_up(keys.size(), widest_vector));
                const float scale = share_of_one(row), *sums = sums_ + row * value_size;
                const float mean = scale * std::inner_product(sums, sums + value_size, g + row * value_size, 0.f);
                for (Index j = 0; j < keys.size(); ++j) own[j] = (weights[j] *= scale) * (own[j] - mean);
                const Index place = (head_of(row) * a_.query_count + query_of(row)) * a_.key_count + keys.begin;
                if (a_.bias_learns) std::copy_n(own, keys.size(), of_bias + place);
            }
            add_for_keys(keys, scores_, g, value_size, of_values);
            add_for_keys(keys, slopes, queries_, size, of_keys);
            const Matrix rows{a_.keys.at(keys.begin, key_head_), a_.keys.row_stride, 1};
            multiply({rows_, size, keys.size(), {slopes, stride_, 1}, rows, of_queries, size, of_queries, size});
        });
        for (Index row = 0; row < rows_; ++row)
            std::copy_n(of_queries + row * size, size, a_.out + (query_of(row) * a_.heads + head_of(row)) * size);
    }

  private:
    Index query_of(Index row) const { return first_ + row / sharing(a_); }
    Index head_of(Index row) const { return key_head_ * sharing(a_) + row % sharing(a_); }
    // A query that sees no key gets zeros.
    float share_of_one(Index row) const { return softmaxes_[row].total == 0 ? 0 : 1 / softmaxes_[row].total; }

    const float* gathered(const Attention::Heads& array, Index width) {
        float* rows = scratch_.array<float>(rows_ * width + cache_line_floats);
        for (Index row = 0; row < rows_; ++row)
            std::copy_n(array.at(query_of(row), head_of(row)), width, rows + row * width);
        return rows;
    }

    // A key keeps its block and its lane whatever the queries are, so a result has the same bits in any text that
    // starts alike.
    template <class Visit>
    void each_block_of_keys(Visit visit) const {
        const Index end = keys_seen(a_, query_of(rows_ - 1)).end;
        for (Index begin = keys_seen(a_, first_).begin / widest_vector * widest_vector; begin < end;) {
            const Index next = std::min(end, round_up(begin + 1, most_keys));
            visit(Range{std::exchange(begin, next), next});
        }
    }

    // The rows go on to whole vectors with minus infinity.
    void score(Range keys) {
        const Matrix columns = key_columns(a_, key_head_, keys.begin);
        const Product p{rows_, keys.size(), a_.size, {queries_, a_.size, 1}, columns, scores_, stride_};
        packed_ ? packed_->multiply_by_keys(p, keys.begin) : multiply(p);
        for (Index row = 0; row < rows_; ++row) {
            float* scores = scores_ + row * stride_;
            if (a_.bias.data)
                std::transform(scores, scores + keys.size(), a_.bias.at(query_of(row), head_of(row)) + keys.begin,
                               scores, std::plus());
            const Range seen = keys_seen(a_, query_of(row));
            const auto place = [&](Index key) { return scores + std::clamp(key, keys.begin, keys.end) - keys.begin; };
            std::fill(scores, place(seen.begin), -INFINITY);
            std::fill(place(seen.end), scores + round_up(keys.size(), widest_vector), -INFINITY);
        }
    }

    void add_values(Range keys) {
        score(keys);
        const Index width = a_.value_size;
        for (Index row = 0; row < rows_; ++row) {
            const bool has_sums = softmaxes_[row].total != 0;
            const float rescale =
                kernels->exponentiate(softmaxes_[row], scores_ + row * stride_, round_up(keys.size(), widest_vector));
            for (Index j = 0; has_sums && j < width; ++j) sums_[row * width + j] *= rescale;
        }
        const Matrix values = value_rows(a_, key_head_, keys.begin);
        const Product p{rows_, width, keys.size(), {scores_, stride_, 1}, values, sums_, width, sums_, width};
        if (packed_) return packed_->multiply_by_values(p, keys.begin);
        rows_ <= few_rows&& width % kernels->lanes == 0 ? multiply_packed(p, nullptr) : multiply(p);
    }

    const Attention& a_;
    const PackedHead* const packed_;
    const Index key_head_, first_, rows_, stride_;
    Scratch scratch_;
    const float* const queries_;
    float *const scores_, *const sums_;
    RunningSoftmax* const softmaxes_;
};

// Calls `run(i)` for each i below `count`. Whichever thread is free takes the next.
template <class Run>
void share_among_threads(std::span<const Attention> all, std::size_t count, Run run) {
    double work = 0;
    for (const Attention& a : all)
        work += double(a.query_count * a.heads + 8 * a.key_heads) * double(a.key_count * (a.size + a.value_size));
    std::atomic<std::size_t> next{0};
    in_parallel(std::max(1, int(std::min<std::size_t>(tasks_for(work), count))), [&](int) {
        for (std::size_t i; (i = next++) < count; poll()) run(i);
    });
}

struct Place {
    const Attention* attention;
    Index key_head, first;
};

// As a long text's blocks of queries do, and the hypotheses of a beam when they attend to their source.
bool see_the_same(const Attention& a, const Attention& b) {
    return !a.causal && !a.window && a.keys.data == b.keys.data && a.values.data == b.values.data &&
           a.key_count == b.key_count && rounds(a) == rounds(b);
}

}  // namespace

Attention attention_of(const Instruction& instruction, const Index* integers,
                       const std::function<float*(std::size_t)>& operand) {
    std::size_t next_argument = 0, next_operand = 1;
    const auto argument = [&] { return instruction.arguments[next_argument++](integers); };
    const auto heads = [&] { return Attention::Heads{operand(next_operand++), argument(), argument()}; };
    Attention a{argument(), argument(),       argument(), argument(),      argument(),
                argument(), bool(argument()), argument(), bool(argument())};
    const Index bias = argument();  // none, one that is fixed, or one that learns
    a.queries = heads();
    a.keys = heads();
    a.values = heads();
    if (bias) a.bias = heads();
    if (instruction.kind == Instruction::attention_slopes) a.gradient = heads();
    a.bias_learns = bias == 2;
    a.out = operand(0);
    return a;
}

void attend(std::span<const Attention> all) {
    std::vector<Place> blocks;
    std::vector<std::size_t> ends{0};  // of the runs of blocks that share a packed head
    for (std::size_t begin = 0, end = 0; begin < all.size(); begin = end) {
        const bool may_share = see_the_same(all[begin], all[begin]);
        for (end = begin + 1; end < all.size() && see_the_same(all[begin], all[end]);) ++end;
        for (Index head = 0; head < all[begin].key_heads; ++head) {
            for (const Attention& a : all.subspan(begin, end - begin))
                for (Index first = 0; first < a.query_count; first += queries_in_a_block(a))
                    blocks.push_back({&a, head, first});
            while (ends.back() < blocks.size())
                ends.push_back(std::min(blocks.size(), ends.back() + (may_share ? most_sharing : 1)));
        }
    }
    share_among_threads(all, ends.size() - 1, [&](std::size_t i) {
        const std::span run = std::span(blocks).subspan(ends[i], ends[i + 1] - ends[i]);
        std::optional<PackedHead> packed;
        if (run.size() > 1 || rounds(*run[0].attention)) packed.emplace(*run[0].attention, run[0].key_head);
        for (const Place& place : run)
            QueryBlock(*place.attention, place.key_head, place.first, packed ? &*packed : nullptr).write_results();
    });
}

// The blocks of a head add to the same keys' gradients, so one thread takes them in turn.
void differentiate(std::span<const Attention> all) {
    std::vector<Place> heads;
    for (const Attention& a : all) {
        const Index of_bias = a.bias_learns ? a.heads * a.query_count * a.key_count : 0;
        const Index of_keys = a.key_count * a.key_heads * (a.size + a.value_size);
        std::fill_n(a.out + a.query_count * a.heads * a.size, of_keys + of_bias, 0.f);
        for (Index head = 0; head < a.key_heads; ++head) heads.push_back({&a, head, 0});
    }
    share_among_threads(all, heads.size(), [&](std::size_t i) {
        const Attention& a = *heads[i].attention;
        for (Index first = 0; first < a.query_count; first += queries_in_a_block(a))
            QueryBlock(a, heads[i].key_head, first).add_slopes();
    });
}

}  // namespace plait
