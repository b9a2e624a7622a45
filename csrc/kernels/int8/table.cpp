// The matrix product in int8. It is compiled once for each instruction set, with PLAIT_ISA set to its name.
//
// A group's dot product is an exact integer, and the groups are summed in order. So a row's bits do not depend on how
// many rows there are.
#include "../cache.h"
#include "../streams.h"

#if defined(PLAIT_AMX)
#include "amx_tiles.h"
#else
#include "dot_tiles.h"
#endif

namespace plait {
namespace {

#if defined(PLAIT_AMX)
constexpr Index tile_rows = side;
PLAIT_INLINE void multiply_any_tile(const Product& tile, Lookahead& ahead) {
    tile.m > dot_rows ? multiply_by_squares(tile, ahead) : multiply_by_dots(tile, ahead);
}
#else
constexpr Index tile_rows = dot_rows;
struct TileRegisters {};
PLAIT_INLINE void multiply_any_tile(const Product& tile, Lookahead& ahead) { multiply_by_dots(tile, ahead); }
#endif

// A block of rows stays in the second cache while the weights stream past it. The tiles of each panel share the
// fetching of the next.
void multiply_in_blocks(const Product& product, const float* packed) {
    [[maybe_unused]] const TileRegisters registers;
    const Index groups = divide_up(product.k, group_size), column_floats = groups * (group_words + 1);
    const Index most_tiles = divide_up(product_blocks.floats, tile_rows * product.a.row_stride);
    const Index all_tiles = divide_up(product.m, tile_rows),
                tiles = divide_up(all_tiles, divide_up(all_tiles, most_tiles));
    const Index lines = divide_up((group_words + 1) * panel, 16 * tiles);
    Product tile = product;
    tile.k = groups;
    for (Index top = 0; top < product.m; top += tiles * tile_rows) {
        for (Index column = 0; column < product.n; column += panel) {
            tile.n = smaller(panel, product.n - column);
            tile.b.data = packed + column * column_floats;
            Lookahead ahead{tile.b.data + panel * column_floats, lines};
            for (Index row = top; row < smaller(top + tiles * tile_rows, product.m); row += tile_rows) {
                tile.m = smaller(tile_rows, product.m - row);
                tile.a.data = product.a.data + row * product.a.row_stride;
                tile.c = product.c + row * product.c_stride + column;
                tile.start = product.start ? product.start + row * product.start_stride + column : nullptr;
                multiply_any_tile(tile, ahead);
            }
        }
    }
}

void multiply(const Product& product, const float* packed) {
    const Index groups = divide_up(product.k, group_size);
    const Product rest = in_streams(product, packed, panel, groups * (group_words + 1), [=](Product tile, Index gap) {
        Lookahead none{};
        tile.k = groups;
        multiply_tile<1, streams * panel_vectors>(tile, none, gap);
    });
    if (rest.n) multiply_in_blocks(rest, rest.b.data);
}

}  // namespace

namespace isa::PLAIT_ISA {
extern const FormatKernels int8;
const FormatKernels int8 = {
    {PLAIT_NAME(PLAIT_ISA), panel, group_size, group_words + 1, nullptr, multiply}, encode, decode, nullptr, quantise};
}  // namespace isa::PLAIT_ISA

}  // namespace plait
