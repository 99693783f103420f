// Error checks and launches, for .cu files.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>

#include "common/device.h"
#include "common/real.h"

namespace pulsar {

constexpr int kWarp = 32;
constexpr uint32_t kAllLanes = 0xffffffffu;

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that the next call starts clean
  throw std::runtime_error(std::string("CUDA error in pulsar_app: ") + cudaGetErrorString(status));
}

// An empty grid launches nothing.
template <class... Parameters, class... Arguments>
void launch(const Cuda& cuda, void (*kernel)(Parameters...), dim3 grid, dim3 block, const Arguments&... arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  kernel<<<grid, block, 0, cuda.stream>>>(arguments...);
  check(cudaGetLastError());
}

__device__ inline int64_t thread_index() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ inline float warp_sum(float x) {
  for (int distance = kWarp / 2; distance; distance /= 2) x += __shfl_xor_sync(kAllLanes, x, distance);
  return x;
}

}  // namespace pulsar
