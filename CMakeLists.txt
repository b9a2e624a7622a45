cmake_minimum_required(VERSION 3.19...3.30)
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
list(FILTER sources EXCLUDE REGEX "/kernels/(map|table|bfloat16/table|int8/table)\\.cpp$")
if(NOT WIN32) # There CMake would look for an archiver that the toolchain lacks.
  set(link_time_optimisation LTO)
endif()
nanobind_add_module(_core ${link_time_optimisation} NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core PRIVATE csrc)
target_compile_options(_core PRIVATE ${warnings})
target_link_libraries(_core PRIVATE Threads::Threads)

# The kernels are compiled once for each instruction set, and one copy is chosen at import.
function(add_kernels target isa sources)
  add_library(${target} OBJECT ${sources})
  target_compile_definitions(${target} PRIVATE PLAIT_ISA=${isa})
  target_compile_options(${target} PRIVATE ${warnings} -ffp-contract=off -fno-math-errno ${ARGN})
  if(PLAIT_SANITIZE) # AddressSanitizer finds bad pointers too, and these checks take minutes to compile.
    target_compile_options(${target} PRIVATE -fno-sanitize=alignment,null,object-size,pointer-overflow)
  endif()
  target_link_libraries(_core PRIVATE ${target})
endfunction()

# A product in bfloat16 or int8 is left out if the compiler is too old for its instructions.
include(CheckCXXCompilerFlag)
function(add_product precision isa)
  string(TOUPPER PLAIT_HAS_${precision}_${isa} found)
  list(JOIN ARGN " " flags)
  check_cxx_compiler_flag("${flags}" ${found})
  if(${found})
    add_kernels(${precision}_${isa} ${isa} csrc/kernels/${precision}/table.cpp ${ARGN})
    set_property(SOURCE csrc/kernels/precision.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${found})
  endif()
endfunction()

set(all_kernels csrc/kernels/map.cpp csrc/kernels/table.cpp csrc/kernels/int8/table.cpp)
add_kernels(kernels_baseline baseline "${all_kernels}")
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" PLAIT_X86)
if(PLAIT_X86)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 -mavx512f -mavx512dq -mavx512bw -mfma)
  add_kernels(kernels_avx2 avx2 "${all_kernels}" ${avx2})
  add_kernels(kernels_avx512 avx512 "${all_kernels}" ${avx512})
  add_product(bfloat16 avx512_bf16 ${avx512} -mavx512bf16)
  add_product(int8 avx_vnni ${avx2} -mavxvnni)
  add_product(int8 avx512_vnni ${avx512} -mavx512vnni)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    add_product(bfloat16 amx ${avx512} -mavx512bf16 -mamx-tile -mamx-bf16 -DPLAIT_AMX)
    add_product(int8 amx ${avx512} -mavx512vnni -mamx-tile -mamx-int8 -DPLAIT_AMX)
  endif()
else()
  add_product(int8 arm_dot -march=armv8.2-a+dotprod)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux) # Apple's processors multiply bfloat16 more slowly than float32.
    add_product(bfloat16 arm_bf16 -march=armv8.2-a+bf16)
  endif()
endif()

install(TARGETS _core LIBRARY DESTINATION plait)
