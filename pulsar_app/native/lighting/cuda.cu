// A thread owns a pixel.
#include "common/cuda.cuh"
#include "lighting/pixel.h"

namespace pulsar::lighting {
namespace {

constexpr int kBlock = 128;

__global__ void __launch_bounds__(kBlock) light_each_pixel(const __grid_constant__ Job job) {
  const int64_t at = thread_index(), plane = int64_t(job.height) * job.width;
  if (at >= plane) return;
  const Pixel<float> pixel(job, at / job.width, at % job.width);
  const Vec3<float> color = pixel.is_covered() ? pixel.shade() : Vec3<float>{};
  job.picture[at] = color.x, job.picture[plane + at] = color.y, job.picture[2 * plane + at] = color.z;
}

}  // namespace

void light_pixels(const Cuda& cuda, const Job& job, Light* room) {
  // The driver takes its copy of pageable memory before it returns.
  if (room) check(cudaMemcpyAsync(room, job.lights, job.light_count * sizeof(Light), cudaMemcpyDefault, cuda.stream));
  Job on_device = job;
  on_device.lights = room;
  launch(cuda, light_each_pixel, ceil_div(int64_t(job.height) * job.width, kBlock), kBlock, on_device);
}

}  // namespace pulsar::lighting
