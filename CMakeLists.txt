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
list(FILTER sources EXCLUDE REGEX "/kernels/(map|table)\\.cpp$")
nanobind_add_module(_core LTO NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core PRIVATE csrc)
target_compile_options(_core PRIVATE ${warnings})
target_link_libraries(_core PRIVATE Threads::Threads)

# The kernels are compiled once for each instruction set, and one copy is chosen at import.
function(add_kernels isa)
  add_library(kernels_${isa} OBJECT csrc/kernels/map.cpp csrc/kernels/table.cpp)
  target_compile_definitions(kernels_${isa} PRIVATE PLAIT_ISA=${isa})
  target_compile_options(kernels_${isa} PRIVATE ${warnings} -ffp-contract=off -fno-math-errno ${ARGN})
  if(PLAIT_SANITIZE) # AddressSanitizer finds bad pointers too, and these checks take minutes to compile.
    target_compile_options(kernels_${isa} PRIVATE -fno-sanitize=alignment,null,object-size,pointer-overflow)
  endif()
  target_link_libraries(_core PRIVATE kernels_${isa})
endfunction()

add_kernels(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" PLAIT_X86)
if(PLAIT_X86)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mfma)
endif()

install(TARGETS _core LIBRARY DESTINATION plait)
