# Builds for Windows on x86-64, there or on any other system, with the Clang and the libraries in PyPI's package ziglang.
# MSVC lacks the vector extensions in which the kernels are written.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES Python_EXECUTABLE)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import pathlib, ziglang; print(pathlib.Path(ziglang.__file__).parent.as_posix())"
  OUTPUT_VARIABLE zig_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_program(zig zig PATHS "${zig_folder}" NO_DEFAULT_PATH REQUIRED)

set(CMAKE_CXX_COMPILER "${zig}" c++ -target x86_64-windows-gnu)
set(CMAKE_RC_COMPILER "${zig}")
set(CMAKE_AR "${zig}")
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "<CMAKE_AR> ar rcs <TARGET> <OBJECTS>")
set(CMAKE_CXX_FLAGS_INIT "-DNOMINMAX -DMS_WIN64")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
