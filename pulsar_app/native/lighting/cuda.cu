// A thread owns a pixel.
#include <algorithm>

#include "common/cuda.cuh"
#include "common/sums.cuh"
#include "lighting/pixel.h"

namespace pulsar::lighting {
namespace {

constexpr int kBlock = 128;
constexpr int kBackwardBlocks = 4;  // on a multiprocessor. Some registers spill, but more warps hide more waiting.

__device__ void store_in_planes(const Job& job, float* planes, int64_t at, Vec3<float> color) {
  const int64_t plane = int64_t(job.height) * job.width;
  planes[at] = color.x, planes[plane + at] = color.y, planes[2 * plane + at] = color.z;
}

__global__ void __launch_bounds__(kBlock) light_each_pixel(const __grid_constant__ Job job, Outputs out) {
  const int64_t at = thread_index();
  if (at >= int64_t(job.height) * job.width) return;
  const PixelInputs<float> inputs(job, at / job.width, at % job.width);
  if (!inputs.is_covered()) return store_in_planes(job, out.picture, at, {});
  const Pixel<float> pixel(inputs);
  store_in_planes(job, out.picture, at, pixel.color());
  if (out.radiance) store_in_planes(job, out.radiance, at, pixel.radiance());
}

// The part of `values` (`[pixels, channels]` or null) that belongs to this warp. Its lanes write side by side.
__device__ void clear_for_warp(float* values, int64_t pixels, int channels) {
  if (!values) return;
  const int64_t first = thread_index() / kWarp * kWarp, end = minimum(first + kWarp, pixels) * channels;
  for (int64_t at = first * channels + threadIdx.x % kWarp; at < end; at += kWarp) values[at] = 0;
}

// Takes the gradients of the threads that hold a covered pixel. All threads of a warp must call `add` together.
struct WarpSink {
  Sums sums;
  SumPass pass;
  bool active;

  __device__ void add(const Parameter& parameter, int index, float term) {
    if (parameter.gradient < 0) return;
    const float total = warp_sum(active ? term : 0.f);
    if (threadIdx.x % kWarp == 0) sums.add(pass, parameter.gradient + index, total);
  }

  __device__ void scatter(int place, Vec3<float> left, Vec3<float> right) {
    if (!active) return;
    for (const float term : {left.x, left.y, left.z, right.x, right.y, right.z}) sums.add(pass, place++, term);
  }

  __device__ void store(float* row, int place, float term) {
    if (active) row[place] = term;
  }
};

__global__ void __launch_bounds__(kBlock, kBackwardBlocks)
    light_each_pixel_backward(const __grid_constant__ Job job, const __grid_constant__ Gradients gradients, Sums sums,
                              SumPass pass) {
  const int64_t plane = int64_t(job.height) * job.width, at = minimum(thread_index(), plane - 1);
  const PixelInputs<float> inputs(job, at / job.width, at % job.width);
  WarpSink sink{sums, pass, thread_index() < plane && inputs.is_covered()};
  clear_for_warp(gradients.features, plane, job.channels);
  clear_for_warp(gradients.alpha, plane, 1), clear_for_warp(gradients.depth, plane, 1);
  __syncwarp();
  if (__any_sync(kAllLanes, sink.active)) Pixel<float>(inputs, gradients.radiance).backward(gradients, sink);
}

// The lights reach the device as a kernel's argument. A copy from the host's memory could not be captured in a graph.
struct LightBatch {
  static constexpr int kSize = 16;
  Light lights[kSize];
};

__global__ void store_lights(const __grid_constant__ LightBatch batch, Light* to) {
  to[threadIdx.x] = batch.lights[threadIdx.x];
}

Job with_lights_on_device(const Cuda& cuda, Job job, Light* scratch) {
  for (int first = 0; first < job.light_count; first += LightBatch::kSize) {
    const int count = minimum(LightBatch::kSize, job.light_count - first);
    LightBatch batch{};
    std::copy_n(job.lights + first, count, batch.lights);
    launch(cuda, store_lights, 1, count, batch, scratch + first);
  }
  job.lights = scratch;
  return job;
}

int64_t blocks_for(const Job& job) { return ceil_div(int64_t(job.height) * job.width, kBlock); }

}  // namespace

void light_pixels(const Cuda& cuda, const Job& job, const Outputs& out, Light* scratch) {
  launch(cuda, light_each_pixel, blocks_for(job), kBlock, with_lights_on_device(cuda, job, scratch), out);
}

void light_pixels_backward(const Cuda& cuda, const Job& job, const Gradients& gradients, Light* scratch) {
  const Job on_device = with_lights_on_device(cuda, job, scratch);
  const Sums sums{gradients.sums, gradients.fixed_sums, gradients.sum_count};
  compute_sums(cuda, gradients.fixed_sums != nullptr, {sums}, [&](SumPass pass) {
    launch(cuda, light_each_pixel_backward, blocks_for(job), kBlock, on_device, gradients, sums, pass);
  });
}

}  // namespace pulsar::lighting
