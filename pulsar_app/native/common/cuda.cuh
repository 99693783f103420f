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

// Whether a kernel can start before the one ahead of it ends, in a graph too.
bool can_overlap_kernels();

// As `launch`, but where the GPU can, the kernel starts once the one before has called let_next_kernel_start. It must
// use nothing that this one writes, and one of its blocks must call wait_for_previous_kernel.
template <class... Parameters, class... Arguments>
void launch_early(const Cuda& cuda, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                  const Arguments&... arguments) {
  if (grid.x == 0 || !can_overlap_kernels()) return launch(cuda, kernel, grid, block, arguments...);
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid, block, 0, cuda.stream, &early, 1};
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The first number in [begin, end) that passes a test which all later ones pass too, or `end`.
template <class Test>
__device__ uint32_t first_where(uint32_t begin, uint32_t end, Test passes) {
  while (begin < end) {
    const uint32_t middle = (begin + end) / 2;
    passes(middle) ? end = middle : begin = middle + 1;
  }
  return begin;
}

__device__ inline int64_t thread_index() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ inline float warp_sum(float x) {
  for (int distance = kWarp / 2; distance; distance /= 2) x += __shfl_xor_sync(kAllLanes, x, distance);
  return x;
}

}  // namespace pulsar
