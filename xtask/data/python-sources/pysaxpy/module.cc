#include <pybind11/pybind11.h>
#include <saxpy.h>

PYBIND11_MODULE(pysaxpy, module) {
  module.def("cuda_runtime_version", cuda_runtime_version);
  module.def("saxpy", saxpy);
}
