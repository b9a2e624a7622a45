#include "instructions/windows/window_product.h"

#include <vector>

#include "instructions/arithmetic.h"
#include "instructions/spaces.h"
#include "instructions/windows/direct.h"
#include "instructions/windows/winograd.h"

namespace plait {
namespace {

enum Loop { over_channels, across_window, down_window, over_filters, over_columns, over_rows, loops_of_a_plane };

// The largest shares of a gradient that are not zero, with which it pays to pass over the zeros.
constexpr double sparse_for_direct = 0.4, sparse_for_winograd = 0.15;

constexpr Index most_positions = 4 * longest_product_chain;  // in one sum for the filters

Index positions_of(Planes planes) {
    Index positions = 0;
    for (const Plane& plane : planes) positions += plane.rows * plane.columns;
    return positions;
}

// Judged by a few elements, which are spread as if at random.
double share_of_nonzeros(const WindowProduct& p, Planes planes) {
    constexpr int samples = 64, neighbours = 8;
    int found = 0;
    for (int i = 0; i < samples; ++i) {
        const std::uint64_t draw = mix(1, i);
        const auto pick = [=](int part, Index count) { return Index(draw >> 16 * part & 0xffff) * count >> 16; };
        const Plane& plane = planes[pick(0, Index(planes.size()))];
        const float* y =
            plane.y + pick(1, plane.rows) * p.between_results.row + pick(2, plane.columns) * p.between_results.column;
        for (int j = 0; j < neighbours; ++j) found += y[pick(3, p.filters - neighbours + 1) + j] != 0;
    }
    return double(found) / (samples * neighbours);
}

// With these planes, on this thread.
void run(TileOf written, const WindowProduct& p, Planes planes, bool by_winograd) {
    if (written == TileOf::results)
        return by_winograd ? winograd::write_results(p, planes) : direct::write_results(p, planes);
    const bool may_be_sparse = p.depth_stride == 1 && p.filters >= cache_line_floats;
    const double sparse = by_winograd ? sparse_for_winograd : sparse_for_direct;
    const bool is_sparse = may_be_sparse && share_of_nonzeros(p, planes) < sparse;
    if (written == TileOf::windows)
        by_winograd && !is_sparse ? winograd::add_to_windows(p, planes) : direct::add_to_windows(p, planes, is_sparse);
    else
        by_winograd && !is_sparse ? winograd::add_to_filters(p, planes) : direct::add_to_filters(p, planes, is_sparse);
}

// Cuts planes into bands of about so many positions. They are whole rows of tiles, so no result changes.
std::vector<Plane> in_bands(const WindowProduct& p, Planes planes, Index positions) {
    std::vector<Plane> bands;
    for (const Plane& plane : planes) {
        const Index rows = round_up(positions / plane.columns + 1, tile_side);
        for (Index top = 0; top < plane.rows; top += rows)
            bands.push_back({plane.x + top * p.between_windows.row, plane.y + top * p.between_results.row,
                             std::min(rows, plane.rows - top), plane.columns});
    }
    return bands;
}

// Whether no two planes share an element of x. One tensor may be the input of several members.
bool lie_apart(const WindowProduct& p, Planes planes) {
    const auto end = [&](const Plane& plane) {
        return plane.x + (plane.rows - 1) * p.between_windows.row + (plane.columns - 1) * p.between_windows.column +
               (p.height - 1) * p.within_window.row + (p.width - 1) * p.within_window.column + p.channels;
    };
    const auto meet = [&](const Plane& first, const Plane& next) { return next.x < end(first); };
    const bool forwards = std::min(p.within_window.row, p.within_window.column) >= 0;
    return forwards && std::ranges::adjacent_find(planes, meet) == planes.end();
}

// Each thread but the first adds to its own copy of the filters' gradient, and the copies are summed in order.
void share_out(TileOf written, const WindowProduct& p, Planes planes, bool by_winograd) {
    const Index weights = p.filters * p.depth(), positions = positions_of(planes);
    int tasks = tasks_for(double(positions) * double(weights));
    if (tasks == 1 || (written == TileOf::windows && !lie_apart(p, planes)))
        return run(written, p, planes, by_winograd);
    std::vector<Plane> bands;
    if (written != TileOf::windows) planes = bands = in_bands(p, planes, positions / tasks / 4);
    tasks = std::min(tasks, int(planes.size()));
    std::vector<Block> copies;
    for (int task = 1; task < tasks && written == TileOf::filters; ++task) copies.emplace_back(weights);
    in_parallel(tasks, [&](int task) {
        WindowProduct own = p;
        if (task && !copies.empty()) std::fill_n(own.f = copies[task - 1].data(), weights, 0.f);
        const std::size_t begin = planes.size() * task / tasks, end = planes.size() * (task + 1) / tasks;
        run(written, own, planes.subspan(begin, end - begin), by_winograd);
    });
    for (const Block& copy : copies) add_into(p.f, copy.data(), weights);
}

// A long sum is added in parts, between which a shared gradient may set it aside.
void add_to_filters(const WindowProduct& p, Planes planes, bool by_winograd, const Context& context) {
    const std::vector<Plane> bands = in_bands(p, planes, most_positions);
    for (std::size_t begin = 0, end = 0; begin < bands.size(); begin = end) {
        Index positions = 0;
        for (; end < bands.size() && positions < most_positions; ++end)
            positions += bands[end].rows * bands[end].columns;
        if (context.target)
            context.target->expect_terms(context.shard, positions / 4, positions * p.filters * p.depth());
        share_out(TileOf::filters, p, Planes(bands).subspan(begin, end - begin), by_winograd);
    }
}

}  // namespace

void multiply_windows(const Instruction& instruction, std::span<const Space> spaces, const Context& context) {
    const auto written = TileOf(instruction.arguments[0].scale);
    const int operands = int(instruction.operands.size());
    const int y = written == TileOf::results ? 0 : 1, f = written == TileOf::filters ? 0 : 2, x = 3 - y - f;
    Arrangements for_this_call;
    Arrangements* cache = context.matrix && f == 2 ? &context.matrix->arrangements : &for_this_call;

    // Consecutive planes that have all but their sizes in common run together.
    WindowProduct common{};
    bool by_winograd = false;
    std::vector<Plane> planes;
    const auto finish = [&] {
        if (planes.empty()) return;
        if (written == TileOf::filters)
            add_to_filters(common, planes, by_winograd, context);
        else
            share_out(written, common, planes, by_winograd);
        planes.clear();
        for_this_call.clear();
    };
    const auto add_plane = [&](const Space& s) {
        const WindowProduct p{s.size[over_filters],
                              s.size[down_window],
                              s.size[across_window],
                              s.size[over_channels],
                              {s.stride[over_rows][x], s.stride[over_columns][x]},
                              {s.stride[down_window][x], s.stride[across_window][x]},
                              {s.stride[over_rows][y], s.stride[over_columns][y]},
                              s.data[f],
                              s.stride[over_filters][f],
                              s.stride[over_channels][f],
                              operands == 4 ? s.data[3] : nullptr,
                              cache};
        const Plane plane{s.data[x], s.data[y], s.size[over_rows], s.size[over_columns]};
        if (plane.rows * plane.columns * p.filters == 0 || (p.depth() == 0 && written != TileOf::results)) return;
        const bool pays = winograd::pays(p, plane);
        if (p != common || pays != by_winograd) finish();
        common = p;
        by_winograd = pays;
        planes.push_back(plane);
    };
    for (const Space& space : spaces) each_iteration(space, operands, loops_of_a_plane, add_plane);
    finish();
}

}  // namespace plait
