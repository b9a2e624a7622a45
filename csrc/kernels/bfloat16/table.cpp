// The matrix product in bfloat16, with sums in float32. It is compiled once for each instruction set that has one,
// with PLAIT_ISA set to its name.
//
// `b` is rounded as it is packed, and `a` a strip of rows at a time. Each element is summed in order of k, in units
// that start at the same k whatever the tiling, so a row's bits do not depend on how many rows there are.
#if defined(PLAIT_AMX)
#include "amx_tiles.h"
#else
#include "dot_tiles.h"
#endif

namespace plait {
namespace {

constexpr Index most_depth = 512;                       // of k at a time
constexpr Index strip_stride = most_depth / 2 + lanes;  // not a power of two, so that the rows spread over the cache

PLAIT_INLINE Index whole(Index size, Index unit) { return divide_up(size, unit) * unit; }
PLAIT_INLINE Index pairs_in(Index k) { return whole(k, depth_unit) / 2; }

// The size of each of the fewest equal pieces that are no larger than `most`, as a multiple of `unit`.
PLAIT_INLINE Index piece_of(Index size, Index most, Index unit) {
    return size <= most ? most : whole(divide_up(size, divide_up(size, most)), unit);
}

void pack(Matrix b, Index k, Index n, float* packed) {
    const Index pairs = pairs_in(k);
    for (Index first = 0; first < n; first += panel) {
        const Lines columns{b.data + first * b.column_stride, smaller(panel, n - first), b.column_stride, k,
                            b.row_stride};
        write_pairs(columns, pairs, RowFor::each_pair, packed + first * pairs, whole(columns.count, lanes));
    }
}

// Gives the rows as a matrix of pairs in `strip`. A transposed `a` stays so, if the tiles can read that.
PLAIT_INLINE Matrix round_rows(const Lines& rows, float* strip) {
    if (reads_any_strides && rows.depth_stride != 1) {
        write_pairs(rows, pairs_in(rows.depth), RowFor::each_pair, strip, strip_rows);
        return {strip, 1, strip_rows};
    }
    write_pairs(rows, pairs_in(rows.depth), RowFor::each_line, strip, strip_stride);
    return {strip, strip_stride, 1};
}

// Rows [top, top + strip_rows) and columns [left, right) of the product, over `depth` values of k from `deep` on.
PLAIT_INLINE void multiply_strip(const Product& product, const float* packed, Index top, Index left, Index right,
                                 Index deep, Index depth) {
    const Matrix& a = product.a;
    const Index rows = smaller(strip_rows, product.m - top), column_pairs = pairs_in(product.k);
    alignas(64) float strip[strip_rows * strip_stride];
    Product tile = product;
    tile.k = pairs_in(depth);
    tile.a = round_rows(
        {a.data + top * a.row_stride + deep * a.column_stride, rows, a.row_stride, depth, a.column_stride}, strip);
    const float* start = deep ? product.c : product.start;
    tile.start_stride = deep ? product.c_stride : product.start_stride;
    for (Index row = top; row < top + rows; row += tile.m) {
        tile.m = smaller(tile_rows, top + rows - row);
        for (Index column = left; column < right; column += tile_columns) {
            const Index first = column / panel * panel;  // of its panel
            tile.n = smaller(tile_columns, right - column);
            tile.b.row_stride = whole(smaller(panel, right - first), lanes);
            tile.b.data = packed + first * column_pairs + deep / 2 * tile.b.row_stride + (column - first);
            tile.c = product.c + row * product.c_stride + column;
            tile.start = start ? start + row * tile.start_stride + column : nullptr;
            multiply_any_tile(tile);
        }
        tile.a.data += tile.m * tile.a.row_stride;
    }
}

void multiply(const Product& product, const float* packed) {
    [[maybe_unused]] const TileRegisters registers;
    const Index depth = piece_of(product.k, most_depth, depth_unit);
    const Index block_pairs = pairs_in(smaller(depth, product.k + 1));
    const Index width = piece_of(product.n, most_block / block_pairs / panel * panel, panel);
    for (Index left = 0; left < product.n; left += width) {
        const Index right = smaller(left + width, product.n);
        for (Index deep = 0; deep == 0 || deep < product.k; deep += depth)  // a sum of no terms is written too
            for (Index top = 0; top < product.m; top += strip_rows)
                multiply_strip(product, packed, top, left, right, deep, smaller(depth, product.k - deep));
    }
}

}  // namespace

namespace isa::PLAIT_ISA {
extern const ProductKernels bfloat16;
const ProductKernels bfloat16 = {PLAIT_NAME(PLAIT_ISA), panel, depth_unit, depth_unit / 2, pack, multiply};
}  // namespace isa::PLAIT_ISA

}  // namespace plait
