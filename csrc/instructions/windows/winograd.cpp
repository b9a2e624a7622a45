#include "instructions/windows/winograd.h"

#include <vector>

#include "weights/packing.h"

namespace plait::winograd {
namespace {

constexpr Index point_count = point_side * point_side;
constexpr Index least_channels = 16;         // with fewer, the transforms cost more than they save
constexpr Index weights_for_a_tile = 16384;  // at most: transformed filters are four times the size, and must be read
constexpr Index floats_at_once = 96 * 1024;  // of points, so that they stay in the second cache
constexpr Index least_tiles_at_once = 24;

Index tiles_along(Index size) { return (size + tile_side - 1) / tile_side; }
Index tiles_of(const Plane& plane) { return tiles_along(plane.rows) * tiles_along(plane.columns); }

// A matrix [tiles, channels] for each point.
class Points {
  public:
    // An odd number of cache lines apart, rows and points fall in different sets of the cache.
    Points(Scratch& scratch, Index tiles, Index channels)
        : channels_(channels),
          tile_stride_(channels <= kernels->panel ? round_up(channels, cache_line_floats) : odd_lines(channels)),
          point_stride_(odd_lines(tiles * tile_stride_)),
          data_(scratch.array<float>(point_count * point_stride_ + cache_line_floats)) {}

    float* at(Index point) const { return data_ + point * point_stride_; }
    Index stride() const { return tile_stride_; }
    Matrix matrix(Index point) const { return {at(point), tile_stride_, 1}; }
    Matrix transposed(Index point) const { return {at(point), 1, tile_stride_}; }

    void read(TileOf kind, std::span<const Tile> tiles, WindowProduct::Strides strides) const {
        kernels->to_points(kind, with(tiles, strides));
    }
    void write(TileOf kind, std::span<const Tile> tiles, WindowProduct::Strides strides,
               const float* start = {}) const {
        kernels->from_points(kind, with(tiles, strides), start);
    }

  private:
    static Index odd_lines(Index floats) { return round_up(floats, cache_line_floats) | cache_line_floats; }

    Tiles with(std::span<const Tile> tiles, WindowProduct::Strides strides) const {
        const Index count = Index(tiles.size());
        return {tiles.data(), count, channels_, strides.row, strides.column, data_, point_stride_, tile_stride_};
    }

    const Index channels_, tile_stride_, point_stride_;
    float* const data_;
};

// Goes through the tiles of some planes a few at a time, and has room for the points of those few.
class Tiling {
  public:
    Tiling(Scratch& scratch, const WindowProduct& p, Planes planes)
        : p_(p), planes_(planes), most_(at_once()), x(scratch, most_, p.channels), y(scratch, most_, p.filters) {}

    // Calls `body(tiles of x, tiles of y, how many)`.
    template <class Body>
    void each_few(Body body) const {
        std::vector<Tile> of_x, of_y;
        const auto finish = [&] {
            body(of_x, of_y, Index(of_x.size()));
            of_x.clear();
            of_y.clear();
            poll();
        };
        for (const Plane& plane : planes_) {
            for (Index top = 0; top < plane.rows; top += tile_side) {
                for (Index left = 0; left < plane.columns; left += tile_side) {
                    const int rows = int(std::min<Index>(tile_side, plane.rows - top));
                    const int columns = int(std::min<Index>(tile_side, plane.columns - left));
                    const auto at = [&](WindowProduct::Strides s) { return top * s.row + left * s.column; };
                    of_x.push_back(
                        {plane.x + at(p_.between_windows), rows + filter_side - 1, columns + filter_side - 1});
                    of_y.push_back({plane.y + at(p_.between_results), rows, columns});
                    if (Index(of_x.size()) == most_) finish();
                }
            }
        }
        if (!of_x.empty()) finish();
    }

  private:
    // Where the filters do not fit in the cache, more tiles share each reading of them.
    Index at_once() const {
        Index tiles = 0;
        for (const Plane& plane : planes_) tiles += tiles_of(plane);
        const Index widths = p_.channels + p_.filters;
        const Index most =
            std::max({least_tiles_at_once, floats_at_once / point_count / widths, p_.channels * p_.filters / widths});
        const Index rounds = std::max<Index>(1, (tiles + most / 2) / most);
        return round_up((tiles + rounds - 1) / rounds, 6);
    }

    const WindowProduct& p_;
    const Planes planes_;
    const Index most_;

  public:
    const Points x, y;
};

WindowProduct::Strides within_filter(const WindowProduct& p) { return {filter_side * p.channels, p.channels}; }

std::vector<Tile> filter_tiles(const WindowProduct& p, Index first_filter, Index count, Index first_channel) {
    std::vector<Tile> tiles;
    for (Index filter = first_filter; filter < first_filter + count; ++filter)
        tiles.push_back({p.f + filter * p.filter_stride + first_channel, filter_side, filter_side});
    return tiles;
}

// A packed matrix for each point: [channels, filters] for the results, or else its transpose.
const float* filter_points(const WindowProduct& p, bool for_results) {
    const Index k = for_results ? p.channels : p.filters, n = for_results ? p.filters : p.channels;
    const auto kind = for_results ? WindowProduct::points_by_channel : WindowProduct::points_by_filter;
    return p.arranged(kind, 0, point_count * packed_size(k, n, Precision::float32), [&](float* packed) {
        for (Index left = 0; left < n; left += kernels->panel) {
            const Index columns = std::min(kernels->panel, n - left);
            const auto tiles = for_results ? filter_tiles(p, left, columns, 0) : filter_tiles(p, 0, k, left);
            Scratch scratch;
            const Points f(scratch, Index(tiles.size()), for_results ? k : columns);
            f.read(TileOf::filters, tiles, within_filter(p));
            for (Index point = 0; point < point_count; ++point)
                kernels->pack(for_results ? f.transposed(point) : f.matrix(point), k, columns,
                              packed + point * packed_size(k, n, Precision::float32) + left * k);
        }
    });
}

// At each point, to[tiles, n] = from[tiles, k] filters[k, n].
void multiply_points(const Points& to, const Points& from, const float* filters, Index tiles, Index n, Index k) {
    for (Index point = 0; point < point_count; ++point)
        kernels->multiply({tiles, n, k, from.matrix(point), {}, to.at(point), to.stride(), nullptr, 0},
                          filters + point * packed_size(k, n, Precision::float32));
}

}  // namespace

bool pays(const WindowProduct& p, const Plane& plane) {
    if (p.height != filter_side || p.width != filter_side || p.between_windows != p.within_window) return false;
    if (p.depth_stride != 1 || std::min(p.channels, p.filters) < least_channels) return false;
    const Index tiles = tiles_of(plane), direct = plane.rows * plane.columns * filter_side * filter_side;
    return 2 * tiles * point_count <= direct && p.channels * p.filters <= weights_for_a_tile * tiles;
}

void write_results(const WindowProduct& p, Planes planes) {
    const float* filters = filter_points(p, true);
    Scratch scratch;
    const Tiling tiling(scratch, p, planes);
    tiling.each_few([&](std::span<const Tile> of_x, std::span<const Tile> of_y, Index tiles) {
        tiling.x.read(TileOf::windows, of_x, p.within_window);
        multiply_points(tiling.y, tiling.x, filters, tiles, p.filters, p.channels);
        tiling.y.write(TileOf::results, of_y, p.between_results, p.start);
    });
}

void add_to_windows(const WindowProduct& p, Planes planes) {
    const float* filters = filter_points(p, false);
    Scratch scratch;
    const Tiling tiling(scratch, p, planes);
    tiling.each_few([&](std::span<const Tile> of_x, std::span<const Tile> of_y, Index tiles) {
        tiling.y.read(TileOf::results, of_y, p.between_results);
        multiply_points(tiling.x, tiling.y, filters, tiles, p.channels, p.filters);
        tiling.x.write(TileOf::windows, of_x, p.within_window);
    });
}

void add_to_filters(const WindowProduct& p, Planes planes) {
    Scratch scratch;
    const Points f(scratch, p.filters, p.channels);
    const Tiling tiling(scratch, p, planes);
    bool has_sums = false;
    tiling.each_few([&](std::span<const Tile> of_x, std::span<const Tile> of_y, Index tiles) {
        tiling.x.read(TileOf::windows, of_x, p.within_window);
        tiling.y.read(TileOf::results, of_y, p.between_results);
        for (Index point = 0; point < point_count; ++point) {
            const Matrix a = tiling.y.transposed(point), b = tiling.x.matrix(point);
            const float* start = has_sums ? f.at(point) : nullptr;
            kernels->multiply({p.filters, p.channels, tiles, a, b, f.at(point), f.stride(), start, f.stride()},
                              nullptr);
        }
        has_sums = true;
    });
    f.write(TileOf::filters, filter_tiles(p, 0, p.filters, 0), within_filter(p));
}

}  // namespace plait::winograd
