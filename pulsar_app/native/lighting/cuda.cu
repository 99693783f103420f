// A thread owns a pixel.
#include <algorithm>

#include "common/cuda.cuh"
#include "common/sums.cuh"
#include "lighting/pixel.h"

namespace pulsar::lighting {
namespace {

constexpr int kBlock = 128;
constexpr int kBackwardBlocks = 3;  // on a multiprocessor. With more, registers spill.

__global__ void __launch_bounds__(kBlock) light_each_pixel(const __grid_constant__ Job job, float* picture) {
  const int64_t at = thread_index(), plane = int64_t(job.height) * job.width;
  if (at >= plane) return;
  const PixelInputs<float> inputs(job, at / job.width, at % job.width);
  const Vec3<float> color = inputs.is_covered() ? Pixel<float>(inputs).color() : Vec3<float>{};
  picture[at] = color.x, picture[plane + at] = color.y, picture[2 * plane + at] = color.z;
}

// Takes the gradients of the threads that hold a covered pixel. All threads of a warp must call `add` together.
struct WarpSink {
  Sums sums;
  SumPass pass;
  int share;  // where this block's row of the sums starts
  bool active;

  __device__ void add(const Parameter& parameter, int index, float term) {
    if (parameter.gradient < 0) return;
    const float total = warp_sum(active ? term : 0.f);
    if (threadIdx.x % kWarp == 0) sums.add(pass, share + parameter.gradient + index, total);
  }

  __device__ void scatter(int place, Vec3<float> left, Vec3<float> right) {
    if (!active) return;
    for (const float term : {left.x, left.y, left.z, right.x, right.y, right.z}) sums.add(pass, share + place++, term);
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
  const int share = blockIdx.x % gradients.shares * gradients.sum_count;
  WarpSink sink{sums, pass, share, thread_index() < plane && inputs.is_covered()};
  if (__any_sync(kAllLanes, sink.active)) Pixel<float>(inputs).backward(gradients, sink);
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

void clear(const Cuda& cuda, float* values, int64_t count) {
  if (values) check(cudaMemsetAsync(values, 0, count * sizeof(float), cuda.stream));
}

int64_t blocks_for(const Job& job) { return ceil_div(int64_t(job.height) * job.width, kBlock); }

}  // namespace

void light_pixels(const Cuda& cuda, const Job& job, float* picture, Light* scratch) {
  launch(cuda, light_each_pixel, blocks_for(job), kBlock, with_lights_on_device(cuda, job, scratch), picture);
}

void light_pixels_backward(const Cuda& cuda, const Job& job, const Gradients& gradients, Light* scratch) {
  const Job on_device = with_lights_on_device(cuda, job, scratch);
  const Sums sums{gradients.sums, gradients.fixed_sums, gradients.shares * gradients.sum_count};
  const int64_t plane = int64_t(job.height) * job.width;
  clear(cuda, gradients.features, plane * job.channels);
  clear(cuda, gradients.alpha, plane), clear(cuda, gradients.depth, plane);
  compute_sums(cuda, gradients.fixed_sums != nullptr, {sums}, [&](SumPass pass) {
    launch(cuda, light_each_pixel_backward, blocks_for(job), kBlock, on_device, gradients, sums, pass);
  });
}

}  // namespace pulsar::lighting
