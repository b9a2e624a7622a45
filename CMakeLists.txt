cmake_minimum_required(VERSION 3.18...3.30)
project(plait LANGUAGES CXX)

option(PLAIT_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

if(PLAIT_SANITIZE)
  add_compile_definitions(PLAIT_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=undefined)
  add_link_options(-fsanitize=address,undefined)
endif()

set(warnings -Wall -Wextra -Wno-missing-field-initializers -Wno-psabi)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cpp)
list(FILTER sources EXCLUDE REGEX "/kernels/(map|table|bfloat16/table)\\.cpp$")
nanobind_add_module(_core LTO NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core PRIVATE csrc)
target_compile_options(_core PRIVATE ${warnings})
target_link_libraries(_core PRIVATE Threads::Threads)

# The kernels are compiled once for each instruction set, and one copy is chosen at import.
function(add_kernels isa sources)
  add_library(kernels_${isa} OBJECT ${sources})
  target_compile_definitions(kernels_${isa} PRIVATE PLAIT_ISA=${isa})
  target_compile_options(kernels_${isa} PRIVATE ${warnings} -ffp-contract=off -fno-math-errno ${ARGN})
  if(PLAIT_SANITIZE) # AddressSanitizer finds bad pointers too, and these checks take minutes to compile.
    target_compile_options(kernels_${isa} PRIVATE -fno-sanitize=alignment,null,object-size,pointer-overflow)
  endif()
  target_link_libraries(_core PRIVATE kernels_${isa})
endfunction()

# Those for bfloat16 are left out if the compiler is too old for their instructions.
include(CheckCXXSourceCompiles)
function(add_bfloat16_kernels isa header statement)
  string(TOUPPER PLAIT_HAS_${isa} found)
  list(JOIN ARGN " " CMAKE_REQUIRED_FLAGS)
  check_cxx_source_compiles("#include <${header}>\nint main() { ${statement}; }" ${found})
  if(${found})
    add_kernels(${isa} csrc/kernels/bfloat16/table.cpp ${ARGN})
    set_property(SOURCE csrc/kernels/precision.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${found})
  endif()
endfunction()

set(float32 csrc/kernels/map.cpp csrc/kernels/table.cpp)
add_kernels(baseline "${float32}")
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" PLAIT_X86)
if(PLAIT_X86)
  set(avx512 -mavx512f -mavx512dq -mfma)
  add_kernels(avx2 "${float32}" -mavx2 -mfma)
  add_kernels(avx512 "${float32}" ${avx512})
  add_bfloat16_kernels(avx512_bf16 immintrin.h "volatile auto x = _mm512_cvtne2ps_pbh(__m512{}, __m512{})"
                       ${avx512} -mavx512bf16)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux AND PLAIT_HAS_AVX512_BF16)
    add_bfloat16_kernels(amx immintrin.h "_tile_dpbf16ps(0, 1, 2)"
                         ${avx512} -mavx512bf16 -mamx-tile -mamx-bf16 -DPLAIT_AMX)
  endif()
elseif(CMAKE_SYSTEM_NAME STREQUAL Linux) # Apple's processors multiply bfloat16 more slowly than float32.
  add_bfloat16_kernels(arm_bf16 arm_neon.h "volatile auto x = vcvtq_low_bf16_f32(float32x4_t{})"
                       -march=armv8.2-a+bf16)
endif()

install(TARGETS _core LIBRARY DESTINATION plait)
