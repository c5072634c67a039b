# nanobind comes as sources, which each project compiles for itself. This builds its runtime once.
cmake_minimum_required(VERSION 3.18)
project(nanobind CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
include(nanobind/cmake/nanobind-config.cmake)
nanobind_build_library(nanobind)
set_target_properties(nanobind PROPERTIES EXCLUDE_FROM_ALL OFF)

install(TARGETS nanobind LIBRARY DESTINATION lib)
# `find_package(nanobind)` looks in PREFIX/cmake, and finds the rest beside that.
install(DIRECTORY nanobind/cmake nanobind/ext nanobind/include nanobind/src DESTINATION .)
