#include "weights/frozen.h"

#include <stdexcept>

#include "instructions/arithmetic.h"
#include "instructions/pieces.h"
#include "kernels/cache.h"
#include "kernels/precision.h"
#include "system/memory.h"
#include "system/pages.h"
#include "system/regions.h"
#include "system/threads.h"

namespace plait {
namespace {

constexpr Index most_streamed_rows = 256;  // with more, fetching the weights takes a negligible share of the time
constexpr Index rows_decoded_together = 256;

std::size_t bytes_of(Index floats) { return std::size_t(round_up(floats + 1, cache_line_floats)) * sizeof(float); }

// With few rows the weights come from memory no faster than they are used. So each block is fetched while the one
// before it is multiplied.
void multiply_streaming(const Product& p, const float* panels, const ProductKernels& kernel) {
    const Index depth = kernel.column_floats(p.k);
    const Index width = round_up(product_blocks.floats / 4 / depth + 1, 4 * kernel.panel);
    for (Index left = 0; left < p.n; left += width) {
        clear_prefetches();
        queue_prefetch(panels + (left + width) * depth, width * depth);
        kernel.multiply(columns_of(p, left, std::min(left + width, p.n)), panels + left * depth);
    }
    clear_prefetches();
}

}  // namespace

Frozen::Frozen(Value& value, Format format)
    : format_(format),
      kernels_(format_kernels(format)),
      rows_(value.type.shape[0]),
      columns_(value.type.shape[1]),
      column_floats_(kernels_.product.column_floats(columns_)),
      packed_bytes_(bytes_of(round_up(rows_, kernels->lanes) * column_floats_)),
      floats_(static_cast<float*>(reserve_pages(bytes_of(value.size + cache_line_floats)))),
      panels_(static_cast<float*>(from_system(packed_bytes_))) {
    value.data = floats_;
}

Frozen::~Frozen() {
    unmap_pages(floats_, bytes_of(rows_ * columns_ + cache_line_floats));
    to_system(panels_, packed_bytes_);
}

Index Frozen::width_of_panel(Index row) const {
    return std::min(kernels->panel, round_up(rows_, kernels->lanes) - (row - row % kernels->panel));
}

// The lane that holds a row's first values.
float* Frozen::packed(Index row) const {
    const Index place = row % kernels->panel;
    return panels_ + (row - place) * column_floats_ + place;
}

// A vector of rows, as columns.
void Frozen::decode(Index first_row, float* to, Index stride) const {
    kernels_.decode(packed(first_row), columns_, width_of_panel(first_row), to, stride);
    for (std::size_t column = 0; column < centres_.size(); ++column, to += stride)
        for (Index i = 0; i < kernels->lanes; ++i) to[i] = to[i] * spreads_[column] + centres_[column];
}

void Frozen::standardise(const float* centres, const float* spreads) {
    if (rows_filled_) throw std::invalid_argument("these weights have rows already");
    centres_.assign(centres, centres + columns_);
    spreads_.assign(spreads, spreads + columns_);
}

void Frozen::fill(const StoredRows& rows) {
    if (rows_filled_ % kernels->panel || rows_filled_ + rows.count > rows_)
        throw std::invalid_argument("these rows do not follow those that the frozen weights have");
    const int tasks = tasks_for(double(rows.count * columns_) * work_of_moving_a_float);
    in_parallel(tasks, [&](int task) {
        const auto [begin, end] = share_of(rows.count, kernels->panel, task, tasks);
        for (Index first = begin; first < end; first += kernels->panel) fill_panel(rows, first);
    });
    rows_filled_ += rows.count;
}

void Frozen::fill_panel(const StoredRows& rows, Index first) {
    const Index count = std::min(kernels->panel, rows.count - first), width = round_up(count, kernels->lanes);
    const Index size = rows.format == Format::float32 ? 4 : 2;
    const auto widen = format_kernels(rows.format).widen;
    Scratch scratch;
    float *wide = scratch.array<float>(count * columns_), *panel = scratch.array<float>(width * columns_);
    if (rows.transposed) {
        for (Index column = 0; column < columns_; ++column)
            widen(rows.bytes + (column * rows.count + first) * size, count, wide + column * count);
    } else {
        widen(rows.bytes + first * columns_ * size, count * columns_, wide);
    }
    kernels->pack(rows.transposed ? Matrix{wide, count, 1} : Matrix{wide, 1, columns_}, columns_, count, panel);
    for (std::size_t column = 0; column < centres_.size(); ++column) {
        const float centre = centres_[column], scale = 1 / spreads_[column];
        for (float& weight : std::span(panel + column * width, width)) weight = (weight - centre) * scale;
    }
    for (Index row = 0; row < count; row += kernels->lanes)
        kernels_.encode(panel + row, columns_, width, packed(rows_filled_ + first + row));
}

void Frozen::read(const float* from, Index count, float* to) const {
    const Index lanes = kernels->lanes, end = from - floats_ + count;
    Scratch scratch;
    float* decoded = scratch.array<float>(columns_ * lanes);
    for (Index at = from - floats_, first = -lanes; at < end;) {
        const Index row = at / columns_, stop = std::min(columns_, end - row * columns_);
        if (row >= first + lanes) {
            first = row - row % lanes;
            decode(first, decoded, lanes);
        }
        for (Index column = at % columns_; column < stop; ++column, ++at) *to++ = decoded[column * lanes + row - first];
    }
}

void Frozen::thaw() {
    std::call_once(thawed_, [&] {
        commit_pages(floats_, bytes_of(rows_ * columns_ + cache_line_floats));
        read(floats_, rows_ * columns_, floats_);
    });
}

void Frozen::multiply_by(const Product& p) {
    const Index row = (p.b.data - floats_) / columns_, column = (p.b.data - floats_) % columns_;
    const bool sums_rows = p.b.row_stride == 1 && p.b.column_stride == columns_ && column + p.k <= columns_;
    const bool sums_columns = p.b.row_stride == columns_ && p.b.column_stride == 1 && column + p.n <= columns_;
    const bool is_panels = row % kernels->panel == 0 && (p.n % kernels->panel == 0 || row + p.n == rows_);
    if (sums_rows && p.k == columns_ && is_panels && has_kernel(p))
        return centres_.empty() ? multiply_panels(p, packed(row)) : multiply_standardised(p, packed(row));
    Product plain = p;
    if (p.precision == Precision::int8) plain.precision = Precision::float32;
    if ((sums_rows || sums_columns) && p.k) return multiply_decoded(plain, row, column);
    thaw();
    multiply(plain);
}

bool Frozen::has_kernel(const Product& p) const {
    if (format_ == Format::int8) return p.precision == Precision::int8;
    if (p.precision != Precision::bfloat16) return true;
    return format_ == Format::bfloat16 && product_kernels(p.precision).column_floats(p.k) == column_floats_;
}

void Frozen::multiply_panels(Product p, const float* panels) const {
    if (format_ == Format::int8) return multiply_in_int8(p, panels);
    if (p.precision == Precision::bfloat16) return multiply_packed(p, panels);
    if (p.m == 1 || p.m > most_streamed_rows) return multiply_packed(p, panels, kernels_.product);
    share_out(p, [&](const Product& piece, Index left) {
        multiply_streaming(piece, panels + left * column_floats_, kernels_.product);
    });
}

// x . (centres + spreads w) = x . centres + (x spreads) . w
void Frozen::multiply_standardised(const Product& p, const float* panels) const {
    Scratch scratch;
    float *scaled = scratch.array<float>(p.m * p.k), *with_centres = scratch.array<float>(p.m);
    each_row_in_parallel(p.m, p.k, [&](Index row) {
        double sum = 0;
        for (Index i = 0; i < p.k; ++i) {
            const float x = p.a.data[row * p.a.row_stride + i * p.a.column_stride];
            scaled[row * p.k + i] = x * spreads_[i];
            sum += double(x) * centres_[i];
        }
        with_centres[row] = float(sum);
    });
    Product rest = p;
    rest.a = {scaled, p.k, 1};
    multiply_panels(rest, panels);
    each_row_in_parallel(p.m, p.n, [&](Index row) {
        const float added = with_centres[row];
        for (float& sum : std::span(p.c + row * p.c_stride, p.n)) sum += added;
    });
}

// Some rows at a time are decoded, and multiplied as any other matrix is. This passes gradients back, for one.
void Frozen::multiply_decoded(Product p, Index first_row, Index first_column) const {
    const bool sums_rows = p.b.row_stride == 1;
    const Index lanes = kernels->lanes, end = first_row + (sums_rows ? p.n : p.k);
    const Index stride = rows_decoded_together + cache_line_floats;
    Scratch scratch;
    float* decoded = scratch.array<float>(columns_ * stride);
    for (Index begin = first_row, count; begin < end; begin += count) {
        const Index first = begin - begin % lanes;
        count = std::min(first + rows_decoded_together, end) - begin;
        for (Index row = first; row < begin + count; row += lanes) decode(row, decoded + row - first, stride);
        const float* b = decoded + first_column * stride + begin - first;
        Product piece = sums_rows ? columns_of(p, begin - first_row, begin - first_row + count) : p;
        piece.b = sums_rows ? Matrix{b, stride, 1} : Matrix{b, 1, stride};
        if (!sums_rows) {
            piece.k = count;
            piece.a.data += (begin - first_row) * p.a.column_stride;
            p.start = p.c;
            p.start_stride = p.c_stride;
        }
        multiply(piece);
        poll();
    }
}

}  // namespace plait
