#!/bin/bash
# Usage: cmake.sh EXAMPLES WORK_FOLDER
# Builds the examples `lambda` and `scale` with the installed CMake package, in WORK_FOLDER/NAME.
# CMake looks for the package in its usual places, and in $CMAKE_PREFIX_PATH.
set -euo pipefail

examples=$(realpath "$1")
work=$2

build() {
    cmake -S "$1" -B "$work/$2" "${@:3}" >/dev/null
    cmake --build "$work/$2" >/dev/null
}

# The package has to raise the standard, and must not ask a project in C for a C++ compiler.
build "$examples/lambda" lambda -DCMAKE_CXX_STANDARD=11
build "$examples/scale" scale

mkdir -p "$work/mixed"
cat >"$work/mixed/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.19)
project(mixed CXX)
foreach(request IN ITEMS 9999 0...0.0.1 0...<0.1)
    find_package(wsd \${request} QUIET)
    if(wsd_FOUND)
        message(FATAL_ERROR "wsd \${wsd_VERSION} passed for \${request}")
    endif()
endforeach()
find_package(wsd 0.0.1 REQUIRED)
find_package(wsd \${wsd_VERSION} EXACT REQUIRED)
if(NOT EXISTS "\${wsd_MODULE_DIR}/stock.so")
    message(FATAL_ERROR "\${wsd_MODULE_DIR} is not the folder of installed modules")
endif()
set_source_files_properties("$examples/scale/scale.c" PROPERTIES LANGUAGE CXX)
wsd_add_module(scale "$examples/scale/scale.c")
target_compile_options(scale PRIVATE -Wpedantic -Werror)
END
build "$work/mixed" mixed
[[ -e $work/mixed/scale.so ]]
