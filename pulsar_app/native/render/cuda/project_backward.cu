#include "render/cuda/primitive_loop.cuh"

namespace pulsar {
namespace {

// With the camera's gradient, each block leaves a partial sum of it, and one block adds those.
constexpr int kMostBlocksWithCamera = 4096, kMostBlocks = 1 << 16;

// Writes one primitive's gradients for one view, or summed over all views. Adds to the camera's, unless that is null.
template <class Primitive>
__device__ void write_gradients(const Job& job, int first_view, uint32_t index, const void* records,
                                const InputGradients& out, CameraGradient* of_camera) {
  using Values = typename Primitive::template Values<float>;
  using Record = GradientRecord<Primitive>;
  const bool with_colours = records_hold_colours(job, out);
  const int end_view = out.summed ? job.views : first_view + 1;
  Values sum{};
  float colour[Record::kColourChannels] = {};
  for (int view = first_view; view < end_view; ++view) {
    const Record record = static_cast<const Record*>(records)[int64_t(view) * job.primitives + index];
    // Only what was drawn has a gradient, so this also keeps out the values that are not finite.
    if (record.has_geometry()) {
      const Values values = Values::of(job, view, index);
      sum = sum + Primitive::project_adjoint(job, Camera::of(job, view), values, record.geometry, of_camera);
    }
    if (!with_colours) continue;
    float* const of_features = out.features + job.features.offset(view) + int64_t(index) * job.channels;
    for (int c = 0; c < Record::kColourChannels; ++c) {
      colour[c] = record.colour[c] + (job.features.rows == 1 ? colour[c] : 0);
      if (c < job.channels && (job.features.rows > 1 || view + 1 == end_view)) of_features[c] = colour[c];
    }
  }
  sum.store(out, int64_t(first_view) * job.primitives + index);
}

template <class Primitive, bool kWithCamera>
__global__ void __launch_bounds__(PrimitiveLoop::kThreads)
    project_backward_kernel(Job job, PrimitiveLoop loop, const void* records, InputGradients out,
                            CameraGradient* partials) {
  CameraGradient of_camera{};
  loop.for_each([&](uint32_t index) {
    write_gradients<Primitive>(job, loop.view(), index, records, out, kWithCamera ? &of_camera : nullptr);
  });
  if constexpr (kWithCamera) {
    of_camera = block_sum(of_camera);
    if (threadIdx.x == 0) partials[blockIdx.x] = of_camera;
  }
}

__global__ void __launch_bounds__(PrimitiveLoop::kThreads)
    sum_camera_partials(CameraPartials primitives, CameraPartials rays, InputGradients out) {
  const int64_t view = blockIdx.x;
  CameraGradient total{};
  const auto add = [&](CameraPartials part) {
    for (int64_t i = threadIdx.x; i < part.per_view; i += blockDim.x) {
      total = total + part.data[view * part.per_view + i];
    }
  };
  add(primitives), add(rays);
  total = block_sum(total);
  if (threadIdx.x == 0) total.store(out, view);
}

}  // namespace

void project_backward(const Cuda& cuda, const Job& job, const BlendGradients& gradients, const InputGradients& out,
                      Memory& memory) {
  const bool with_camera = out.of_camera();
  const PrimitiveLoop loop(out.summed ? 1 : job.views, job.primitives,
                           with_camera ? kMostBlocksWithCamera : kMostBlocks);
  CameraPartials partials{nullptr, loop.blocks_per_view};
  if (with_camera) std::tie(partials.data) = memory.take(Array<CameraGradient>{loop.blocks()});
  with_blend(job, [&](auto blend) {
    using Primitive = typename decltype(blend)::Primitive;
    const auto kernel =
        with_camera ? project_backward_kernel<Primitive, true> : project_backward_kernel<Primitive, false>;
    launch(cuda, kernel, loop.blocks(), loop.kThreads, job, loop, gradients.records, out, partials.data);
  });
  if (with_camera) launch(cuda, sum_camera_partials, job.views, loop.kThreads, partials, gradients.rays, out);
}

}  // namespace pulsar
