cmake_minimum_required(VERSION 3.18)
project(ort-smoke LANGUAGES CXX)

find_package(onnxruntime CONFIG REQUIRED)

add_executable(ort-smoke ort-smoke.cc)
target_compile_features(ort-smoke PRIVATE cxx_std_17)
target_link_libraries(ort-smoke PRIVATE onnxruntime::onnxruntime)

install(TARGETS ort-smoke)
install(FILES operators.py DESTINATION share/ort-smoke)
