// The transforms of Winograd's algorithm F(4 x 4, 3 x 3) (Lavin and Gray 2016), with a channel in each lane.
//
// Along one axis, sliding three numbers f over six numbers x gives the four results A' (B x * G f). A and G evaluate a
// polynomial at six points, and the rows of B are the polynomials that are zero at all of those but one.
#pragma once

#include "kernels.h"
#include "rows.h"

namespace plait {
namespace {

// The sixth is infinity. These round several times less than the usual 0, 1, -1, 2 and -2.
constexpr double finite_points[point_side - 1] = {0, 0.625, -0.625, 1.5, -1.5};

struct Transform {
    int side;                               // of a tile
    double weight[point_side][point_side];  // of each of its elements in each point
};

constexpr Transform transform_of(TileOf kind) {
    Transform t{kind == TileOf::results ? tile_side : kind == TileOf::filters ? filter_side : point_side, {}};
    for (int p = 0; p < point_side; ++p) {
        const bool is_finite = p < point_side - 1;
        double vanishing[point_side] = {1}, its_value = 1;  // the polynomial that is zero at the other points
        for (int q = 0; q < point_side - 1; ++q) {
            if (q == p) continue;
            for (int i = point_side - 1; i >= 0; --i)
                vanishing[i] = (i ? vanishing[i - 1] : 0) - finite_points[q] * vanishing[i];
            if (is_finite) its_value *= finite_points[p] - finite_points[q];
        }
        double power = kind == TileOf::filters ? 1 / its_value : 1;
        for (int i = 0; i < t.side; ++i) {
            t.weight[p][i] = kind == TileOf::windows ? vanishing[i] : is_finite ? power : i == t.side - 1;
            if (is_finite) power *= finite_points[p];
        }
    }
    return t;
}

// Along one axis. It is unrolled, so the compiler drops the weights that are zero.
template <TileOf kind, bool transposed>
PLAIT_INLINE void transform(const Floats (&in)[point_side], Floats (&out)[point_side]) {
    constexpr Transform t = transform_of(kind);
    PLAIT_UNROLL
    for (int i = 0; i < (transposed ? t.side : point_side); ++i) {
        bool is_first = true;
        PLAIT_UNROLL
        for (int j = (transposed ? point_side : t.side) - 1; j >= 0; --j) {
            const float weight = float(transposed ? t.weight[j][i] : t.weight[i][j]);
            if (weight == 0) continue;
            out[i] = is_first ? weight * in[j] : weight == 1 ? out[i] + in[j] : fused(splat(weight), in[j], out[i]);
            is_first = false;
        }
    }
}

// Along both axes, from `read(row, column)` to `write(row, column, value)`.
template <TileOf kind, bool transposed, class Read, class Write>
PLAIT_INLINE void transform_tile(Read read, Write write) {
    constexpr int side = transform_of(kind).side;
    constexpr int from = transposed ? point_side : side, to = transposed ? side : point_side;
    Floats halfway[point_side][point_side], in[point_side], out[point_side];
    for (int row = 0; row < from; ++row) {
        PLAIT_UNROLL
        for (int column = 0; column < from; ++column) in[column] = read(row, column);
        transform<kind, transposed>(in, out);
        PLAIT_UNROLL
        for (int column = 0; column < to; ++column) halfway[column][row] = out[column];
    }
    for (int column = 0; column < to; ++column) {
        transform<kind, transposed>(halfway[column], out);
        PLAIT_UNROLL
        for (int row = 0; row < to; ++row) write(row, column, out[row]);
    }
}

template <TileOf kind>
void tiles_to_points(const Tiles t) {
    for (Index i = 0; i < t.count; ++i) {
        const Tile tile = t.each[i];
        each_vector(t.channels, [&](Index channel, int count) PLAIT_LAMBDA {
            const float* from = tile.data + channel;
            float* points = t.points + i * t.tile_stride + channel;
            const auto read = [&](int row, int column) PLAIT_LAMBDA {
                const bool is_inside = row < tile.rows && column < tile.columns;
                return is_inside ? load(from + row * t.row_stride + column * t.column_stride, count) : Floats{};
            };
            transform_tile<kind, false>(read, [&](int row, int column, Floats x) PLAIT_LAMBDA {
                store(points + (column * point_side + row) * t.point_stride, x);
            });
        });
    }
}

template <TileOf kind>
void points_to_tiles(const Tiles t, const float* start) {
    for (Index i = 0; i < t.count; ++i) {
        const Tile tile = t.each[i];
        each_vector(t.channels, [&](Index channel, int count) PLAIT_LAMBDA {
            const float* points = t.points + i * t.tile_stride + channel;
            const Floats first = start ? load(start + channel, count) : Floats{};
            const auto read = [&](int row, int column) PLAIT_LAMBDA {
                return load(points + (column * point_side + row) * t.point_stride, count);
            };
            transform_tile<kind, true>(read, [&](int row, int column, Floats x) PLAIT_LAMBDA {
                if (row >= tile.rows || column >= tile.columns) return;
                float* to = tile.data + row * t.row_stride + column * t.column_stride + channel;
                store(to, x + (kind == TileOf::results ? first : load(to, count)), count);
            });
        });
    }
}

void to_points(TileOf kind, const Tiles& tiles) {
    switch (kind) {
        case TileOf::results: return tiles_to_points<TileOf::results>(tiles);
        case TileOf::windows: return tiles_to_points<TileOf::windows>(tiles);
        case TileOf::filters: return tiles_to_points<TileOf::filters>(tiles);
    }
}

void from_points(TileOf kind, const Tiles& tiles, const float* start) {
    switch (kind) {
        case TileOf::results: return points_to_tiles<TileOf::results>(tiles, start);
        case TileOf::windows: return points_to_tiles<TileOf::windows>(tiles, start);
        case TileOf::filters: return points_to_tiles<TileOf::filters>(tiles, start);
    }
}

}  // namespace
}  // namespace plait
