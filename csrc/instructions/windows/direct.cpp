#include "instructions/windows/direct.h"

#include "weights/packing.h"

namespace plait::direct {
namespace {

constexpr Index most_positions = 192;  // at a time: whole tiles, and whole masks
constexpr Index most_depth = 512;      // at a time: a panel of it stays in the second cache

// Some consecutive windows, and their results.
struct Positions {
    Index count;
    Rows x, y;
};

template <class Body>
void each_few_positions(const WindowProduct& p, Planes planes, Body body) {
    Index x_offsets[most_positions], y_offsets[most_positions], count = 0;
    const auto finish = [&] {
        body(Positions{std::exchange(count, 0), {planes[0].x, x_offsets}, {planes[0].y, y_offsets}});
        poll();
    };
    for (const Plane& plane : planes) {
        for (Index row = 0; row < plane.rows; ++row) {
            const Index x = plane.x - planes[0].x + row * p.between_windows.row;
            const Index y = plane.y - planes[0].y + row * p.between_results.row;
            for (Index column = 0; column < plane.columns; ++column) {
                x_offsets[count] = x + column * p.between_windows.column;
                y_offsets[count] = y + column * p.between_results.column;
                if (++count == most_positions) finish();
            }
        }
    }
    if (count) finish();
}

const Index* multiples(Scratch& scratch, Index stride, Index count) {
    Index* offsets = scratch.array<Index>(count);
    for (Index i = 0; i < count; ++i) offsets[i] = i * stride;
    return offsets;
}

// Where each element of a window is.
const Index* places_in_window(Scratch& scratch, const WindowProduct& p) {
    Index *offsets = scratch.array<Index>(p.depth()), *next = offsets;
    for (Index i = 0; i < p.height; ++i)
        for (Index j = 0; j < p.width; ++j)
            for (Index channel = 0; channel < p.channels; ++channel)
                *next++ = i * p.within_window.row + j * p.within_window.column + channel;
    return offsets;
}

// A window consists of contiguous runs of this length.
Index run_length(const WindowProduct& p) {
    return p.within_window.column == p.channels ? p.width * p.channels : p.channels;
}

Rows shifted(Rows rows, Index by) { return {rows.data + by, rows.offsets}; }

// Null unless the gradient is sparse.
const Mask* marks_of(const WindowProduct& p, const Positions& at, bool by_filters, Mask* masks) {
    if (masks) kernels->mark_nonzeros(at.y, at.count, p.filters, by_filters, masks);
    return masks;
}

Mask* room_for_marks(Scratch& scratch, const WindowProduct& p, bool is_sparse) {
    return is_sparse ? scratch.array<Mask>(most_positions * round_up(p.filters, mask_bits) / mask_bits) : nullptr;
}

void multiply(const IndexedProduct& product, const Mask* marks) {
    marks ? kernels->multiply_marked(product, marks) : kernels->multiply_indexed(product);
}

}  // namespace

void write_results(const WindowProduct& p, Planes planes) {
    const Index depth = p.depth(), panel = kernels->panel;
    float* packed = p.arranged(
        WindowProduct::by_depth, 0, packed_size(depth, p.filters, Precision::float32),
        [&](float* memory) { kernels->pack({p.f, p.depth_stride, p.filter_stride}, depth, p.filters, memory); });
    Scratch scratch;
    const Index *places = places_in_window(scratch, p), *same_row = multiples(scratch, 0, most_positions);
    const Index last_width = round_up((p.filters - 1) % panel + 1, kernels->lanes);
    const Index *panel_rows = multiples(scratch, panel, depth), *last_rows = multiples(scratch, last_width, depth);
    each_few_positions(p, planes, [&](const Positions& at) {
        for (Index left = 0; left < p.filters; left += panel) {
            const Index n = std::min(panel, p.filters - left), *b_rows = n == panel ? panel_rows : last_rows;
            const Rows c = shifted(at.y, left), start{p.start ? p.start + left : nullptr, same_row};
            for (Index deep = 0; deep == 0 || deep < depth; deep += most_depth) {
                const Rows b{packed + left * depth, b_rows + deep};
                const Index k = std::min(most_depth, depth - deep);
                kernels->multiply_indexed({at.count, n, k, at.x, places + deep, b, c, deep ? c : start});
            }
        }
    });
}

void add_to_windows(const WindowProduct& p, Planes planes, bool is_sparse) {
    // As [run, filter, place in the run], so that the filters' share of one run lies together.
    const Index run = run_length(p), runs = p.depth() / run, stride = round_up(run, kernels->lanes);
    float* filters = p.arranged(WindowProduct::by_filter, run, runs * p.filters * stride, [&](float* to) {
        for (Index deep = 0; deep < p.depth(); deep += run)
            for (Index filter = 0; filter < p.filters; ++filter, to += stride)
                for (Index i = 0; i < run; ++i) to[i] = p.f[filter * p.filter_stride + (deep + i) * p.depth_stride];
    });
    Scratch scratch;
    const Index *places = places_in_window(scratch, p), *each_filter = multiples(scratch, 1, p.filters);
    const Index* b_rows = multiples(scratch, stride, p.filters);
    Mask* masks = room_for_marks(scratch, p, is_sparse);
    each_few_positions(p, planes, [&](const Positions& at) {
        const Mask* marks = marks_of(p, at, false, masks);
        for (Index i = 0; i < runs; ++i) {
            const Rows b{filters + i * p.filters * stride, b_rows}, c = shifted(at.x, places[i * run]);
            multiply({at.count, run, p.filters, at.y, each_filter, b, c, c}, marks);
        }
    });
}

void add_to_filters(const WindowProduct& p, Planes planes, bool is_sparse) {
    Scratch scratch;
    const Index* places = places_in_window(scratch, p);
    if (p.depth_stride != 1) {  // so the vectors run along the filters
        const Rows c{p.f, multiples(scratch, p.depth_stride, p.depth())};
        return each_few_positions(p, planes, [&](const Positions& at) {
            kernels->multiply_indexed({p.depth(), p.filters, at.count, {at.x.data, places}, at.x.offsets, at.y, c, c});
        });
    }
    const Index *each_filter = multiples(scratch, 1, p.filters),
                *c_rows = multiples(scratch, p.filter_stride, p.filters);
    const Index run = run_length(p);
    Mask* masks = room_for_marks(scratch, p, is_sparse);
    each_few_positions(p, planes, [&](const Positions& at) {
        const Mask* marks = marks_of(p, at, true, masks);
        for (Index deep = 0; deep < p.depth(); deep += run) {
            const Rows a{at.y.data, each_filter}, b = shifted(at.x, places[deep]), c{p.f + deep, c_rows};
            multiply({p.filters, run, at.count, a, at.y.offsets, b, c, c}, marks);
        }
    });
}

}  // namespace plait::direct
