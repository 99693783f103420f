// Kernels over every view's spheres: a block keeps to one view, so it reads the camera once.
#pragma once

#include <cub/block/block_reduce.cuh>

#include "common/cuda.cuh"
#include "render/stages.h"

namespace pulsar {

struct SphereLoop {
  static constexpr int kThreads = 256;

  int blocks_per_view;

  // Beyond `most_blocks`, threads take several spheres each.
  SphereLoop(const Job& job, int most_blocks)
      : blocks_per_view(
            greater<int64_t>(1, lesser<int64_t>(ceil_div(job.spheres, kThreads), most_blocks / job.views))) {}

  unsigned blocks(const Job& job) const { return job.views * blocks_per_view; }
  __device__ int view() const { return blockIdx.x / blocks_per_view; }

  template <class Body>
  __device__ void for_each(const Job& job, Body body) const {
    const uint32_t first = blockIdx.x % blocks_per_view * kThreads + threadIdx.x;
    for (uint32_t index = first; index < job.spheres; index += blocks_per_view * kThreads) body(index);
  }
};

template <class Blend>
__device__ Footprint footprint_of(const Job& job, const Blend& blend, const View& camera, int view, uint32_t index) {
  const Sphere sphere = Sphere::of(job, view, index);
  return pack(blend, project<Blend>(job, camera, sphere.position, sphere.radius, sphere.opacity));
}

// Warp reductions, then one across warps. Only thread 0 gets the sum.
template <class T>
__device__ T block_sum(const T& value) {
  using Reduce = cub::BlockReduce<T, SphereLoop::kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  return Reduce(storage).Reduce(value, [](const T& a, const T& b) { return a + b; });
}

// Zeroes *total, runs the kernel that fills it, and waits for the result.
template <class T, class Fill>
T gather_on_host(const Cuda& cuda, T* total, Fill fill) {
  check(cudaMemsetAsync(total, 0, sizeof(T), cuda.stream));
  fill();
  T result;
  check(cudaMemcpyAsync(&result, total, sizeof(T), cudaMemcpyDeviceToHost, cuda.stream));
  check(cudaStreamSynchronize(cuda.stream));
  return result;
}

}  // namespace pulsar
