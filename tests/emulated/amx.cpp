// A model of the six AMX instructions that plait uses, for Linux on a processor without them. Each raises SIGILL, and
// the handler decodes it and carries it out. So the kernel is tested as it is compiled, with the compiler's ordering
// of its loads and stores.
#include <signal.h>

#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

thread_local struct {
    std::uint8_t palette, start_row, reserved[14];
    std::uint16_t row_bytes[16];
    std::uint8_t rows[16];
} shapes;

thread_local float tiles[8][16][16];

void require(bool condition, const char* what) {
    if (condition) return;
    std::fprintf(stderr, "AMX: expected %s\n", what);
    std::_Exit(1);
}

float half_of(float pair, int half) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(pair) >> (16 * half) << 16);
}

void add_dot_products(int c, int a, int b) {
    require(c != a && c != b && a != b, "three different tiles");
    for (int i = 0; i < 16; ++i)
        for (int p = 0; p < 16; ++p)
            for (int j = 0; j < 16; ++j)
                for (int half = 0; half < 2; ++half)
                    tiles[c][i][j] += half_of(tiles[a][i][p], half) * half_of(tiles[b][p][j], half);
}

void load_shapes(const char* from) {
    std::memcpy(&shapes, from, sizeof shapes);
    require(shapes.palette == 1 && shapes.start_row == 0, "palette 1, from row 0");
    for (std::uint8_t byte : shapes.reserved) require(byte == 0, "zeros in the reserved bytes");
    for (int t = 0; t < 16; ++t)
        require(shapes.rows[t] == (t < 8 ? 16 : 0) && shapes.row_bytes[t] == (t < 8 ? 64 : 0), "eight whole tiles");
}

struct Memory {
    char* address;
    greg_t stride;  // the scaled index, which a tile's loads and stores take as the distance between rows
};

// `next` points just past the ModRM byte, and is moved past the operand.
Memory decode_memory(const std::uint8_t*& next, int extensions, const greg_t* registers) {
    constexpr int order[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                             REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    const int mode = next[-1] >> 6;
    int base = next[-1] & 7;
    greg_t stride = 0;
    if (base == 4) {
        const int sib = *next++, index = (sib >> 3 & 7) | (extensions & 2) << 2;
        stride = index == 4 ? 0 : registers[order[index]] << (sib >> 6);
        base = sib & 7;
    }
    const bool is_relative = mode == 0 && base == 5;
    std::int32_t offset = mode == 1 ? std::int8_t(*next++) : 0;
    if (mode == 2 || is_relative) {
        std::memcpy(&offset, next, 4);
        next += 4;
    }
    const greg_t from = is_relative ? greg_t(next) : registers[order[base | (extensions & 1) << 3]];
    return {reinterpret_cast<char*>(from + offset), stride};
}

void carry_out(int, siginfo_t*, void* context) {
    // The opcode, and then the two bits of its prefix.
    enum { configure = 0x490, zero = 0x493, store = 0x4b2, load = 0x4b3, multiply = 0x5c2 };
    greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    const auto* code = reinterpret_cast<const std::uint8_t*>(registers[REG_RIP]);
    require(code[0] == 0xc4 && (code[1] & 31) == 2, "a VEX instruction of the map 0F38");
    const int operation = code[3] << 4 | (code[2] & 3), tile = code[4] >> 3 & 7;
    const bool has_memory = code[4] >> 6 != 3;
    const std::uint8_t* next = code + 5;
    const Memory memory = has_memory ? decode_memory(next, ~code[1] >> 5, registers) : Memory{};
    registers[REG_RIP] = greg_t(next);
    if (operation == configure && has_memory) return load_shapes(memory.address + memory.stride);
    require(shapes.palette, "the tiles to have been configured");
    switch (operation) {
        case configure: shapes = {}; return;  // TILERELEASE
        case zero: std::memset(tiles[tile], 0, sizeof tiles[tile]); return;
        case load:
            for (int i = 0; i < 16; ++i) std::memcpy(tiles[tile][i], memory.address + i * memory.stride, 64);
            return;
        case store:
            for (int i = 0; i < 16; ++i) std::memcpy(memory.address + i * memory.stride, tiles[tile][i], 64);
            return;
        case multiply: return add_dot_products(tile, code[4] & 7, ~code[2] >> 3 & 7);
        default: require(false, "one of the six instructions");
    }
}

__attribute__((constructor)) void install() {
    struct sigaction action = {};
    action.sa_sigaction = carry_out;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGILL, &action, nullptr);
}

}  // namespace
