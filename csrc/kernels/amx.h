// AMX's eight registers, each of which is set up as a square of 16 x 16 lanes. The intrinsics take a register's number
// only as a literal.
#pragma once

#include "vector.h"

namespace plait {
namespace {

constexpr Index side = 16;

struct alignas(64) TileShapes {
    std::uint8_t palette, start_row, reserved[14];
    std::uint16_t row_bytes[16];
    std::uint8_t rows[16];
};
constexpr TileShapes whole_squares{1, 0, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

// Another library may use the registers between two products, so each product sets their shapes.
struct TileRegisters {
    TileRegisters() { _tile_loadconfig(&whole_squares); }
    ~TileRegisters() { _tile_release(); }
};

}  // namespace
}  // namespace plait
