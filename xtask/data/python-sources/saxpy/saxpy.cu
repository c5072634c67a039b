#include <stdexcept>

#include "saxpy.h"

static void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

__device__ float result;

__global__ void compute(float a, float x, float y) { result = a * x + y; }

int cuda_runtime_version() { return CUDART_VERSION; }

float saxpy(float a, float x, float y) {
  compute<<<1, 1>>>(a, x, y);
  check(cudaGetLastError());
  float copy;
  check(cudaMemcpyFromSymbol(&copy, result, sizeof copy));
  return copy;
}
